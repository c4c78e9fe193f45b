"""The training job: from an edge table to a published version."""

from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from line_spark.inputs.id_types import with_typed_ids
from line_spark.inputs.sources import absolute_address, read_edges
from line_spark.pipeline.fit import finish_order, train_order
from line_spark.pipeline.prepare import Prepared, prepare
from line_spark.pipeline.progress import Stopwatch, log, log_figures
from line_spark.pipeline.start import index_rows
from line_spark.postprocess.manifest import describe_version, fingerprint
from line_spark.postprocess.view import point_view, require_view_possible
from line_spark.postprocess.write import write_tables
from line_spark.preprocess import exclusions
from line_spark.preprocess.adjacency import Census
from line_spark.preprocess.graph import Graph
from line_spark.spark.tasks import Crew
from line_spark.store import blocklist, publishing
from line_spark.store.catalog import Store
from line_spark.store.lease import Run, running
from line_spark.store.manifest import ACCEPTED, Manifest
from line_spark.store.outputs import require_place_for_store
from line_spark.store.publishing import Draft
from line_spark.store.version import Version
from line_spark.train import checkpoint


@dataclass(frozen=True)
class _Input:
    crew: Crew
    graph: Graph
    census: Census
    excluded: pa.Table
    address: str | None


def train(spark: SparkSession, settings: Settings, edges: DataFrame | None = None) -> Version:
    """Train `edges`, or else the table that the settings name, into the store."""
    watch, store = Stopwatch(), _store(settings)
    with running(store, settings.work_dir) as run:
        draft = publishing.begin(run, settings)
        if settings.output_table and not settings.no_publish:
            require_view_possible(spark, settings.output_table, run)
        given = _read(spark, run, draft, settings, edges, watch)
        if done := publishing.earlier_attempt(run, draft, fingerprint(given.census, settings)):
            log.info("The version '%s' is already complete.", done.name)
            manifest = done.manifest
        else:
            manifest = _write_version(run, draft, given, settings, watch)
        log_figures(manifest.gate)
        version = publishing.commit(run, settings, manifest)
    if settings.output_table and version.manifest.status == ACCEPTED and not settings.no_publish:
        point_view(spark, settings.output_table, store)
    if store.latest() == version.name:
        log.info("Published %s", version.folder)
    else:
        log.info(
            f"Wrote {version.folder} ({version.manifest.status}, as of "
            f"{version.manifest.as_of[:19]}). LATEST stays at {store.latest() or 'nothing'}."
        )
    return version


def plan(spark: SparkSession, settings: Settings) -> Prepared:
    """Prepare the graph as `train` would, and stop there."""
    watch, settings = Stopwatch(), replace(settings, gate="off", version=None)
    with running(_store(settings), settings.work_dir) as run:
        draft = publishing.begin(run, settings)
        given = _read(spark, run, draft, settings, None, watch)
        return prepare(given.crew, given.graph, given.census, settings, draft.parent, watch)


def _store(settings: Settings) -> Store:
    if not settings.output:
        raise InputError("--output is required.")
    store = Store.at(settings.output)
    require_place_for_store(store.root, settings.work_dir, [settings.edges, settings.exclude_ids])
    return store


def _read(
    spark: SparkSession,
    run: Run,
    draft: Draft,
    settings: Settings,
    edges: DataFrame | None,
    watch: Stopwatch,
) -> _Input:
    with watch("clean"), reading(settings.edges or "the edges"):
        rows = read_edges(spark, settings) if edges is None else with_typed_ids(edges, settings)
        address = absolute_address(settings.edges, rows) if edges is None else None
        earlier = draft.version if draft.version.is_complete else draft.parent
        excluded = exclusions.excluded_from_training(rows, settings, earlier)
    blocked = exclusions.with_forgotten(run.store, excluded)
    indexed = index_rows(run, rows, replace(settings, as_of=draft.as_of), blocked, watch)
    return _Input(*indexed, excluded, address)


def _write_version(
    run: Run, draft: Draft, given: _Input, settings: Settings, watch: Stopwatch
) -> Manifest:
    crew, version = given.crew, draft.version
    job = prepare(crew, given.graph, given.census, settings, draft.parent, watch)
    job = replace(job, plan=checkpoint.resume(run, job.plan))
    log.info(
        f"{job.plan.samples:,} samples an order, on {job.plan.shards} shard(s) of "
        f"{job.plan.threads} thread(s), in {job.plan.rounds} round(s)."
    )
    models = {
        order: train_order(crew, run, job, settings, order, watch) for order in settings.orders
    }
    with watch("finish"):
        halves = {
            order: finish_order(crew.within("graph/finish"), job, settings, models[order])
            for order in models
        }
    with watch("write"):
        publishing.start_writing(run, version)
        regions = write_tables(
            crew,
            version,
            run.name,
            job.without_held_out,
            [*halves.values()],
            draft.parent,
            settings,
            job.census.id_type,
        )
        blocklist.write(version.excluded_file, given.excluded)
        version.space_file.write_json(
            {order: half.space.to_json() for order, half in halves.items()}
        )
    settings = replace(settings, edges=given.address)
    return describe_version(run, draft, job, settings, halves, regions, watch.seconds())
