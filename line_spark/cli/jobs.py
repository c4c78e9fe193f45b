"""The commands that train: train, plan and infer."""

import argparse
import math
import tempfile
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from line_spark.cli.options import INPUT, add_command, add_overwrite, add_settings, given_settings
from line_spark.config import Settings, flag
from line_spark.errors import InputError, redact
from line_spark.store.catalog import Store
from line_spark.store.version import Version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def add_commands(commands: Any) -> None:
    add_settings(add_command(commands, train_command))
    add_settings(add_command(commands, plan_command))
    infer = add_command(commands, infer_command)
    infer.add_argument("--model", required=True, metavar="STORE")
    infer.add_argument("--model-version", help="else the published one")
    infer.add_argument(
        "--output", required=True, metavar="DIR", help="a new folder for the vectors"
    )
    infer.add_argument("--relation", metavar="NAME", help="the one that all the rows are of")
    add_overwrite(infer)
    add_settings(infer, [*INPUT, "features", "work_dir", "status_file"])


def session_for(name: str, *tables: str | None, catalog: bool = False) -> "SparkSession":
    """`name` is the application's, after "line-spark": the command and its store."""
    from line_spark.spark.session import start_session

    needs_catalog = catalog or any(table and table.startswith("table:") for table in tables)
    return start_session(redact(f"line-spark {name}"), needs_catalog)


def required_settings(arguments: argparse.Namespace, *required: str) -> Settings:
    settings = Settings.parse(given_settings(arguments))
    arguments.status.claim(settings.status_file, settings.inputs)
    for name in required:
        if not any(getattr(table, name) for table in settings.tables):
            raise InputError(f"{flag(name)} is required.")
    return settings


def train_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Train a new version into a store, continuing from its parent if it has one."""
    settings = required_settings(arguments, "edges", "output")
    from line_spark.pipeline import train

    return training_outcome(train(session_to_train("train", settings), settings))


def session_to_train(command: str, settings: Settings) -> "SparkSession":
    tables = settings.inputs
    return session_for(f"{command} {settings.output}", *tables, catalog=bool(settings.output_table))


def training_outcome(version: Version) -> dict[str, Any]:
    """For the status file."""
    return {
        "version": version.name,
        "published": Store.holding(version).latest() == version.name,
        "space_id": version.manifest.space_id,
        "gate": asdict(version.manifest.gate),
    }


def plan_command(arguments: argparse.Namespace) -> None:
    """Print how `train` would run and what it would cost, without training."""
    settings = required_settings(arguments, "edges")
    from line_spark.pipeline import plan
    from line_spark.train.plan import gigabytes

    with tempfile.TemporaryDirectory() as scratch:
        settings = replace(settings, output=settings.output or settings.work_dir or scratch)
        stats, chosen = plan(session_for(f"plan {settings.output}", *settings.inputs), settings)
    cost, duration = chosen.cost, chosen.duration
    overhead = math.ceil(cost.task_bytes * 1.25 / 2**20)
    print(
        f"vertices          {stats.totals.vertices:,}\n"
        f"edges             {stats.totals.edges:,}\n"
        f"samples an order  {chosen.samples:,}\n"
        f"shards            {chosen.shards}\n"
        f"threads           {chosen.threads}\n"
        f"rounds            {chosen.rounds}\n"
        f"memory a task     {gigabytes(cost.task_bytes)}\n"
        f"moved a round     {gigabytes(cost.written_bytes)} written, {gigabytes(cost.read_bytes)} read\n"
        f"work folder       {gigabytes(cost.work_bytes)}\n"
        f"requests          {cost.requests:,}, on an object store\n"
        f"seconds           {duration.training:,.0f} training, {duration.exchange:,.0f} exchanging, "
        f"{duration.sharding:,.0f} sharding, {duration.smoothing:,.0f} smoothing\n"
        f"spark-submit      --conf spark.executor.cores={chosen.threads} "
        f"--conf spark.task.cpus={chosen.threads} --conf spark.executor.memoryOverhead={overhead}m"
    )


def infer_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Fit vectors for vertices that a version has not seen, leaving the version as it is."""
    given = required_settings(arguments)
    if not (given.features or any(table.edges for table in given.tables)):
        raise InputError("--edges or --features is required.")
    version = Store.at(arguments.model).open(arguments.model_version)
    from line_spark.infer.job import infer
    from line_spark.inputs.like_version import for_new_edges

    settings = for_new_edges(version, given_settings(arguments), arguments.relation)
    spark = session_for(f"infer {arguments.model}", *given.inputs)
    return asdict(infer(spark, version, settings, overwrite=arguments.overwrite))
