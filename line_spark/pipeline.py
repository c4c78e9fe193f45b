"""The training job: its stages, in order. docs/architecture.md has the picture."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.features.stages import (
    join_for_training,
    open_for_training,
    with_features,
)
from line_spark.inputs.features import FeatureTable
from line_spark.log import log
from line_spark.postprocess.manifest import fingerprint
from line_spark.postprocess.output_table import output_table
from line_spark.preprocess.prepare import GraphStats, prepare_graph
from line_spark.preprocess.source import Source, open_source
from line_spark.spark.session import task_runner
from line_spark.spark.storage import require_shared
from line_spark.spark.tasks import TaskRunner
from line_spark.stages import (
    InputGraph,
    Job,
    encode_features,
    finish_features,
    finish_models,
    for_features,
    prepare_training,
    write_version,
)
from line_spark.store import publishing
from line_spark.store.catalog import Store
from line_spark.store.lease import running
from line_spark.store.manifest import ACCEPTED, FEATURES, Manifest
from line_spark.store.outputs import require_place_for_store
from line_spark.store.version import Version
from line_spark.train import checkpoint
from line_spark.train.fit import TrainingInput, train_model, with_clusters
from line_spark.train.plan import Plan


def train(spark: SparkSession, settings: Settings, edges: DataFrame | None = None) -> Version:
    """Train `edges`, or else the table that the settings name, into the store."""
    with begin(spark, settings) as job:
        read = _read_inputs(job, edges)
        manifest = publishing.earlier_attempt(job.run, job.draft, fingerprint(read.stats, settings))
        if not manifest:
            manifest = train_and_write(job, read, prepare_training(job, read))
        version = publishing.commit(job.run, settings, manifest)  # the gate's verdict, then LATEST
    _announce(spark, settings, version)
    return version


def train_and_write(job: Job, read: InputGraph, prepared: TrainingInput) -> Manifest:
    """Every stage from a prepared graph to a version's tables, which are yet to be committed."""
    settings = job.settings
    encoded = encode_features(job, read.graph, read.joined) if read.joined else None
    prepared = replace(prepared, plan=checkpoint.resume(job.run, prepared.plan, settings.models))
    prepared = with_clusters(job.tasks, job.run, prepared)
    trained = [
        train_model(job.tasks, job.run, prepared, settings, kind) for kind in settings.models
    ]
    features = finish_features(job, prepared, encoded) if encoded else None
    finished = finish_models(job, read.stats, prepared, trained)
    return write_version(job, read.source, read.stats, prepared, finished, features)


def plan(spark: SparkSession, settings: Settings) -> tuple[GraphStats, Plan]:
    """Prepare the graph as `train` would, and stop there."""
    with begin(spark, replace(settings, gate="off", version=None, output_table=None)) as job:
        read = _read_inputs(job, None)
        return read.stats, prepare_training(job, read).plan


@contextlib.contextmanager
def begin(spark: SparkSession, settings: Settings) -> Iterator[Job]:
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
        yield Job(settings, run, draft, tasks)


def _read_inputs(job: Job, edges: DataFrame | None) -> InputGraph:
    settings = job.dated_settings
    source = open_source(job.tasks, settings, job.draft, edges)
    table = open_for_training(job.tasks, settings, job.draft)
    pinned = {FEATURES: table.snapshot} if table and table.snapshot else {}
    publishing.pin_input(job.run, job.settings, job.draft, source.snapshots | pinned)
    with job.tasks.progress.stage("probe"):
        require_shared(job.tasks, [job.run.folder, job.run.store.root])
    return read_graph(job.graph_tasks, settings, source, table, job.draft.parent)


def read_graph(
    tasks: TaskRunner,
    settings: Settings,
    source: Source,
    features: FeatureTable | None,
    parent: Version | None = None,
) -> InputGraph:
    """Build the graph of a source's rows in the tasks' folder, and join the features to it."""
    graph, stats = prepare_graph(tasks, source.edges, settings, source.blocked)
    if not features:
        return InputGraph(source, graph, stats, None)
    with tasks.progress.stage("features"):
        joined = join_for_training(
            for_features(tasks), features, graph, stats, settings, source.blocked, parent
        )
    return InputGraph(source, graph, with_features(stats, joined.features), joined)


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
