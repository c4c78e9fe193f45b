"""Rounds: every shard trains, and then every block is merged."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from line_spark.array_files import Stored
from line_spark.fs import Location
from line_spark.spark.tasks import TaskRunner
from line_spark.train import average
from line_spark.train.average import MergedBlock, Routing, for_each_block
from line_spark.train.checkpoint import Checkpoint
from line_spark.train.context import TrainingContext
from line_spark.train.warm_start import WarmStart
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
    warm_start: WarmStart | None,
) -> Checkpoint:
    """In a cold run, shards make their own private rows."""
    if not (routings or warm_start):
        return Checkpoint()
    arguments = _round_folder(tasks, 0), routings, warm_start
    started = for_each_block(tasks, "start the blocks", context, average.start_block, *arguments)
    checkpoint = Checkpoint(start=[each.private for each in started if each.private is not None])
    return _with_blocks(checkpoint, [each.shared for each in started if each.shared])


def run_rounds(
    tasks: TaskRunner, context: TrainingContext, routings: list[Stored[Routing]], last: Checkpoint
) -> Iterator[Checkpoint]:
    """The last checkpoint has the model."""
    for number in range(last.rounds + 1, context.plan.rounds + 1):
        folder = _round_folder(tasks, number)
        jobs = tasks.labelled(f"round {number}/{context.plan.rounds}")
        pushed = jobs.one_at_a_time.map(
            "train", len(context.shards), train_shard, context, folder, last
        )
        private, deltas = [each.private for each in pushed], [each.deltas for each in pushed]
        curve = _mean_curve(context, pushed, last.rounds)
        new = Checkpoint(
            rounds=number,
            losses=[*last.losses, float(curve.mean())],
            curve=last.curve + curve.tolist(),
        )
        if number < context.plan.rounds:
            last, blocks = replace(new, private=private, shared=last.shared), []
            if routings:
                arguments = folder, routings, last.shared, deltas
                blocks = for_each_block(jobs, "merge", context, average.merge_block, *arguments)
            last = _with_blocks(last, blocks)
        elif routings:
            final = tasks.folder / "model", routings, last.shared, deltas, private
            model = for_each_block(jobs, "merge", context, average.gather_block, *final)
            last = replace(new, model=model)
        else:
            last = replace(new, model=private)
        yield last


def delete_last_round(tasks: TaskRunner, context: TrainingContext) -> None:
    """With several shards, no checkpoint names its files."""
    if context.plan.shards > 1:
        _round_folder(tasks, context.plan.rounds).delete()


def _round_folder(tasks: TaskRunner, number: int) -> Location:
    return tasks.folder / f"round-{number:04d}"


def _with_blocks(checkpoint: Checkpoint, blocks: list[MergedBlock]) -> Checkpoint:
    return replace(
        checkpoint, shared=[each.shared for each in blocks], copies=[each.copies for each in blocks]
    )


def _mean_curve(context: TrainingContext, pushed: list[Pushed], round_: int) -> np.ndarray:
    """The shards' mean loss at a few even steps through the round."""
    before, after = context.plan.progress[round_ : round_ + 2]
    points = max(1, round(_CURVE_POINTS * (after - before)))
    total, weight = np.zeros(points), 0.0
    for shard, each in zip(context.shards, pushed, strict=True):
        if each.losses:
            total += shard.weight * np.repeat(each.losses, points).reshape(points, -1).mean(axis=1)
            weight += shard.weight
    return total / (weight or 1)
