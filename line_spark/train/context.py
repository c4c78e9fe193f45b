"""All that is fixed for the training of one model."""

from dataclasses import dataclass, replace

import numpy as np

from line_spark.config import Settings
from line_spark.kernels.trainer import RoundSpec, SoftmaxSpec, split
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.link_plan import LINK_NEGATIVES
from line_spark.train.model import Initializer
from line_spark.train.plan import Plan
from line_spark.train.shards import HeldRows, Shard


@dataclass(frozen=True)
class TrainingContext:
    shards: list[Shard]
    blocks: ParameterBlocks
    initializer: Initializer
    plan: Plan
    settings: Settings
    generation: int  # refreshes since the cold run, so that each draws other samples
    one_copy: bool  # all shards read one copy of a block's shared rows, and not each its own

    def round_spec(self, number: int, round_: int) -> RoundSpec:
        plan, settings, shard = self.plan, self.settings, self.shards[number]
        kind = self.initializer.kind
        samples = split(plan.samples_for(kind), [each.weight for each in self.shards])[number]
        before, after = plan.progress[round_ : round_ + 2]
        spec = RoundSpec(
            samples=split(samples, np.diff(plan.progress))[round_],
            progress=(before, after),
            learning_rate=plan.learning_rate,
            negatives=settings.negatives,
            key=(settings.seed, self.generation, kind.number, round_, number),
            weight_decay=settings.decay,
            reuse_rows=len(shard.private) + len(shard.shared) > plan.cached_rows,
        )
        if not (kind.is_softmax and (links := plan.links)):
            return spec
        softmax = SoftmaxSpec(
            links.temperature, self.blocks.partitioning.vertices, links.cold_samples
        )
        return replace(
            spec,
            learning_rate=links.rate_on(plan.shards),
            negatives=LINK_NEGATIVES,
            softmax=softmax,
        )

    def shared_indptr(self, block: int) -> np.ndarray:
        """Where each shard's shared rows in a block start, once all are put one after another."""
        return _indptr([shard.shared for shard in self.shards], block)

    def private_indptr(self, block: int) -> np.ndarray:
        return _indptr([shard.private for shard in self.shards], block)


def _indptr(held: list[HeldRows], block: int) -> np.ndarray:
    return np.cumsum([0, *(rows.indptr[block + 1] - rows.indptr[block] for rows in held)])
