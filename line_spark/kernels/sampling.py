"""What a shard draws from: its arcs and its negatives, as alias tables of local rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from line_spark.kernels.alias import build_alias
from line_spark.kernels.hashing import hash_buckets
from line_spark.kernels.sparse import totals_by

_HOT_SHARE = 1 / 4  # of one thread's samples; copying less busy rows costs accuracy


class Draws(NamedTuple):
    """Weighted arcs, and the weighted rows from which their negatives come."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    negatives: np.ndarray
    negative_weights: np.ndarray


class Sampler(NamedTuple):
    """The alias tables of each type of target, one after another."""

    arcs: np.ndarray
    arc_indptr: np.ndarray
    negatives: np.ndarray
    negative_indptr: np.ndarray
    shares: np.ndarray  # each side's, of the shard's samples
    row_shares: np.ndarray  # for a softmax: the share of all shards' samples that touch each row
    hot: np.ndarray
    copies: int  # of each hot row
    rows: int
    threads: int


def build_sampler(
    groups: Sequence[Draws], rows: int, threads: int, row_shares: np.ndarray | None = None
) -> Sampler:
    """There is a group of arcs for each type of target.

    Only one thread at a time may own a row, so a hub would leave the others idle. Draws of such a
    hot row are spread over copies of it, which follow the model's `rows` own rows.
    """
    weights = np.array([group.weights.sum(dtype=np.float64) for group in groups])
    total, copies = weights.sum(), 4 * threads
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
        ends[at] = first_copy[ends[at]] + hash_buckets(at, copies)
        return ends

    arcs, negatives = [], []
    for group in groups:
        arcs.append(build_alias(spread(group.sources), spread(group.targets), group.weights))
        repeats = np.where(first_copy[group.negatives] > 0, 4 * copies, 1)
        drawn = spread(np.repeat(group.negatives, repeats))
        negatives.append(
            build_alias(drawn, drawn, np.repeat(group.negative_weights / repeats, repeats))
        )
    row_shares = np.asarray([] if row_shares is None else row_shares, np.float32)
    tables = *_joined(arcs), *_joined(negatives)
    return Sampler(*tables, weights / total, row_shares, hot, copies, int(rows), threads)


def _joined(tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    indptr = np.cumsum([0, *map(len, tables)])
    return tables[0] if len(tables) == 1 else np.concatenate(tables), indptr
