"""Parameter averaging: a block's half of a round. The merge rule is in kernels/average.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from line_spark.array_files import ArrayWriter, Stored, StoredArray, store, store_array, writing
from line_spark.fs import Location, parallel_map
from line_spark.kernels.average import apply_deltas
from line_spark.kernels.quantize import empty_quantized, quantize
from line_spark.kernels.simd import bits
from line_spark.kernels.sparse import compact
from line_spark.spark.tasks import TaskRunner
from line_spark.train.context import TrainingContext
from line_spark.train.shards import HeldRows
from line_spark.train.warm_start import WarmStart

Result = TypeVar("Result")
_DRIVER_BYTES = 64 * 2**20  # below this, a Spark job takes longer than the work
_NUMBER_BYTES = 4


@dataclass(frozen=True)
class Routing:
    """A block's shared rows, and the position among them of each shard's, one shard after another."""

    rows: np.ndarray
    positions: np.ndarray


@dataclass(frozen=True)
class MergedBlock:
    shared: StoredArray
    copies: StoredArray


@dataclass(frozen=True)
class StartedBlock:
    private: StoredArray | None  # in a refresh
    shared: MergedBlock | None  # with several shards


def for_each_block(
    tasks: TaskRunner,
    description: str,
    context: TrainingContext,
    function: Callable[..., Result],
    *arguments: Any,
) -> list[Result]:
    """function(block, context, *arguments), on the driver if the shards hold little."""
    count, rows = (
        context.blocks.count,
        sum(len(each.shared) + len(each.private) for each in context.shards),
    )
    if rows * context.initializer.dim < _DRIVER_BYTES:
        return [function(block, context, *arguments) for block in range(count)]
    return tasks.one_at_a_time.map(description, count, function, context, *arguments)


def read_from_shards(arrays: list[StoredArray], held: list[HeldRows], block: int) -> np.ndarray:
    """A block's part of an array of each shard's, one shard after another."""
    parts = [
        array.rows(*rows.indptr[block : block + 2])
        for array, rows in zip(arrays, held, strict=True)
    ]
    ends = np.cumsum([len(part) for part in parts])
    joined = np.empty((ends[-1], *parts[0].shape[1:]), parts[0].dtype)

    def read(shard: int) -> None:
        joined[ends[shard] - len(parts[shard]) : ends[shard]] = parts[shard].read()

    parallel_map(read, range(len(parts)), parts[0].file.requests_at_once)
    return joined


def numbers_in_block(held: list[HeldRows], block: int) -> np.ndarray:
    return read_from_shards([rows.numbers for rows in held], held, block)


def route(block: int, context: TrainingContext, folder: Location) -> Stored[Routing]:
    numbers = numbers_in_block([shard.shared for shard in context.shards], block)
    return store(folder, "routing", block, Routing(*compact(numbers)))


def start_block(
    block: int,
    context: TrainingContext,
    folder: Location,
    routings: list[Stored[Routing]],
    warm_start: WarmStart | None,
) -> StartedBlock:
    rows, first, private = (
        warm_start.rows(block) if warm_start else None,
        _first_row(context, block),
        None,
    )
    with writing(folder, "block", block) as writer:
        if not routings:  # the one shard holds the rows just as they are
            return StartedBlock(None if rows is None else writer.add(rows), None)
        routing = routings[block].read()
        if rows is None:
            shared = np.zeros((len(routing.rows), context.initializer.dim), np.float16)
            context.initializer.fill(routing.rows, bits(shared))
        else:
            held = [shard.private for shard in context.shards]
            private = writer.add(rows[numbers_in_block(held, block) - first])
            shared = rows[routing.rows - first]
        return StartedBlock(
            private, _write_block(writer, context, routing, shared, quantize(shared))
        )


def merge_block(
    block: int,
    context: TrainingContext,
    folder: Location,
    routings: list[Stored[Routing]],
    before: list[StoredArray],
    deltas: list[StoredArray],
) -> MergedBlock:
    routing = routings[block].read()
    shared, copies = _merged(block, context, routing, before[block], deltas)
    with writing(folder, "block", block) as writer:
        return _write_block(writer, context, routing, shared, copies)


def gather_block(
    block: int,
    context: TrainingContext,
    folder: Location,
    routings: list[Stored[Routing]],
    before: list[StoredArray],
    deltas: list[StoredArray],
    private: list[StoredArray],
) -> StoredArray:
    """The last merge, which also puts each row in its place. One that no shard held is zero."""
    routing, first = routings[block].read(), _first_row(context, block)
    shared = _merged(block, context, routing, before[block], deltas)[0]
    rows = np.zeros((_first_row(context, block + 1) - first, context.initializer.dim), np.float16)
    rows[routing.rows - first] = shared
    del shared
    held = [shard.private for shard in context.shards]
    rows[numbers_in_block(held, block) - first] = read_from_shards(private, held, block)
    return store_array(folder, "block", block, rows)


def _merged(
    block: int,
    context: TrainingContext,
    routing: Routing,
    before: StoredArray,
    deltas: list[StoredArray],
) -> tuple[np.ndarray, np.ndarray]:
    """A block's shared rows, and the same quantized."""
    shared = before.read().copy()
    sent = read_from_shards(deltas, [shard.shared for shard in context.shards], block)
    copies = empty_quantized(*shared.shape)
    apply_deltas(bits(shared), sent, routing.positions, context.shared_indptr(block), copies)
    return shared, copies


def _write_block(
    writer: ArrayWriter,
    context: TrainingContext,
    routing: Routing,
    shared: np.ndarray,
    copies: np.ndarray,
) -> MergedBlock:
    stored = writer.add(shared)
    if context.one_copy:  # each row ends with its number, so that a shard can pick out its own
        numbers = routing.rows.view(np.int8).reshape(-1, _NUMBER_BYTES)
        return MergedBlock(stored, writer.add(np.hstack([copies, numbers])))
    pieces = np.array_split(routing.positions, len(context.shards))
    each_shards = (copies.take(piece, axis=0) for piece in pieces)
    return MergedBlock(stored, writer.add_pieces(each_shards, np.int8, copies.shape[1:]))


def pull_shared(
    context: TrainingContext,
    copies: StoredArray,
    shard: int,
    block: int,
    numbers: np.ndarray | None,
) -> np.ndarray:
    """A shard's shared rows in a block, as int8. With one copy, it must give their `numbers`."""
    if numbers is None:
        return copies.rows(*context.shared_indptr(block)[shard : shard + 2]).read()
    everyones = copies.read()
    stored_numbers = np.ascontiguousarray(everyones[:, -_NUMBER_BYTES:]).view(np.int32)[:, 0]
    return everyones[np.searchsorted(stored_numbers, numbers), :-_NUMBER_BYTES]


def _first_row(context: TrainingContext, block: int) -> int:
    return context.initializer.kind.tables * int(context.blocks.first_vertices[block])
