"""Training one model, from its shards to its rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta

from line_spark.array_files import StoredArray
from line_spark.config import Settings
from line_spark.log import log
from line_spark.models import ORDERS, ModelKind
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.pagerank import pagerank
from line_spark.spark.progress import Progress
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import GateReport
from line_spark.store.lease import GRAPH, Run
from line_spark.train import checkpoint, rounds
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.checkpoint import Checkpoint
from line_spark.train.context import TrainingContext
from line_spark.train.cost import one_copy_pays
from line_spark.train.edge_weights import Objective
from line_spark.train.locality import find_clusters
from line_spark.train.model import Initializer, Model
from line_spark.train.plan import Plan
from line_spark.train.shards import build_shards
from line_spark.train.warm_start import WarmStart, with_copies


@dataclass(frozen=True)
class TrainingInput:
    graph: Graph  # as the user gave it
    without_held_out: Graph
    densified: Graph  # the last, with any second-order arcs: what the orders sample
    densified_below: int  # neighbours; 0 if it was not
    diff: GraphDiff | None
    figures: GateReport  # of the table
    plan: Plan
    clusters: list[StoredArray] = field(default_factory=list)  # by partition, with several shards

    @property
    def generation(self) -> int:
        """Refreshes since the cold run."""
        return self.diff.parent.manifest.generation + 1 if self.diff else 0

    def inherited_by(self, kind: ModelKind) -> GraphDiff | None:
        """None if this model starts cold, as when the parent has no link model."""
        return self.diff if self.diff and kind in self.diff.parent.models else None


@dataclass(frozen=True)
class TrainedModel:
    model: Model
    losses: list[float]  # by round
    curve: list[float]  # at finer steps


def with_clusters(tasks: TaskRunner, run: Run, job: TrainingInput) -> TrainingInput:
    if job.plan.shards == 1:
        return job
    if not (clusters := checkpoint.saved_clusters(run)):
        tasks = tasks.labelled("locality")
        temporary = tasks.within(f"{GRAPH}/locality")
        with tasks.progress.stage("shard"):
            clusters = find_clusters(
                tasks.within("clusters"), temporary, job.graph, job.plan, job.diff
            )
            temporary.folder.delete()
    return replace(job, clusters=clusters)


def train_model(
    tasks: TaskRunner, run: Run, job: TrainingInput, settings: Settings, kind: ModelKind
) -> TrainedModel:
    """It resumes from the run's checkpoint, if there is one."""
    initializer = Initializer(kind, settings.dim, settings.seed)
    blocks = ParameterBlocks(job.graph.partitioning, job.plan.blocks)
    last = checkpoint.load(run, kind.number)
    if not (last and last.model):
        tasks = tasks.labelled(kind.label)
        temporary = tasks.within(f"{GRAPH}/{kind.folder}")
        context = _training_context(temporary, job, settings, initializer, blocks)
        last = _train(tasks.within(kind.folder), temporary, run, job, context, last)
        temporary.folder.delete()
    return TrainedModel(Model(initializer, blocks, last.model), last.losses, last.curve)


def _training_context(
    tasks: TaskRunner,
    job: TrainingInput,
    settings: Settings,
    initializer: Initializer,
    blocks: ParameterBlocks,
) -> TrainingContext:
    kind, diff = initializer.kind, job.inherited_by(initializer.kind)
    ranks, status = None, diff.status if diff else None
    if kind == ORDERS[2] and settings.prestige == "pagerank":
        with tasks.progress.stage("pagerank"):
            ranks = pagerank(tasks, job.densified)
    with tasks.progress.stage("shard"):
        graph = job.without_held_out if kind.is_softmax else job.densified
        objective = Objective(graph, kind, settings, ranks, status)
        shards = build_shards(tasks, objective, job.plan, job.clusters)
    held = sum(len(shard.shared) for shard in shards)
    one_copy = one_copy_pays(job.graph.partitioning.vertices, len(shards), held)
    return TrainingContext(
        shards, blocks, initializer, job.plan, settings, job.generation, one_copy
    )


def _train(
    tasks: TaskRunner,
    temporary: TaskRunner,
    run: Run,
    job: TrainingInput,
    context: TrainingContext,
    last: Checkpoint | None,
) -> Checkpoint:
    kind, diff = context.initializer.kind, job.inherited_by(context.initializer.kind)
    with tasks.progress.stage("shard"):
        routings = rounds.route_blocks(temporary, context)
    if not last:
        with tasks.progress.stage("inherit" if diff else "train"):
            start = None
            if diff:
                start = WarmStart(job.graph, diff, context.blocks, context.initializer)
                start = with_copies(temporary.within("start"), start)
            last = rounds.first_checkpoint(tasks, context, routings, start)
    with tasks.progress.stage("train"):
        checkpoints = rounds.run_rounds(tasks, context, routings, last)
        for done in _logged(checkpoints, context, last.rounds, tasks.progress):
            newer = replace(done, clusters=job.clusters)
            checkpoint.save(run, kind.number, newer)
            checkpoint.delete_replaced(last, newer)
            last = newer
        rounds.delete_last_round(tasks, context)
    return last


def _logged(
    checkpoints: Iterator[Checkpoint], context: TrainingContext, done: int, shown: Progress
) -> Iterator[Checkpoint]:
    """Pass on each round's checkpoint and, once the caller has saved it, log a line for it."""
    started, plan, kind = time.perf_counter(), context.plan, context.initializer.kind
    models_left = sum(each.number >= kind.number for each in context.settings.models)
    for last in checkpoints:
        yield last
        seconds, progress = time.perf_counter() - started, plan.progress[last.rounds]
        rate = (progress - plan.progress[done]) / seconds  # of a model, in a second
        # Early rounds are mostly exchange and late ones mostly training, so take the mean pace.
        pace = (rate + (last.rounds - done) / plan.rounds / seconds) / 2
        to_do = models_left - (progress + last.rounds / plan.rounds) / 2
        left = to_do / pace
        shown.trained(1 - to_do / len(context.settings.models))
        log.info(
            f"{kind.label} round {last.rounds}/{plan.rounds} ({progress:.0%}): "
            f"loss {last.losses[-1]:.4f}, {plan.samples_for(kind) * rate / 1e6:.1f}M samples/s, "
            f"{timedelta(seconds=round(left))} left"
        )
