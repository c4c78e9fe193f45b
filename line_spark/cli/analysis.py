"""The commands that answer questions about trained vectors."""

import argparse
import tempfile
from typing import Any

from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    INPUT,
    OPTIONS,
    add_command,
    add_settings,
    add_store,
    count,
    given_settings,
    share,
)
from line_spark.errors import InputError
from line_spark.settings import Settings
from line_spark.storage import Location
from line_spark.store.version import SIDES
from line_spark.tools.embeddings import Embeddings
from line_spark.tools.extras import require_analysis


def add_commands(commands: Any) -> None:
    functions = (
        similar_command,
        recommend_command,
        export_command,
        report_command,
        evaluate_command,
    )
    similar, recommend, export, report, evaluate = (
        add_command(commands, each) for each in functions
    )
    for command in (similar, recommend, export, report):
        add_store(command)
    similar.add_argument("id", metavar="ID")
    for command in (similar, recommend, evaluate):
        command.add_argument("-k", "--top", type=count, default=10, metavar="K", help="default: 10")
    for command in (similar, export, report, evaluate):
        command.add_argument("--side", choices=SIDES, help="with --bipartite, which kind of vertex")
    for command in (report, evaluate):
        command.add_argument(
            "--labels", metavar="PATH", help="Parquet, .csv or .tsv with id and label"
        )
    recommend.add_argument("--id", nargs="+", help="these vertices")
    recommend.add_argument("--ids", metavar="PATH", help="the vertices in this file; else all")
    recommend.add_argument(
        "--output", metavar="DIR", help="a new Parquet folder; else they are printed"
    )
    add_settings(recommend, INPUT)
    export.add_argument("--output", required=True, metavar="FILE")
    export.add_argument("--binary", action="store_true")
    report.add_argument(
        "--output", default="report.html", metavar="FILE", help="default: report.html"
    )
    evaluate.add_argument("store", nargs="?", metavar="STORE")
    evaluate.add_argument("--version", help="else the published one")
    evaluate.add_argument(
        "--shares", type=share, nargs="+", default=[0.1, 0.5, 0.9], help="labelled shares"
    )
    evaluate.add_argument(
        "--hold-out", type=share, default=0.1, metavar="SHARE", help="of the edges"
    )
    evaluate.add_argument(
        "--time-col", help="hold out the latest rows by this column, not at random"
    )
    trains = [
        name
        for name, option in OPTIONS.items()
        if option.metadata["group"] in ("Graph", "Model", "Cluster")
    ]
    add_settings(evaluate, INPUT + trains)


def _open(arguments: argparse.Namespace) -> Embeddings:
    return Embeddings.open(arguments.store, arguments.version)


def _print_table(rows: list[dict[str, Any]], digits: int) -> None:
    cells = [
        [
            f"{value:.{digits}f}" if isinstance(value, float) else str(value)
            for value in row.values()
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(rows[0], *cells, strict=True)]
    for line in [list(rows[0]), *cells]:
        print("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def similar_command(arguments: argparse.Namespace) -> None:
    """Print the vertices nearest to one, by cosine."""
    for id_, cosine in _open(arguments).similar(arguments.id, arguments.top, arguments.side):
        print(f"{id_}\t{cosine:.4f}")


def recommend_command(arguments: argparse.Namespace) -> None:
    """Find the best new links for some or all vertices, leaving out those in --edges."""
    from line_spark.inputs.columns import reading
    from line_spark.inputs.sources import ids_frame, read_edges, read_ids
    from line_spark.pipeline.infer import settings_like
    from line_spark.tools.recommend import recommend

    version = _open(arguments).version
    if not (arguments.output or arguments.id or arguments.ids):
        raise InputError("Give --output to recommend for all vertices, or --id or --ids for some.")
    given = {key: value for key, value in given_settings(arguments).items() if key in INPUT}
    if "edges" not in given:
        given = {
            name: getattr(version.settings, name) for name in ("edges", "format", "header")
        } | given
    settings = settings_like(version, given | {"weight_col": None, "weight_expr": "1"})
    spark = session_for(settings.edges, arguments.ids)
    ids = None
    if arguments.ids:
        listed = read_ids(spark, arguments.ids, version.manifest["id_type"], settings.bipartite)
        ids = ids_frame(spark, listed)
    if arguments.id:
        ids = spark.createDataFrame([(id_,) for id_ in arguments.id], "id string")
    with reading(
        f"{settings.edges} or write {arguments.output}" if arguments.output else str(settings.edges)
    ):
        found = recommend(version, read_edges(spark, settings), settings, arguments.top, ids)
        if arguments.output:
            found.write.parquet(arguments.output)
        else:
            for row in sorted(found.collect()):
                print(f"{row.id}\t{row.rank}\t{row.recommended}\t{row.score:.4f}")


def export_command(arguments: argparse.Namespace) -> None:
    """Write the vectors in word2vec's text or binary format."""
    from line_spark.tools.export import export

    written = export(
        _open(arguments), Location.of(arguments.output), arguments.binary, arguments.side
    )
    print(f"Wrote {written:,} vectors to {Location.of(arguments.output)}")


def report_command(arguments: argparse.Namespace) -> None:
    """Write one HTML page about a version: a map of its vertices, and how training went."""
    require_analysis()
    from line_spark.tools.labels import read_labels
    from line_spark.tools.report import render

    embeddings = _open(arguments)
    labels = (
        read_labels(embeddings, arguments.labels, arguments.side or "src")
        if arguments.labels
        else {}
    )
    Location.of(arguments.output).write_text(render(embeddings, labels))
    print(f"Wrote {Location.of(arguments.output)}")


def evaluate_command(arguments: argparse.Namespace) -> None:
    """Classify a STORE's vertices by --labels, or train on --edges and predict held-out links."""
    given = given_settings(arguments)
    if not (arguments.labels and arguments.store) and not given.get("edges"):
        raise InputError("Give a STORE and --labels to classify, or --edges to predict links.")
    if arguments.labels and arguments.store:
        require_analysis()
        from line_spark.tools.labels import evaluate_labels, read_labels

        embeddings = _open(arguments)
        labels = read_labels(embeddings, arguments.labels, arguments.side or "src")
        _print_table(evaluate_labels(embeddings, labels, arguments.shares), 2)
    if given.get("edges"):
        from line_spark.inputs.sources import read_edges
        from line_spark.tools.links import evaluate_links

        like = _open(arguments).version.settings.group("Graph", "Model") if arguments.store else {}
        settings = Settings.parse(like | given)
        rows = read_edges(session_for(settings.edges, settings.exclude_ids), settings)
        with tempfile.TemporaryDirectory() as local:
            scratch = Location.of(settings.work_dir or local)
            _print_table(
                evaluate_links(
                    rows, settings, arguments.hold_out, arguments.time_col, arguments.top, scratch
                ),
                4,
            )
