"""The commands that answer questions about trained vectors."""

import argparse
from typing import Any

import pyarrow as pa

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    INPUT,
    Once,
    add_command,
    add_overwrite,
    add_settings,
    add_store,
    count,
    given_settings,
)
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.store.outputs import require_apart, require_file_writable, require_folder_writable
from line_spark.store.tables import SIDES


def add_commands(commands: Any) -> None:
    functions = (
        similar_command,
        recommend_command,
        export_command,
        report_command,
    )
    similar, recommend, export, report = (add_command(commands, each) for each in functions)
    for command in (similar, recommend, export, report):
        add_store(command)
    for command in (recommend, export, report):
        add_overwrite(command)
    similar.add_argument("id", metavar="ID")
    for command in (similar, recommend):
        command.add_argument("-k", "--top", type=count, default=10, metavar="K", help="default: 10")
    for command in (similar, export, report):
        command.add_argument("--side", choices=SIDES, help="with --bipartite, which kind of vertex")
    report.add_argument(
        "--labels", action=Once, metavar="PATH", help="Parquet or text with id and label"
    )
    recommend.add_argument("--id", nargs="+", action="extend", help="these vertices")
    recommend.add_argument(
        "--ids", action=Once, metavar="PATH", help="the vertices in this file; else all"
    )
    recommend.add_argument(
        "--output", metavar="DIR", help="a new Parquet folder; else they are printed"
    )
    add_settings(recommend, INPUT)
    export.add_argument("--output", required=True, metavar="FILE")
    export.add_argument("--binary", action="store_true")
    report.add_argument(
        "--output", default="report.html", metavar="FILE", help="default: report.html"
    )


def _open(arguments: argparse.Namespace) -> Embeddings:
    return Embeddings.open(arguments.store, arguments.version)


def similar_command(arguments: argparse.Namespace) -> None:
    """Print the vertices nearest to one, by cosine."""
    for id_, cosine in _open(arguments).similar(arguments.id, arguments.top, arguments.side):
        print(f"{id_}\t{cosine:.4f}")


def recommend_command(arguments: argparse.Namespace) -> None:
    """Find the best new links for some or all vertices, leaving out those in --edges."""
    from line_spark.analysis.recommend import recommend
    from line_spark.inputs.columns import reading
    from line_spark.inputs.like_version import for_existing_links
    from line_spark.inputs.sources import read_edges, read_ids, spark_frame

    version = _open(arguments).version
    if not (arguments.output or arguments.id or arguments.ids):
        raise InputError("Give --output to recommend for all vertices, or --id or --ids for some.")
    given = {key: value for key, value in given_settings(arguments).items() if key in INPUT}
    settings = for_existing_links(version, given)
    if arguments.output:
        output, inputs = Location.of(arguments.output), [settings.edges, arguments.ids]
        if arguments.overwrite:
            require_folder_writable(output, lambda _: False, inputs, overwrite=True)
        else:  # Spark refuses a folder that exists, and may see one that pyarrow cannot
            require_apart(output, inputs)
    spark = session_for(f"recommend {arguments.store}", settings.edges, arguments.ids)
    ids = None
    if arguments.ids:
        listed = read_ids(spark, arguments.ids, version.manifest.id_type, settings.bipartite)
        ids = spark_frame(spark, pa.table({"id": listed["id"].cast(pa.string())}), "id string")
    if arguments.id:
        ids = spark.createDataFrame([(id_,) for id_ in arguments.id], "id string")
    with reading(
        f"{settings.edges} or write {arguments.output}" if arguments.output else str(settings.edges)
    ):
        found = recommend(version, read_edges(spark, settings), settings, arguments.top, ids)
        if arguments.output:
            found.write.parquet(arguments.output, "overwrite" if arguments.overwrite else "error")
        else:
            for row in sorted(found.collect()):
                print(f"{row.id}\t{row.rank}\t{row.recommended}\t{row.score:.4f}")


def export_command(arguments: argparse.Namespace) -> None:
    """Write the vectors in word2vec's text or binary format."""
    from line_spark.analysis.export import export, is_export

    embeddings, output = _open(arguments), Location.of(arguments.output)
    require_file_writable(output, is_export, _inputs_of(embeddings), arguments.overwrite)
    written = export(embeddings, output, arguments.binary, arguments.side)
    print(f"Wrote {written:,} vectors to {output}")


def _inputs_of(embeddings: Embeddings) -> list[str | None]:
    return [embeddings.version.settings.edges, embeddings.version.settings.exclude_ids]


def report_command(arguments: argparse.Namespace) -> None:
    """Write one HTML page about a version: a map of its vertices, and how training went."""
    require_analysis()
    from line_spark.analysis.labels import read_labels
    from line_spark.analysis.report import is_report, render

    embeddings, output = _open(arguments), Location.of(arguments.output)
    inputs = [arguments.labels, *_inputs_of(embeddings)]
    require_file_writable(output, is_report, inputs, arguments.overwrite)
    labels = (
        read_labels(embeddings, arguments.labels, arguments.side or "src")
        if arguments.labels
        else {}
    )
    output.write_text(render(embeddings, labels))
    print(f"Wrote {output}")
