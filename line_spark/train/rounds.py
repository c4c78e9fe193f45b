"""Rounds: every shard trains, then every range is merged."""

from collections.abc import Iterator

import numpy as np

from line_spark.fs import Location, side_by_side
from line_spark.spark.tasks import Crew
from line_spark.train.average import deal_private, merge_ranges
from line_spark.train.context import Training
from line_spark.train.model import State
from line_spark.train.worker import Pushed, train_shard

_CURVE_POINTS = 32  # in a whole run, at least


def run_rounds(crew: Crew, training: Training, state: State | None) -> Iterator[State]:
    """Yield the state after each round. Once the caller has it safe, the one before is deleted."""
    dealt: list[Location] = []
    if state is None:
        if training.given:
            dealt = crew.map(training.ranges, deal_private, training)
        state = State(0, [], merge_ranges(crew, training, None, []), [], [])
    while state.rounds < training.plan.rounds:
        pushed = crew.map(len(training.shards), train_shard, training, state, dealt)
        changes, curve = [each.changes for each in pushed], _mean_curve(training, pushed)
        spent, dealt = [*state.packs(), *changes, *dealt], []
        state = State(
            rounds=state.rounds + 1,
            private=[pack for each in pushed for pack in each.private],
            merged=merge_ranges(crew, training, state, changes),
            losses=[*state.losses, float(curve.mean())],
            curve=state.curve + curve.tolist(),
        )
        yield state
        side_by_side(Location.delete, spent)


def _mean_curve(training: Training, pushed: list[Pushed]) -> np.ndarray:
    """The shards' mean loss at a few even steps through the round."""
    points = max(1, _CURVE_POINTS // training.plan.rounds)
    total, weight = np.zeros(points), 0.0
    for shard, each in zip(training.shards, pushed, strict=True):
        if each.losses:
            total += shard.weight * np.repeat(each.losses, points).reshape(points, -1).mean(axis=1)
            weight += shard.weight
    return total / (weight or 1)
