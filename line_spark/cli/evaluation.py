"""The command that scores vectors."""

import argparse
import tempfile
from typing import Any

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    INPUT,
    OPTIONS,
    Once,
    add_command,
    add_settings,
    count,
    given_settings,
    share,
)
from line_spark.cli.printing import print_table
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.store.tables import SIDES


def add_commands(commands: Any) -> None:
    evaluate = add_command(commands, evaluate_command)
    evaluate.add_argument("-k", "--top", type=count, default=10, metavar="K", help="default: 10")
    evaluate.add_argument("--side", choices=SIDES, help="with --bipartite, which kind of vertex")
    evaluate.add_argument(
        "--labels", action=Once, metavar="PATH", help="Parquet or text with id and label"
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
    add_settings(
        evaluate,
        [name for name in INPUT if name not in ("time_col", "time_unit", "window", "half_life")]
        + trains,
    )


def _print_scores(rows: list[dict[str, Any]], digits: int) -> None:
    def text(value: Any) -> str:
        return f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    print_table([{name: text(value) for name, value in row.items()} for row in rows], str.rjust)


def evaluate_command(arguments: argparse.Namespace) -> None:
    """Classify a STORE's vertices by --labels, or train on --edges and predict held-out links."""
    given = given_settings(arguments)
    if not (arguments.labels and arguments.store) and not given.get("edges"):
        raise InputError("Give a STORE and --labels to classify, or --edges to predict links.")
    if given.get("edges") and (arguments.store or arguments.version):
        raise InputError(
            "evaluate --edges trains a new model on part of those edges, so it cannot score a "
            "stored version. Leave out the STORE, or score it with --labels alone."
        )
    if arguments.store:
        require_analysis()
        from line_spark.analysis.labels import evaluate_labels, read_labels

        embeddings = Embeddings.open(arguments.store, arguments.version)
        labels = read_labels(embeddings, arguments.labels, arguments.side or "src")
        _print_scores(evaluate_labels(embeddings, labels, arguments.shares), 2)
    else:
        from line_spark.analysis.links import evaluate_links
        from line_spark.inputs.sources import read_edges

        settings = Settings.parse(given)
        rows = read_edges(session_for("evaluate", settings.edges, settings.exclude_ids), settings)
        with tempfile.TemporaryDirectory() as local:
            scratch = Location.of(settings.work_dir or local)
            _print_scores(
                evaluate_links(rows, settings, arguments.hold_out, arguments.top, scratch),
                4,
            )
