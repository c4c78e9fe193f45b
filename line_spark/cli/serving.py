"""The commands that search: recommend and neighbours."""

import argparse
import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from line_spark.analysis.existing_links import link_tables, plain_links
from line_spark.analysis.neighbours import Neighbours
from line_spark.analysis.recommend import Recommend
from line_spark.analysis.serving import SUMMARY_KEY, Job, collect, publish
from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    INPUT,
    Once,
    add_command,
    add_history,
    add_inferred,
    add_overwrite,
    add_recall,
    add_relation,
    add_settings,
    add_store,
    add_type,
    count,
    given_settings,
)
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.like_version import LinkTable, inputs_of
from line_spark.search.job import Goal
from line_spark.search.questions import LinkQuestion, next_links
from line_spark.search.selection import id_list
from line_spark.search.sources import Sources
from line_spark.store.catalog import Store
from line_spark.store.output_folder import OutputFolder
from line_spark.store.version import Version

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_OF_A_JOB = ["work_dir", "status_file"]


def add_commands(commands: Any) -> None:
    recommend, neighbours = (
        add_command(commands, each) for each in (recommend_command, neighbours_command)
    )
    for command in (recommend, neighbours):
        add_store(command)
        command.add_argument("-k", "--top", type=count, default=10, metavar="K", help="default: 10")
        some = command.add_mutually_exclusive_group()
        some.add_argument("--id", nargs="+", action="extend", help="these vertices")
        some.add_argument(
            "--ids", action=Once, metavar="PATH", help="the vertices in this table; else all"
        )
        command.add_argument(
            "--output", metavar="DIR", help="a folder for Parquet files; else rows are printed"
        )
        add_overwrite(command)
        add_inferred(command)
        add_recall(command)
    recommend.add_argument(
        "--candidates",
        action=Once,
        metavar="PATH",
        help="a table of the ids that may be recommended",
    )
    recommend.add_argument(
        "--leave-out",
        action=Once,
        metavar="SQL",
        help="leave out only the links whose rows meet this condition; else all, or all of --relation",
    )
    add_relation(recommend)
    add_history(recommend)
    add_type(neighbours)
    add_settings(recommend, [*INPUT, *_OF_A_JOB])
    add_settings(neighbours, _OF_A_JOB)


def recommend_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Find the best new links for some or all vertices, leaving out those in --edges."""
    version = Store.at(arguments.store).open(arguments.version)
    question = next_links(version, arguments.relation, not arguments.no_history)
    sources = Sources.of(version, arguments.inferred, question.columns)
    given = {key: value for key, value in given_settings(arguments).items() if key in INPUT}
    tables = link_tables(sources, question, given, every=bool(arguments.leave_out))
    paths = [*dict.fromkeys(each.settings.edges for each in tables)]
    request = _Request("recommend", arguments, version, [*paths, arguments.candidates])
    # Under spark-submit, a bare path may be on the cluster's file system.
    is_alone = not {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & os.environ.keys()
    may_be_plain = is_alone and not (request.on_spark or arguments.leave_out)
    plain = plain_links(sources, question, tables) if may_be_plain else None
    ids = request.ids(question.askers.side)
    allowed = request.read_ids(arguments.candidates, question.candidates.side)
    with contextlib.ExitStack() as stack:
        if not plain:
            from line_spark.inputs.columns import reading

            stack.enter_context(reading(" and ".join(map(str, paths))))
        existing = plain or (lambda _: request.links(question, tables))
        job = Recommend(sources, question, request.goal, existing, ids, allowed)
        return request.run(job, _recommendation)


def neighbours_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Find the nearest vertices of some or all vertices, by cosine."""
    version = Store.at(arguments.store).open(arguments.version)
    sources = Sources.of(version, arguments.inferred)
    request = _Request("neighbours", arguments, version, [])
    job = Neighbours(sources, request.goal, request.ids(arguments.side), arguments.side)
    return request.run(job, _neighbour)


def _recommendation(row: dict[str, Any]) -> Iterable[Any]:
    score = "popular" if row["popular"] else f"{row['score']:.4f}"
    return row["id"], row["rank"], row["recommended"], score


def _neighbour(row: dict[str, Any]) -> Iterable[Any]:
    return (row | {"cosine": f"{row['cosine']:.4f}"}).values()


class _Request:
    """What the two commands share. It checks the output at once, and starts Spark on first use."""

    def __init__(
        self, name: str, arguments: argparse.Namespace, version: Version, tables: list[str | None]
    ) -> None:
        if not (arguments.output or arguments.id or arguments.ids):
            raise InputError("Give --output for all vertices, or --id or --ids for some.")
        self._name, self._arguments, self._version = name, arguments, version
        self._tables, self._given = [*tables, arguments.ids], given_settings(arguments)
        self.goal = Goal(arguments.top, arguments.recall)
        self.on_spark = bool(arguments.output and not arguments.id)
        inputs = [*self._tables, arguments.inferred, *inputs_of(version)]
        arguments.status.claim(self._given.get("status_file"), inputs)
        self._output = arguments.output and OutputFolder(Location.of(arguments.output), name)
        if self._output:
            self._output.require_writable(inputs, arguments.overwrite)

    @functools.cached_property
    def spark(self) -> "SparkSession":
        return session_for(f"{self._name} {self._arguments.store}", *self._tables)

    def links(self, question: LinkQuestion, tables: list[LinkTable]) -> "DataFrame":
        from line_spark.analysis.earlier_rows import EarlierRows

        rows = EarlierRows.open(self.spark, self._version.schema, tables)
        return rows.with_bonuses(question, self._arguments.leave_out)

    def ids(self, side: str | None) -> pa.Table | None:
        """`side` is that of the ids that name none."""
        typed, path = self._arguments.id, self._arguments.ids
        return id_list(self._version, typed, side) if typed else self.read_ids(path, side)

    def read_ids(self, path: str | None, side: str | None) -> pa.Table | None:
        if path is None:
            return None
        from line_spark.inputs.sources import read_ids

        manifest, has_types = self._version.manifest, bool(self._version.schema.type_column)
        return read_ids(self.spark, path, manifest.id_type, has_types, manifest.id_types, side)

    def run(self, job: Job, cells: Callable[[dict[str, Any]], Iterable[Any]]) -> dict[str, Any]:
        if self._output:
            spark = self.spark if self.on_spark else None
            return publish(job, self._version, self._output, spark, self._given.get("work_dir"))
        table = collect(job, self._version)
        for batch in table.to_batches(10_000):
            for row in batch.to_pylist():
                print(*cells(row), sep="\t")
        return json.loads(table.schema.metadata[SUMMARY_KEY])
