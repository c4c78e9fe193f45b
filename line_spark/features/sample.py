"""A sample of the vertices that have both edges and features, on which the models are fitted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark import thresholds
from line_spark.array_files import Stored
from line_spark.features.join import Bucket, Features
from line_spark.features.rows import FeatureRows
from line_spark.kernels.sparse import group_by
from line_spark.records import fields_of, take
from line_spark.spark.shuffle import Message, Shuffle

# Fitting takes time in proportion to these. An array's are multiplied many times faster.
_MOST_WEIGHTS, _MOST_IN_ARRAYS = 2**21, 2**24


@dataclass(frozen=True)
class SampledRows(FeatureRows):
    numbers: np.ndarray  # in the graph, ascending


@dataclass(frozen=True)
class Sample:
    rows: Stored[SampledRows]
    partitions: list[int]  # those that it is from


def draw_sample(features: Features, dim: int) -> Shuffle:
    """For one receiver: the first vertices of each type, which is a random choice."""
    values = _MOST_IN_ARRAYS if features.width else _MOST_WEIGHTS
    most = min(
        thresholds.FEATURE_SAMPLE_VERTICES * 128 // max(128, dim),
        values * features.vertices // features.values,
    )
    counts = np.array([bucket.connected_counts for bucket in features.buckets])
    ends = np.minimum(counts.cumsum(axis=0), max(1, most // len(features.sides)))
    quotas = np.diff(ends, axis=0, prepend=0)
    senders = [(each, own) for each, own in zip(features.buckets, quotas, strict=True) if own.any()]
    return Shuffle(len(senders), _send_first, senders)


def _send_first(sender: int, senders: list[tuple[Bucket, np.ndarray]]) -> Iterator[Message]:
    bucket, quotas = senders[sender]
    rows = SampledRows(**fields_of(bucket.connected.read()), numbers=bucket.numbers.read())
    chosen = [own[: quotas[side]] for side, own in group_by(rows.sides)]
    yield Message(0, take(rows, np.sort(np.concatenate(chosen))))
