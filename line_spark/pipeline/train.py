"""The training job: from an edge table to a published version."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from line_spark.errors import InputError
from line_spark.exchange.session import crew_for, require_shared
from line_spark.exchange.tasks import Crew
from line_spark.graph.stash import Stash, stash_pairs
from line_spark.inputs.columns import quoted, reading
from line_spark.inputs.sources import read_edges
from line_spark.pipeline import checkpoints, gate
from line_spark.pipeline.fit import finish_order, train_order
from line_spark.pipeline.manifest import describe_version, fingerprint
from line_spark.pipeline.prepare import Prepared, prepare
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.settings import Settings, now
from line_spark.store.catalog import ACCEPTED, REJECTED, UNPUBLISHED, Store
from line_spark.store.runs import Run, running
from line_spark.store.version import EMBEDDINGS, Version
from line_spark.vectors.write import write_tables


def train(spark: SparkSession, settings: Settings, edges: DataFrame | None = None) -> Version:
    """Train `edges`, or else the table that the settings name, into the store."""
    watch, started = Stopwatch(), now()
    with started_run(spark, settings, edges, watch) as (run, crew, stash):
        run.note(fingerprint=fingerprint(stash, settings), named=settings.version)
        version = _already_written(run, settings)
        if version is None:
            version = run.store.version(settings.version or re.sub(r"[-:]", "", started[:23]) + "Z")
            _write_version(run, crew, stash, version, settings, settings.as_of or started, watch)
        if version.manifest["status"] == REJECTED:
            raise gate.rejection(version)
        if version.manifest["status"] == ACCEPTED:
            run.store.advance()
            if settings.output_table:
                point_view(spark, settings.output_table, run.store.open())
        for dead in run.others():
            if not dead.alive and dead.record.get("writing") == version.name:
                dead.discard()
    published = run.store.latest() == version.name
    log.info("%s %s", "Published" if published else "Wrote, without moving LATEST,", version.folder)
    return version


def plan(spark: SparkSession, settings: Settings) -> Prepared:
    """Prepare the graph as `train` would, and stop there."""
    watch = Stopwatch()
    with started_run(spark, settings, None, watch) as (run, crew, stash):
        parent = _parent(run.store, settings, settings.as_of or now())
        return prepare(crew.within("graph"), stash, replace(settings, gate="off"), parent, watch)


@contextmanager
def started_run(
    spark: SparkSession, settings: Settings, edges: DataFrame | None, watch: Stopwatch
) -> Iterator[tuple[Run, Crew, Stash]]:
    """A run on the output folder that has read and cleaned its input."""
    if not settings.output:
        raise InputError("--output is required.")
    with watch("clean"):
        rows = read_edges(spark, settings) if edges is None else edges
    with running(Store.at(settings.output), settings.work_dir) as run:
        crew = crew_for(spark, run.folder)
        with watch("probe"):
            require_shared(crew, [run.folder, run.store.root])
        with watch("clean"):
            stash = stash_pairs(crew.within("graph"), rows, settings)
        yield run, crew, stash


def point_view(spark: SparkSession, name: str, version: Version) -> None:
    """One catalog update, so readers of the view never see it missing or partial."""
    view = ".".join(quoted(part.strip("`")) for part in name.split("."))
    with reading(f"{version.folder} as the view {name}"):
        files = quoted(str(version.folder / EMBEDDINGS))
        spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM parquet.{files}").collect()


def _parent(store: Store, settings: Settings, as_of: str) -> Version | None:
    return None if settings.from_scratch else store.newest_accepted(until=as_of)


def _already_written(run: Run, settings: Settings) -> Version | None:
    """The version of an earlier try at this job, even one that died just before publishing it."""
    names = (
        [settings.version]
        if settings.version
        else [
            dead.record["writing"]
            for dead in run.others()
            if not dead.alive
            and dead.record.get("writing")
            and (dead.record["named"], dead.record["fingerprint"])
            == (None, run.record["fingerprint"])
        ]
    )
    for name in names:
        version = run.store.version(name)
        run.claim(version.name)
        if version.manifest_file.exists():
            if version.manifest.get("fingerprint") != run.record["fingerprint"]:
                raise InputError(
                    f"The version '{version.name}' exists, and came from other input or settings. "
                    "Choose another --version."
                )
            log.info("The version '%s' is already complete.", version.name)
            if version.manifest["status"] == UNPUBLISHED and not settings.no_publish:
                version.amend(status=ACCEPTED)
            return version
    return None


def _write_version(
    run: Run,
    crew: Crew,
    stash: Stash,
    version: Version,
    settings: Settings,
    as_of: str,
    watch: Stopwatch,
) -> None:
    run.claim(version.name)
    ours = any(other.record.get("writing") == version.name for other in run.others())
    if version.folder.exists() and not ours:
        raise InputError(
            f"{version.folder} exists, but is not a version. Choose another --version."
        )
    parent = _parent(run.store, settings, as_of)
    run.note(parent=parent and parent.name)
    job = prepare(crew.within("graph"), stash, settings, parent, watch)
    job = replace(job, plan=checkpoints.resume(run, job.plan))
    log.info(
        f"{job.plan.samples:,} samples an order, on {job.plan.shards} shard(s) of "
        f"{job.plan.threads} thread(s), in {job.plan.rounds} round(s)."
    )
    models = {
        order: train_order(crew, run, job, settings, order, watch) for order in settings.orders
    }
    with watch("finish"):
        halves = {
            order: finish_order(crew.within("graph"), job, settings, models[order])
            for order in models
        }
    with watch("write"):
        run.note(writing=version.name)
        regions = write_tables(
            crew, version, job.given, [*halves.values()], job.changes, settings, stash.id_type
        )
        version.space_file.write_json(
            {order: half.space.to_json() for order, half in halves.items()}
        )
    failures = gate.check_vectors({order: half.survey for order, half in halves.items()}, settings)
    version.manifest_file.write_json(
        {
            "version": version.name,
            "status": REJECTED if failures else UNPUBLISHED if settings.no_publish else ACCEPTED,
            "as_of": as_of,
            "gate": {"failures": failures},
            "seconds": watch.seconds(),
            **describe_version(job, settings, halves),
            "regions": regions,
        }
    )
