"""What a shard draws from: its arcs and its negatives, as alias tables of local rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from line_spark.kernels.alias import build_alias
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import totals_by

_HOT_SHARE = 1 / 4  # of one thread's samples; copying less busy rows costs accuracy


class Draws(NamedTuple):
    """Weighted arcs, and the weighted rows from which their negatives come."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    negatives: np.ndarray
    negative_weights: np.ndarray


@dataclass(frozen=True)
class Sampler:
    arcs: np.ndarray
    negatives: np.ndarray
    share: float  # of the shard's samples


def copies_of_hot_row(threads: int) -> int:
    return 4 * threads


def build_samplers(
    groups: Sequence[Draws], rows: int, threads: int
) -> tuple[list[Sampler], np.ndarray]:
    """A sampler for each group of arcs, and the hot rows.

    Only one thread at a time may own a row, so a hub would leave the others idle. Draws of such a
    hot row are spread over copies of it, which follow the model's `rows` own rows.
    """
    total = sum(group.weights.sum(dtype=np.float64) for group in groups)
    copies = copies_of_hot_row(threads)
    load = np.zeros(rows)
    if threads > 1:
        for group in groups:
            load += totals_by(group.sources, group.weights, rows)
            load += totals_by(group.targets, group.weights, rows)
    hot = np.flatnonzero(load > total * _HOT_SHARE / threads)
    first_copy = np.zeros(rows, np.int32)
    first_copy[hot] = rows + copies * np.arange(len(hot))

    def spread(ends: np.ndarray) -> np.ndarray:
        if not len(hot):
            return ends
        at = np.flatnonzero(first_copy[ends])
        ends = ends.copy()
        ends[at] = first_copy[ends[at]] + (hashed(at) % np.uint64(copies)).astype(np.int32)
        return ends

    samplers = []
    for group in groups:
        repeats = np.where(first_copy[group.negatives] > 0, 4 * copies, 1)
        negatives = spread(np.repeat(group.negatives, repeats))
        samplers.append(
            Sampler(
                build_alias(spread(group.sources), spread(group.targets), group.weights),
                build_alias(
                    negatives, negatives, np.repeat(group.negative_weights / repeats, repeats)
                ),
                float(group.weights.sum(dtype=np.float64) / total),
            )
        )
    return samplers, hot
