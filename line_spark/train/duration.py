"""How long the stages that depend on the shards will take. docs/scaling.md has the rates' source."""

import math
from dataclasses import dataclass

from line_spark.models import ModelKind
from line_spark.train.cost import LOCALITY_DIM, LOCALITY_STEPS, Layout, Traffic
from line_spark.train.link_plan import SHARE_OF_SAMPLES

_NANOSECOND = 1e-9
_TO_DRAW, _TO_TRAIN = 8, 38  # nanoseconds a sample, the latter at 128 dimensions and 5 negatives
_TO_TRAIN_A_LINK = 500  # the same for the link model
_TO_BUILD, _TO_SHARD = 60, 200  # nanoseconds an arc: with one shard, and with more
_TO_FIND, _TO_SMOOTH, _TO_ROUTE = 6, 16, 40  # nanoseconds an entry: the second at 128 dimensions
_TO_HANDLE = 0.6  # nanoseconds a byte, to quantize, merge or copy it
_JOB_SECONDS = 0.3


@dataclass(frozen=True)
class Duration:
    """In seconds. Reading the table and writing the version are left out."""

    training: float
    exchange: float  # of the rows, in rounds
    sharding: float
    smoothing: float

    @property
    def total(self) -> float:
        return self.training + self.exchange + self.sharding + self.smoothing


def estimate(layout: Layout, samples: int, slots: int, storage: float) -> Duration:
    """`storage` is the bytes a second at which one task writes or reads the work folder."""
    size, settings, is_sharded = layout.size, layout.settings, layout.shards > 1
    orders, models = len(settings.orders), len(settings.models)

    def in_parallel(seconds: float, tasks: int) -> float:
        return seconds / tasks * math.ceil(tasks / slots)

    def moving(traffic: Traffic) -> float:
        return (traffic.written + traffic.read) * (1 / storage + _TO_HANDLE * _NANOSECOND)

    def smoothing(dim: int, steps: int) -> float:
        means = size.entries * (_TO_FIND + _TO_SMOOTH * dim / 128) * _NANOSECOND / layout.threads
        if dim <= layout.widest_in_one_task:
            return steps * means
        exchange = size.entries * _TO_ROUTE * _NANOSECOND + moving(layout.step_traffic(dim))
        return steps * (_JOB_SECONDS + in_parallel(means + exchange, layout.blocks))

    def a_round(kind: ModelKind) -> float:
        half = moving(layout.round_traffic(kind)) / 2
        if not is_sharded:
            return _JOB_SECONDS + half
        return (
            2 * _JOB_SECONDS + in_parallel(half, layout.shards) + in_parallel(half, layout.blocks)
        )

    a_sample = _TO_DRAW + _TO_TRAIN * settings.dim / 128 * (settings.negatives + 3) / 8
    a_link = settings.links * SHARE_OF_SAMPLES * _TO_TRAIN_A_LINK * settings.dim / 128
    training = samples * (orders * a_sample + a_link) * _NANOSECOND / layout.threads
    building = models * size.arcs * (_TO_SHARD if is_sharded else _TO_BUILD) * _NANOSECOND
    locality = smoothing(LOCALITY_DIM, LOCALITY_STEPS) + (2 + 3 * models) * _JOB_SECONDS
    return Duration(
        training=in_parallel(training, layout.shards),
        exchange=layout.rounds * sum(map(a_round, settings.models)),
        sharding=in_parallel(building, layout.shards) + locality * is_sharded,
        smoothing=orders * smoothing(settings.dim, layout.smoothing_steps),
    )
