"""The steps of a training run that join several modules. pipeline.py puts them in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from line_spark.config import Settings
from line_spark.features.join import Joined
from line_spark.features.stages import (
    described,
    write_features,
)
from line_spark.features.vector_part import Encoded, FeaturePart, encode, smooth_features
from line_spark.postprocess.align import align
from line_spark.postprocess.diagnostics import diagnose
from line_spark.postprocess.embedding import OrderEmbedding
from line_spark.postprocess.links import finish_links
from line_spark.postprocess.manifest import describe_version
from line_spark.postprocess.smooth import choose_transform, smooth
from line_spark.postprocess.write import Finished, Output, write_tables
from line_spark.preprocess.densify import choose_rule, densify
from line_spark.preprocess.diff import GraphDiff, compare
from line_spark.preprocess.freshness import freshness_of
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import hold_out
from line_spark.preprocess.prepare import GraphStats
from line_spark.preprocess.source import Source
from line_spark.spark.resources import Resources
from line_spark.spark.storage import measure_storage
from line_spark.spark.tasks import TaskRunner
from line_spark.store import blocklist, gate, publishing
from line_spark.store.figures import GateReport
from line_spark.store.lease import GRAPH, Run
from line_spark.store.manifest import Manifest
from line_spark.store.publishing import Draft
from line_spark.store.transform import save_transforms
from line_spark.train.cost import GraphSize
from line_spark.train.fit import TrainedModel, TrainingInput
from line_spark.train.plan import Plan, choose_effort, make_plan, plan_links
from line_spark.train.warm_start import require_compatible


@dataclass(frozen=True)
class Job:
    settings: Settings
    run: Run
    draft: Draft
    tasks: TaskRunner

    @property
    def dated_settings(self) -> Settings:
        """With the --as-of that the run has settled on."""
        return replace(self.settings, as_of=self.draft.as_of)

    @property
    def graph_tasks(self) -> TaskRunner:
        """For files that a retry makes again."""
        return self.tasks.within(GRAPH)

    @property
    def feature_tasks(self) -> TaskRunner:
        return for_features(self.graph_tasks)


def for_features(graph_tasks: TaskRunner) -> TaskRunner:
    return graph_tasks.within("features").labelled("features")


@dataclass(frozen=True)
class InputGraph:
    """What a run has read. Any number of runs may train it, each with its own model settings."""

    source: Source
    graph: Graph
    stats: GraphStats
    joined: Joined | None  # its features


def prepare_training(job: Job, read: InputGraph) -> TrainingInput:
    """Compare with the parent, hold out edges, densify, and plan."""
    settings, parent, tasks, diff = job.settings, job.draft.parent, job.graph_tasks, None
    graph, stats = read.graph, read.stats
    if parent:
        require_compatible(parent, settings, stats)
        diff = compare(tasks, graph, stats, parent)
    freshness = freshness_of(stats.times, job.dated_settings, parent) if stats.times else None
    figures = GateReport(
        graph=diff.figures if diff else None,
        freshness=freshness,
        features=read.joined.figures if read.joined else None,
    )
    gate.require_sound_table(figures, parent.name if parent else None, settings)
    kept = hold_out(tasks, graph, diff.parent_filters if diff else None)
    rule = choose_rule(settings, stats.totals, parent)
    densified = densify(tasks, kept, rule) if rule else kept
    plan = plan_training(
        read, densified.arcs, settings, tasks.resources, lambda: measure_storage(tasks), diff
    )
    return TrainingInput(graph, kept, densified, rule.below if rule else 0, diff, figures, plan)


def plan_training(
    read: InputGraph,
    densified_arcs: int,
    settings: Settings,
    resources: Resources,
    storage: Callable[[], float],
    diff: GraphDiff | None = None,
) -> Plan:
    """`storage` measures the work folder's speed, if the plan depends on that."""
    graph, vertices = read.graph, read.stats.totals.vertices
    effort = choose_effort(vertices, graph.arcs, settings, diff.to_learn if diff else None)
    size = GraphSize(vertices, densified_arcs, graph.partitions, read.stats.degrees)
    plan = make_plan(size, settings, resources, effort, storage)
    if not settings.links:
        return plan
    before = diff.parent.link_score(settings.models[-1]) if diff else None
    return replace(plan, links=plan_links(vertices, graph.arcs, settings, effort, before))


def encode_features(job: Job, graph: Graph, joined: Joined) -> Encoded:
    with job.tasks.progress.stage("features"):
        return encode(job.feature_tasks, graph, joined, job.settings, job.draft.parent)


def finish_features(job: Job, prepared: TrainingInput, encoded: Encoded) -> FeaturePart:
    tasks, parent = job.feature_tasks, job.draft.parent
    with tasks.progress.stage("features"):
        return smooth_features(tasks, prepared.graph, encoded, prepared.plan, job.settings, parent)


def finish_models(
    job: Job, stats: GraphStats, prepared: TrainingInput, trained: list[TrainedModel]
) -> Finished:
    orders, links = [], None
    for each in trained:
        kind = each.model.kind
        tasks = job.graph_tasks.within(f"smooth-{kind.number}").labelled(kind.label)
        with tasks.progress.stage("finish"):
            if kind.is_softmax:
                links = finish_links(tasks, prepared, each, stats.relations)
            else:
                orders.append(_finish_order(job, tasks, prepared, each))
    return Finished(orders, links)


def _finish_order(
    job: Job, tasks: TaskRunner, prepared: TrainingInput, trained: TrainedModel
) -> OrderEmbedding:
    """Diagnose, smooth, and align to the parent."""
    order, graph = trained.model.kind.number, prepared.graph
    diagnostics = diagnose(tasks, graph, prepared.without_held_out.held_out or [], trained.model)
    transform = choose_transform(job.settings, order, diagnostics, job.draft.parent)
    embedding = OrderEmbedding(graph, trained, diagnostics, transform)
    embedding = smooth(tasks, embedding, prepared.plan, is_refresh=bool(prepared.diff))
    return align(tasks, embedding, prepared.diff) if prepared.diff else embedding


def write_version(
    job: Job,
    source: Source,
    stats: GraphStats,
    prepared: TrainingInput,
    finished: Finished,
    features: FeaturePart | None,
) -> Manifest:
    version, progress = job.draft.version, job.tasks.progress
    settings = source.edges.located(job.settings)
    clusters = prepared.clusters if prepared.plan.by_locality else []
    output = Output(job.draft, job.run.name, stats.id_type, stats.id_types, settings, clusters)
    with progress.stage("write"):
        publishing.start_writing(job.run, version)
        finished = replace(finished, features=features.reader if features else None)
        regions = write_tables(job.tasks, prepared.without_held_out, finished, output)
        if features:
            regions += write_features(
                job.feature_tasks, prepared.graph, features, finished.links, output
            )
        blocklist.write(version.excluded_file, source.excluded)
        save_transforms(version, {each.order: each.transform for each in finished.orders})
        if finished.links and finished.links.operators is not None:
            version.save_operators(finished.links.operators)
    manifest = describe_version(
        output, source, stats, prepared, finished, regions, progress.seconds()
    )
    return described(manifest, features) if features else manifest
