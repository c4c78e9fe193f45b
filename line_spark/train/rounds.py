"""Rounds: every shard trains, and then every block is merged."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from line_spark.array_files import Stored, StoredArray, store_array, writing
from line_spark.fs import Location
from line_spark.spark.tasks import TaskRunner
from line_spark.train import average
from line_spark.train.average import MergedBlock, Routing, first_row, for_each_block
from line_spark.train.checkpoint import Checkpoint
from line_spark.train.context import TrainingContext
from line_spark.train.model import Model
from line_spark.train.worker import Pushed, train_shard

_CURVE_POINTS = 32  # in a whole run, at least


def route_blocks(tasks: TaskRunner, context: TrainingContext) -> list[Stored[Routing]]:
    """Empty with one shard, which shares no rows."""
    if context.plan.shards == 1:
        return []
    return for_each_block(tasks, "route the shared rows", context, average.route, tasks.folder)


def first_checkpoint(
    tasks: TaskRunner,
    context: TrainingContext,
    routings: list[Stored[Routing]],
    warm_start: Model | None,
) -> Checkpoint:
    """Scatter the start to shards and blocks. In a cold run, shards make their own private rows."""
    if context.plan.shards == 1:
        return Checkpoint(private=warm_start.stored if warm_start else [])
    folder, private = _round_folder(tasks, 0), []
    if warm_start:
        by_block = for_each_block(
            tasks, "scatter the start", context, _sort_by_shard, folder, warm_start
        )
        count = len(context.shards)
        private = tasks.map("collect the start", count, _start_private, context, folder, by_block)
    blocks = for_each_block(
        tasks, "start the blocks", context, average.start_block, folder, routings, warm_start
    )
    return _with_blocks(Checkpoint(private=private), blocks)


def run_rounds(
    tasks: TaskRunner, context: TrainingContext, routings: list[Stored[Routing]], last: Checkpoint
) -> Iterator[Checkpoint]:
    for number in range(last.rounds + 1, context.plan.rounds + 1):
        folder, jobs = (
            _round_folder(tasks, number),
            tasks.labelled(f"round {number}/{context.plan.rounds}"),
        )
        pushed = jobs.one_at_a_time.map(
            "train", len(context.shards), train_shard, context, folder, last
        )
        blocks = []
        if routings:
            deltas = [each.deltas for each in pushed]
            blocks = for_each_block(
                jobs, "merge", context, average.merge_block, folder, routings, last, deltas
            )
        curve = _mean_curve(context, pushed)
        trained = Checkpoint(
            rounds=number,
            private=[each.private for each in pushed],
            losses=[*last.losses, float(curve.mean())],
            curve=last.curve + curve.tolist(),
        )
        last = _with_blocks(trained, blocks)
        yield last


def gather_model(
    tasks: TaskRunner, context: TrainingContext, routings: list[Stored[Routing]], last: Checkpoint
) -> Checkpoint:
    """Put the private and the shared rows together, so that a partition's are one range of a file."""
    stored = last.private
    if routings:
        stored = for_each_block(
            tasks,
            "gather the model",
            context,
            _gather_block,
            tasks.folder / "model",
            routings,
            last,
        )
    return replace(last, private=[], shared=[], copies=[], model=stored)


def _round_folder(tasks: TaskRunner, number: int) -> Location:
    return tasks.folder / f"round-{number:04d}"


def _with_blocks(checkpoint: Checkpoint, blocks: list[MergedBlock]) -> Checkpoint:
    return replace(
        checkpoint, shared=[each.shared for each in blocks], copies=[each.copies for each in blocks]
    )


def _sort_by_shard(
    block: int, context: TrainingContext, folder: Location, start: Model
) -> list[StoredArray]:
    """The start of each shard's private rows in a block."""
    held = [shard.private for shard in context.shards]
    positions = average.numbers_in_block(held, block) - first_row(context, block)
    stored = store_array(folder, "start", block, start.stored[block].read()[positions])
    indptr = np.cumsum([0, *(np.diff(rows.indptr)[block] for rows in held)])
    return [stored.rows(first, end) for first, end in itertools.pairwise(indptr)]


def _start_private(
    shard: int, context: TrainingContext, folder: Location, by_block: list[list[StoredArray]]
) -> StoredArray:
    with writing(folder, "shard", shard) as writer:
        pieces = (starts[shard].read() for starts in by_block)
        return writer.add_pieces(pieces, np.int16, (context.initializer.dim + 1,))


def _gather_block(
    block: int,
    context: TrainingContext,
    folder: Location,
    routings: list[Stored[Routing]],
    last: Checkpoint,
) -> StoredArray:
    """A row that no shard held is zero."""
    first, held = first_row(context, block), [shard.private for shard in context.shards]
    rows = np.zeros((first_row(context, block + 1) - first, context.initializer.dim + 1), np.int16)
    rows[average.numbers_in_block(held, block) - first] = average.read_from_shards(
        last.private, held, block
    )
    rows[routings[block].read().rows - first] = last.shared[block].read()
    return store_array(folder, "block", block, rows)


def _mean_curve(context: TrainingContext, pushed: list[Pushed]) -> np.ndarray:
    """The shards' mean loss at a few even steps through the round."""
    points = max(1, _CURVE_POINTS // context.plan.rounds)
    total, weight = np.zeros(points), 0.0
    for shard, each in zip(context.shards, pushed, strict=True):
        if each.losses:
            total += shard.weight * np.repeat(each.losses, points).reshape(points, -1).mean(axis=1)
            weight += shard.weight
    return total / (weight or 1)
