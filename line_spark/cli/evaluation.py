"""The command that scores vectors."""

import argparse
import json
import logging
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.labels import MOST_LABELLED, SHARES, evaluate_labels
from line_spark.analysis.score_tables import label_table, link_table
from line_spark.analysis.scores import LabelEvaluation, LinkEvaluation
from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    INPUT,
    OPTIONS,
    Once,
    add_command,
    add_history,
    add_labels,
    add_relation,
    add_settings,
    add_type,
    count,
    given_settings,
    share,
)
from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.inputs.like_version import inputs_of
from line_spark.log import log

_TRAINING = [
    name
    for name, option in OPTIONS.items()
    if option.metadata["group"] in ("Graph", "Model", "Cluster")
]
_STORED = ["version", "against", "against_store"]
_WINDOW = ["time_unit", "window", "half_life"]
_CLEANING = ["exclude_ids", "max_null_share"]
_RANKING = ["top", "max_users"]
TEST_OPTIONS = [
    *_RANKING,
    *(name for name in INPUT if name not in _CLEANING),
    "test_where",
    "leave_out",
    "relation",
    "no_history",
]
# Each way to evaluate, and the flags that it heeds.
_HEEDED = {
    "--test": [*_STORED, *TEST_OPTIONS],
    "--labels": [*_STORED, "side", "shares", "max_labelled"],
    "--edges": [*_RANKING, *(n for n in INPUT if n not in _WINDOW), *_TRAINING, "hold_out"],
}


def add_commands(commands: Any) -> None:
    evaluate = add_command(commands, evaluate_command)
    evaluate.add_argument("store", nargs="?", metavar="STORE")
    evaluate.add_argument("--version", help="else the published one")
    evaluate.add_argument("--against", metavar="VERSION", help="a second version to compare with")
    evaluate.add_argument("--against-store", metavar="STORE", help="where that is; else in STORE")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")
    evaluate.add_argument("--status-file", metavar="FILE", help="write the outcome and the figures")
    links = add_test_options(evaluate)
    links.add_argument(
        "--hold-out",
        type=share,
        metavar="SHARE",
        help="without a STORE, of --edges: the latest by --time-col, or at random (default: 0.1)",
    )
    labels = evaluate.add_argument_group("Labels")
    add_labels(labels)
    add_type(labels)
    labels.add_argument(
        "--shares", type=share, nargs="+", help="labelled shares (default: 0.1 0.5 0.9)"
    )
    labels.add_argument(
        "--max-labelled",
        type=count,
        metavar="N",
        help=f"use a sample of this many vertices (default: {MOST_LABELLED:,})",
    )
    add_settings(evaluate, INPUT + _TRAINING)


def add_test_options(command: argparse.ArgumentParser) -> Any:
    """Returns their group. The command needs the INPUT settings too."""
    links = command.add_argument_group(
        "Links", "With --test, --edges and --where choose the earlier rows; else those trained on."
    )
    links.add_argument("--test", action=Once, metavar="PATH", help="later edges, to be predicted")
    links.add_argument("--test-where", action=Once, metavar="SQL", help="which of them")
    links.add_argument(
        "--leave-out",
        action=Once,
        metavar="SQL",
        help="which earlier rows may not be recommended again; else all, or all of --relation",
    )
    add_relation(links)
    add_history(links)
    links.add_argument("-k", "--top", type=count, metavar="K", help="default: 10")
    links.add_argument(
        "--max-users",
        type=count,
        metavar="N",
        help="score a sample of this many; else 2,000 to 100,000, by the version's size",
    )
    return links


def evaluate_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Score a STORE on later --test edges or on --labels, or train on --edges and score a hold-out."""
    arguments.status.claim(
        arguments.status_file, [arguments.test, arguments.labels, arguments.edges]
    )
    if arguments.json:  # spark-submit joins the log to stdout. The warnings are in the JSON too.
        log.setLevel(logging.ERROR)
    ways: dict[str, Callable[[argparse.Namespace], LinkEvaluation | LabelEvaluation]]
    ways = {"--test": _test, "--labels": _labels, "--edges": _hold_out}
    result = ways[_way(arguments)](arguments)
    if arguments.json:
        print(json.dumps(asdict(result), indent=2, allow_nan=False))
    elif isinstance(result, LinkEvaluation):
        print(link_table(result))
    else:
        print(label_table(result))
    return asdict(result)


def _way(arguments: argparse.Namespace) -> str:
    """Which of the three was asked for. A flag that it would ignore is an error."""
    if arguments.test and arguments.labels:
        raise InputError("Give --test or --labels, not both.")
    way = "--test" if arguments.test else "--labels" if arguments.labels else "--edges"
    given = given_settings(arguments)
    has_edges = given.get("edges") or given.get("relations")
    if way == "--edges" and has_edges and (arguments.store or arguments.version):
        raise InputError(
            "evaluate --edges trains a new model on part of those edges, so it cannot score a "
            "stored version. Leave out the STORE, or give later edges as --test."
        )
    if not (has_edges if way == "--edges" else arguments.store):
        raise InputError("Give a STORE with --test or --labels, or --edges to train and score.")
    refuse_unheeded(arguments, set().union(*_HEEDED.values()) - {*_HEEDED[way]}, f"evaluate {way}")
    return way


def refuse_unheeded(arguments: argparse.Namespace, names: Iterable[str], command: str) -> None:
    for name in sorted(names):
        if vars(arguments).get(name) is not None:
            raise InputError(f"{flag(name)} has no effect on {command}. Leave it out.")


def _versions(arguments: argparse.Namespace) -> tuple[Embeddings, Embeddings | None]:
    model = Embeddings.open(arguments.store, arguments.version)
    if not (arguments.against or arguments.against_store):
        return model, None
    return model, Embeddings.open(arguments.against_store or arguments.store, arguments.against)


def _test(arguments: argparse.Namespace) -> LinkEvaluation:
    return score_test(arguments, *_versions(arguments))


def tables_given(arguments: argparse.Namespace) -> list[str | None]:
    """The addresses of the test, and of any earlier rows."""
    given = given_settings(arguments)
    relations = Settings.parser("relations")(given.get("relations") or [])
    return [arguments.test, given.get("edges"), *(each.options.get("edges") for each in relations)]


def score_test(
    arguments: argparse.Namespace, model: Embeddings, against: Embeddings | None
) -> LinkEvaluation:
    from line_spark.analysis.links import evaluate_links

    options = {
        name: value for name, value in given_settings(arguments).items() if name in INPUT and value
    }
    tables = *tables_given(arguments), *inputs_of(model.version)
    return evaluate_links(
        model,
        arguments.test,
        k=arguments.top or 10,
        relation=arguments.relation,
        history=not arguments.no_history,
        against=against,
        test_where=arguments.test_where,
        leave_out=arguments.leave_out,
        max_users=arguments.max_users,
        spark=session_for(f"evaluate {arguments.store}", *tables),
        **options,
    )


def _labels(arguments: argparse.Namespace) -> LabelEvaluation:
    model, against = _versions(arguments)
    return evaluate_labels(
        model,
        arguments.labels,
        shares=arguments.shares or SHARES,
        against=against,
        side=arguments.side,
        max_labelled=arguments.max_labelled or MOST_LABELLED,
    )


def _hold_out(arguments: argparse.Namespace) -> LinkEvaluation:
    from line_spark.analysis.hold_out import evaluate_hold_out, require_one_relation
    from line_spark.inputs.sources import read_edges

    settings = Settings.parse(given_settings(arguments))
    require_one_relation(settings)
    rows = read_edges(session_for("evaluate", settings.edges, settings.exclude_ids), settings)
    return evaluate_hold_out(
        rows, settings, arguments.hold_out or 0.1, arguments.top or 10, arguments.max_users
    )
