"""A shard's half of a round: pull its rows, run SGD, and push its deltas."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, writing
from line_spark.errors import DivergedError
from line_spark.fs import Location, parallel_map
from line_spark.kernels.quantize import dequantize_into, empty_quantized, quantize_deltas
from line_spark.kernels.simd import bits
from line_spark.kernels.threads import Neighbours
from line_spark.kernels.trainer import empty_model, train
from line_spark.store.tables import row_groups
from line_spark.train.average import pull_shared
from line_spark.train.checkpoint import Checkpoint
from line_spark.train.context import TrainingContext

_DIVERGED_LOSS = 1e6
_MOST_PULLS = 4  # at a time, since each may hold a block in memory
_BYTES_AT_ONCE = 2**26  # of private rows, so that they are never held twice


@dataclass(frozen=True)
class Pushed:
    private: StoredArray
    deltas: StoredArray
    losses: list[float]  # of each sweep


def train_shard(
    number: int, context: TrainingContext, folder: Location, last: Checkpoint
) -> Pushed:
    shard, spec = context.shards[number], context.round_spec(number, last.rounds)
    sampler = shard.sampler.read()
    replica = _Replica(number, context, empty_model(sampler, context.initializer.dim))
    replica.pull_private(last)
    pulled = replica.pull_shared(last.copies)
    neighbours = (
        Neighbours(*(each.read() for each in shard.neighbours)) if shard.neighbours else None
    )
    losses = train(replica.model, sampler, spec, neighbours)
    if not all(loss < _DIVERGED_LOSS for loss in losses):
        raise DivergedError(
            f"Training diverged in round {last.rounds + 1}: the loss is no longer finite. "
            "Nothing was published. Lower --learning-rate."
        )
    dim = context.initializer.dim
    with writing(folder, "shard", number) as writer:
        private = writer.add_pieces(replica.private_pieces(), np.float16, (dim,))
        deltas = writer.add_pieces(replica.deltas(pulled), np.int8, (dim + 1,))
    return Pushed(private, deltas, losses)


class _Replica:
    """A shard's rows in memory."""

    def __init__(self, number: int, context: TrainingContext, model: np.ndarray) -> None:
        self.number, self.context, self.shard = number, context, context.shards[number]
        self.model, self.dim, self.threads = model, context.initializer.dim, context.plan.threads
        private, shared = len(self.shard.private), len(self.shard.shared)
        self.private, self.shared = model[:private], model[private : private + shared]

    def pull_private(self, last: Checkpoint) -> None:
        """Or make their cold start, if they have not been stored yet."""
        if last.private:
            self._read(last.private[self.number], self.private)
        elif last.start:
            for block, everyones in enumerate(last.start):
                own = self.context.private_indptr(block)[self.number : self.number + 2]
                self._read(everyones.rows(*own), self.private[self.shard.private.in_block(block)])
        else:
            numbers, fill = self.shard.private.numbers.read(), self.context.initializer.fill
            parallel_map(
                lambda rows: fill(numbers[rows], bits(self.private[rows])),
                self._pieces(len(numbers)),
                self.threads,
            )

    def _read(self, stored: StoredArray, out: np.ndarray) -> None:
        def read(rows: slice) -> None:
            out[rows, : self.dim] = stored.rows(rows.start, rows.stop).read()

        parallel_map(read, self._pieces(len(stored)), self.threads)

    def _pieces(self, count: int) -> list[slice]:
        return row_groups(count, _BYTES_AT_ONCE // (2 * self.dim))

    def pull_shared(self, copies: list[StoredArray]) -> list[np.ndarray]:
        """Returns each block's rows as they came, to measure the deltas from."""
        held = self.shard.shared
        numbers = held.numbers.read() if self.context.one_copy else None

        def pull(block: int) -> np.ndarray:
            own = held.in_block(block)
            if own.start == own.stop:
                return empty_quantized(0, self.dim)
            wanted = None if numbers is None else numbers[own]
            rows = pull_shared(self.context, copies[block], self.number, block, wanted)
            dequantize_into(rows, bits(self.shared[own]))
            return rows

        at_once = min(max(self.threads, held.numbers.file.requests_at_once), _MOST_PULLS)
        return parallel_map(pull, range(len(copies)), at_once)

    def private_pieces(self) -> Iterator[np.ndarray]:
        return (self.private[rows, : self.dim] for rows in self._pieces(len(self.private)))

    def deltas(self, pulled: list[np.ndarray]) -> Iterator[np.ndarray]:
        for block, start in enumerate(pulled):
            deltas = np.empty_like(start)
            quantize_deltas(bits(self.shared[self.shard.shared.in_block(block)]), start, deltas)
            yield deltas
