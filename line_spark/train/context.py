"""All that is fixed for the training of one order."""

from dataclasses import dataclass

import numpy as np

from line_spark.config import Settings
from line_spark.kernels.trainer import Stint, split
from line_spark.preprocess.graph import Column
from line_spark.train.model import Start
from line_spark.train.plan import Plan
from line_spark.train.shards import Shard


@dataclass(frozen=True)
class Training:
    shards: list[Shard]
    start: Start
    given: Column | None  # each range's start in a refresh
    plan: Plan
    settings: Settings
    learning_rate: float
    generation: int  # refreshes since the cold run, so that each draws other samples
    one_copy: bool  # of the shared rows, which all shards read

    @property
    def ranges(self) -> int:
        return self.start.order * self.start.layout.parts

    def stint(self, shard: int, number: int) -> Stint:
        plan, settings = self.plan, self.settings
        samples = split(plan.samples, [each.weight for each in self.shards])[shard]
        return Stint(
            samples=split(samples, np.ones(plan.rounds))[number],
            progress=(number / plan.rounds, (number + 1) / plan.rounds),
            learning_rate=self.learning_rate,
            negatives=settings.negatives,
            key=(self.start.seed, self.generation, self.start.order, number, shard),
            weight_decay=settings.decay,
            threads=plan.threads,
        )
