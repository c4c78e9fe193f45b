"""The training job: its stages, in order. docs/architecture.md has the picture."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.features.join import Joined
from line_spark.features.stages import (
    described,
    join_for_training,
    open_for_training,
    with_features,
    write_features,
)
from line_spark.features.vector_part import Encoded, FeaturePart, encode, smooth_features
from line_spark.log import log
from line_spark.postprocess.align import align
from line_spark.postprocess.diagnostics import diagnose
from line_spark.postprocess.embedding import OrderEmbedding
from line_spark.postprocess.links import finish_links
from line_spark.postprocess.manifest import describe_version, fingerprint
from line_spark.postprocess.output_table import output_table
from line_spark.postprocess.smooth import choose_transform, smooth
from line_spark.postprocess.write import Finished, Output, write_tables
from line_spark.preprocess.densify import choose_rule, densify
from line_spark.preprocess.diff import compare
from line_spark.preprocess.freshness import freshness_of
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import hold_out
from line_spark.preprocess.prepare import GraphStats, prepare_graph
from line_spark.preprocess.source import Source, open_source
from line_spark.spark.session import task_runner
from line_spark.spark.storage import measure_storage, require_shared
from line_spark.spark.tasks import TaskRunner
from line_spark.store import blocklist, gate, publishing
from line_spark.store.catalog import Store
from line_spark.store.figures import GateReport
from line_spark.store.lease import GRAPH, Run, running
from line_spark.store.manifest import ACCEPTED, FEATURES, Manifest
from line_spark.store.outputs import require_place_for_store
from line_spark.store.publishing import Draft
from line_spark.store.transform import save_transforms
from line_spark.store.version import Version
from line_spark.train import checkpoint
from line_spark.train.cost import GraphSize
from line_spark.train.fit import TrainedModel, TrainingInput, train_model, with_clusters
from line_spark.train.plan import Plan, choose_effort, make_plan, plan_links
from line_spark.train.warm_start import require_compatible


@dataclass(frozen=True)
class _Job:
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
        return self.graph_tasks.within("features").labelled("features")


def train(spark: SparkSession, settings: Settings, edges: DataFrame | None = None) -> Version:
    """Train `edges`, or else the table that the settings name, into the store."""
    with _begin(spark, settings) as job:
        source, graph, stats, joined = _read_graph(job, edges)
        manifest = publishing.earlier_attempt(job.run, job.draft, fingerprint(stats, settings))
        if not manifest:
            prepared = _prepare(job, graph, stats, joined)
            encoded = _encode(job, graph, joined) if joined else None
            prepared = replace(
                prepared, plan=checkpoint.resume(job.run, prepared.plan, settings.models)
            )
            prepared = with_clusters(job.tasks, job.run, prepared)
            trained = [
                train_model(job.tasks, job.run, prepared, settings, kind)
                for kind in settings.models
            ]
            part = _smooth_features(job, prepared, encoded) if encoded else None
            manifest = _write(
                job, source, stats, prepared, _finish(job, stats, prepared, trained), part
            )
        version = publishing.commit(job.run, settings, manifest)  # the gate's verdict, then LATEST
    _announce(spark, settings, version)
    return version


def _prepare(job: _Job, graph: Graph, stats: GraphStats, joined: Joined | None) -> TrainingInput:
    """Compare with the parent, hold out edges, densify, and plan."""
    settings, parent, tasks, diff = job.settings, job.draft.parent, job.graph_tasks, None
    if parent:
        require_compatible(parent, settings, stats)
        diff = compare(tasks, graph, stats, parent)
    freshness = freshness_of(stats.times, job.dated_settings, parent) if stats.times else None
    figures = GateReport(
        graph=diff.figures if diff else None,
        freshness=freshness,
        features=joined.figures if joined else None,
    )
    gate.require_sound_table(figures, parent.name if parent else None, settings)
    kept = hold_out(tasks, graph, diff.parent_filters if diff else None)
    rule = choose_rule(settings, stats.totals, parent)
    densified = densify(tasks, kept, rule) if rule else kept
    effort = choose_effort(
        stats.totals.vertices, graph.arcs, settings, diff.to_learn if diff else None
    )
    size = GraphSize(stats.totals.vertices, densified.arcs, graph.partitions, stats.degrees)
    plan = make_plan(size, settings, tasks.resources, effort, lambda: measure_storage(tasks))
    if settings.links:
        before = parent.link_score(settings.models[-1]) if parent else None
        plan = replace(plan, links=plan_links(size.vertices, graph.arcs, settings, effort, before))
    return TrainingInput(graph, kept, densified, rule.below if rule else 0, diff, figures, plan)


def _encode(job: _Job, graph: Graph, joined: Joined) -> Encoded:
    with job.tasks.progress.stage("features"):
        return encode(job.feature_tasks, graph, joined, job.settings, job.draft.parent)


def _smooth_features(job: _Job, prepared: TrainingInput, encoded: Encoded) -> FeaturePart:
    tasks, parent = job.feature_tasks, job.draft.parent
    with tasks.progress.stage("features"):
        return smooth_features(tasks, prepared.graph, encoded, prepared.plan, job.settings, parent)


def _finish(
    job: _Job, stats: GraphStats, prepared: TrainingInput, trained: list[TrainedModel]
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
    job: _Job, tasks: TaskRunner, prepared: TrainingInput, trained: TrainedModel
) -> OrderEmbedding:
    """Diagnose, smooth, and align to the parent."""
    order, graph = trained.model.kind.number, prepared.graph
    diagnostics = diagnose(tasks, graph, prepared.without_held_out.held_out or [], trained.model)
    transform = choose_transform(job.settings, order, diagnostics, job.draft.parent)
    embedding = OrderEmbedding(graph, trained, diagnostics, transform)
    embedding = smooth(tasks, embedding, prepared.plan, is_refresh=bool(prepared.diff))
    return align(tasks, embedding, prepared.diff) if prepared.diff else embedding


def plan(spark: SparkSession, settings: Settings) -> tuple[GraphStats, Plan]:
    """Prepare the graph as `train` would, and stop there."""
    with _begin(spark, replace(settings, gate="off", version=None, output_table=None)) as job:
        _, graph, stats, joined = _read_graph(job, None)
        return stats, _prepare(job, graph, stats, joined).plan


@contextlib.contextmanager
def _begin(spark: SparkSession, settings: Settings) -> Iterator[_Job]:
    """Take a lease on the store, and fail now if the result could not be written or published."""
    if not settings.output:
        raise InputError("--output is required.")
    store = Store.at(settings.output)
    store.require_changeable()
    require_place_for_store(store.root, settings.work_dir, settings.inputs)
    with (
        running(store, settings.work_dir) as run,
        task_runner(spark, run.folder, settings.task_memory) as tasks,
    ):
        draft = publishing.begin(run, settings)
        if settings.output_table and not settings.no_publish:
            table = output_table(spark, settings.output_table, settings.output_format, store)
            table.require_possible(run)
            settings = replace(settings, output_format=table.format)  # so that `forget` knows
        yield _Job(settings, run, draft, tasks)


def _read_graph(
    job: _Job, edges: DataFrame | None
) -> tuple[Source, Graph, GraphStats, Joined | None]:
    settings, parent, progress = job.dated_settings, job.draft.parent, job.tasks.progress
    source = open_source(job.tasks, settings, job.draft, edges)
    table = open_for_training(job.tasks, settings, job.draft)
    pinned = {FEATURES: table.snapshot} if table and table.snapshot else {}
    publishing.pin_input(job.run, job.settings, job.draft, source.snapshots | pinned)
    with progress.stage("probe"):
        require_shared(job.tasks, [job.run.folder, job.run.store.root])
    graph, stats = prepare_graph(job.graph_tasks, source.edges, settings, source.blocked)
    if not table:
        return source, graph, stats, None
    with progress.stage("features"):
        joined = join_for_training(
            job.feature_tasks, table, graph, stats, settings, source.blocked, parent
        )
    return source, graph, with_features(stats, joined.features), joined


def _write(
    job: _Job,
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


def _announce(spark: SparkSession, settings: Settings, version: Version) -> None:
    store, manifest = Store.holding(version), version.manifest
    if settings.output_table and manifest.status == ACCEPTED and not settings.no_publish:
        output_table(spark, settings.output_table, settings.output_format, store).follow()
    if (latest := store.latest()) == version.name:
        log.info("Published %s", version.folder)
    else:
        log.info(
            f"Wrote {version.folder} ({manifest.status}, as of {manifest.as_of[:19]}). "
            f"LATEST stays at {latest or 'nothing'}."
        )
