"""A shard's half of a round: pull its rows, run SGD, and push its deltas."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, writing
from line_spark.errors import DivergedError
from line_spark.fs import Location, parallel_map
from line_spark.kernels.quantize import dequantize_into, empty_quantized, quantize, quantize_deltas
from line_spark.kernels.sampling import copies_of_hot_row
from line_spark.kernels.simd import aligned_zeros, padded
from line_spark.kernels.threads import Neighbours
from line_spark.kernels.trainer import train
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
    replica = _Replica(number, context)
    replica.pull_private(last.private[number] if last.private else None)
    pulled = replica.pull_shared(last.copies)
    samplers = [stored.read() for stored in shard.samplers]
    neighbours = (
        Neighbours(*(each.read() for each in shard.neighbours)) if shard.neighbours else None
    )
    losses = train(replica.model, samplers, shard.hot, spec, neighbours)
    if not all(loss < _DIVERGED_LOSS for loss in losses):
        raise DivergedError(
            f"Training diverged in round {last.rounds + 1}: the loss is no longer finite. "
            "Nothing was published. Lower --learning-rate."
        )
    row_shape = (context.initializer.dim + 1,)
    with writing(folder, "shard", number) as writer:
        private = writer.add_pieces(replica.private_pieces(), np.int16, row_shape)
        deltas = writer.add_pieces(replica.deltas(pulled), np.int8, row_shape)
    return Pushed(private, deltas, losses)


class _Replica:
    """A shard's rows in memory."""

    def __init__(self, number: int, context: TrainingContext) -> None:
        self.number, self.context, self.shard = number, context, context.shards[number]
        self.dim, self.threads = context.initializer.dim, context.plan.threads
        private, shared = len(self.shard.private), len(self.shard.shared)
        hot_copies = len(self.shard.hot) * copies_of_hot_row(self.threads)
        self.model = aligned_zeros(private + shared + hot_copies, padded(self.dim))
        self.private, self.shared = self.model[:private], self.model[private : private + shared]
        step = _BYTES_AT_ONCE // (2 * (self.dim + 1))
        self.pieces = [
            slice(first, min(first + step, private)) for first in range(0, private, step)
        ]

    def pull_private(self, stored: StoredArray | None) -> None:
        """Or make their cold start, if they have not been stored yet."""
        numbers = None if stored is not None else self.shard.private.numbers.read()

        def pull(rows: slice) -> None:
            if stored is not None:
                dequantize_into(stored.rows(rows.start, rows.stop).read(), self.private[rows])
            elif numbers is not None:
                self.context.initializer.fill(numbers[rows], self.private[rows])

        parallel_map(pull, self.pieces, self.threads)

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
            dequantize_into(rows, self.shared[own])
            return rows

        at_once = min(max(self.threads, held.numbers.file.requests_at_once), _MOST_PULLS)
        return parallel_map(pull, range(len(copies)), at_once)

    def private_pieces(self) -> Iterator[np.ndarray]:
        def quantized(rows: slice) -> np.ndarray:
            return quantize(self.private[rows], np.int16, self.dim)

        for first in range(0, len(self.pieces), self.threads):
            yield from parallel_map(
                quantized, self.pieces[first : first + self.threads], self.threads
            )

    def deltas(self, pulled: list[np.ndarray]) -> Iterator[np.ndarray]:
        for block, start in enumerate(pulled):
            deltas = np.empty_like(start)
            quantize_deltas(self.shared[self.shard.shared.in_block(block)], start, deltas)
            yield deltas
