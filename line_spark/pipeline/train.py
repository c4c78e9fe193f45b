"""The training job: from an edge table to a published version."""

import re
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from line_spark.errors import InputError
from line_spark.pipeline import checkpoints, gate
from line_spark.pipeline.fit import finish_order, train_order
from line_spark.pipeline.manifest import describe_version, fingerprint
from line_spark.pipeline.prepare import Prepared, prepare
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.pipeline.start import Started, started_run
from line_spark.pipeline.view import point_view
from line_spark.settings import Settings, now
from line_spark.store.catalog import ACCEPTED, REJECTED, UNPUBLISHED, Store
from line_spark.store.runs import Run
from line_spark.store.version import Version
from line_spark.vectors.write import write_tables


def train(spark: SparkSession, settings: Settings, edges: DataFrame | None = None) -> Version:
    """Train `edges`, or else the table that the settings name, into the store."""
    watch, began = Stopwatch(), now()
    with started_run(spark, settings, edges, watch) as started:
        run = started.run
        run.note(fingerprint=fingerprint(started.census, settings), named=settings.version)
        version = _already_written(run, settings)
        if version is None:
            version = run.store.version(settings.version or re.sub(r"[-:]", "", began[:23]) + "Z")
            _write_version(started, version, settings, settings.as_of or began, watch)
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
    with started_run(spark, settings, None, watch) as started:
        parent = _parent(started.run.store, settings, settings.as_of or now())
        return prepare(started, replace(settings, gate="off"), parent, watch)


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
    started: Started,
    version: Version,
    settings: Settings,
    as_of: str,
    watch: Stopwatch,
) -> None:
    run, crew = started.run, started.crew
    run.claim(version.name)
    ours = any(other.record.get("writing") == version.name for other in run.others())
    if version.folder.exists() and not ours:
        raise InputError(
            f"{version.folder} exists, but is not a version. Choose another --version."
        )
    parent = _parent(run.store, settings, as_of)
    run.note(parent=parent and parent.name)
    job = prepare(started, settings, parent, watch)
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
            order: finish_order(crew.within("graph/finish"), job, settings, models[order])
            for order in models
        }
    with watch("write"):
        run.note(writing=version.name)
        regions = write_tables(
            crew, version, job.given, [*halves.values()], job.changes, settings, job.census.id_type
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
