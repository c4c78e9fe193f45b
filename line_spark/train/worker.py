"""A shard's half of a round: pull its rows, train, and push its changes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from line_spark.errors import DivergedError
from line_spark.fs import Location
from line_spark.kernels import quantize
from line_spark.kernels.sampling import Sampler, copies_of_hot_row
from line_spark.kernels.simd import aligned_zeros, padded
from line_spark.kernels.threads import Neighbours
from line_spark.kernels.trainer import train
from line_spark.preprocess.graph import Column
from line_spark.spark.packs import Parcel, read_pack, read_parcel, write_pack
from line_spark.train.average import pull_shared
from line_spark.train.context import Training
from line_spark.train.model import State

_DIVERGED_LOSS = 1e6
_MOST_PULLS = 4  # at a time, since each holds a range in memory


class Pushed(NamedTuple):
    private: list[Location]
    changes: Location
    losses: list[float]  # of each sweep


def train_shard(
    number: int, folder: Location, training: Training, state: State, dealt: Column | None
) -> Pushed:
    shard, stint = training.shards[number], training.stint(number, state.rounds)
    replica = _Replica(number, training)
    parcels = map(read_parcel, shard.samplers)
    samplers = [Sampler(each["arcs"], each["negatives"], each["share"][0]) for each in parcels]
    extras = replica.extras
    known = Neighbours(extras["bounds"], extras["known"]) if len(extras["known"]) else None
    with ThreadPoolExecutor(max(stint.threads, min(folder.requests_at_once, _MOST_PULLS))) as pool:
        pulled = list(pool.map(partial(replica.pull, state, dealt), range(training.ranges)))
        losses = train(replica.model, samplers, extras["hot"], stint, known)
        if not all(loss < _DIVERGED_LOSS for loss in losses):
            raise DivergedError(
                f"Training diverged in round {state.rounds + 1}: the loss is no longer finite. "
                "Nothing was published. Lower --learning-rate."
            )
        changes = pool.submit(write_pack, folder, replica.changes(pulled))
        private = pool.map(partial(write_pack, folder), map(replica.stripe, range(replica.stripes)))
        return Pushed(list(private), changes.result(), losses)


class _Replica:
    """A shard's rows in memory, with a view of them for each range."""

    def __init__(self, number: int, training: Training) -> None:
        shard, threads = training.shards[number], training.plan.threads
        self.number, self.start, self.extras = number, training.start, read_parcel(shard.extras)
        self.training = training
        self.stripes = min(threads, training.ranges)  # files of private rows, written side by side
        self.held = read_pack(shard.rows)
        copies = len(self.extras["hot"]) * copies_of_hot_row(threads)
        self.model = aligned_zeros(shard.private + shard.shared + copies, padded(self.start.dim))
        sizes = [len(places[kind]) for kind in ("private", "shared") for places in self.held]
        views = np.split(self.model, np.cumsum(sizes))
        self.private, self.shared = views[: training.ranges], views[training.ranges : -1]

    def pull(self, state: State, dealt: Column | None, index: int) -> np.ndarray:
        """Fill in a range's rows, and return the codes that the shared ones started as."""
        if len(rows := self.private[index]):
            if state.private:
                pack = state.private[self.number * self.stripes + index % self.stripes]
                quantize.decode(read_parcel(pack, index)["rows"], rows)
            elif dealt:
                quantize.decode(read_parcel(dealt[index], self.number)["rows"], rows)
            else:
                self.start.random(index, self.held[index]["private"], rows)
        merged = state.merged[index]
        if not (merged and len(self.shared[index])):
            return quantize.empty_codes(0, self.start.dim)
        codes = pull_shared(self.training, merged, self.number, self.held[index]["shared"])
        quantize.decode(codes, self.shared[index])
        return codes

    def changes(self, pulled: list[np.ndarray]) -> Iterator[Parcel]:
        for rows, codes in zip(self.shared, pulled, strict=True):
            changes = np.empty_like(codes)
            quantize.encode_changes(rows, codes, changes)
            yield {"codes": changes}

    def stripe(self, stripe: int) -> Iterator[Parcel]:
        for index, rows in enumerate(self.private):
            count = len(rows) if index % self.stripes == stripe else 0
            codes = quantize.encoded(rows[:count], quantize.FINE, self.start.dim)
            yield {"places": self.held[index]["private"][:count], "rows": codes}
