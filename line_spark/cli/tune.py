"""The command that chooses settings."""

import argparse
import json
import logging
from dataclasses import asdict
from typing import Any

from line_spark.cli.jobs import session_for
from line_spark.cli.options import (
    OPTIONS,
    add_command,
    add_labels,
    add_overwrite,
    add_relation,
    add_settings,
    add_type,
    count,
    given_settings,
    share,
)
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.log import log

_GROUPS = ("Input", "Features", "Graph", "Model", "Cluster")
_SETTINGS = [name for name, option in OPTIONS.items() if option.metadata["group"] in _GROUPS]
_PASSED_ON = (
    *("budget", "max_trials", "min_gain", "keep"),
    *("relation", "hold_out", "k", "max_users"),
    *("labels", "side", "max_labelled"),
)


def add_commands(commands: Any) -> None:
    tune = add_command(commands, tune_command)
    # These two are not train's options of the same names, which a --config may have too.
    tune.add_argument(
        "--output", dest="best", metavar="FILE.toml", help="write the best settings, for --config"
    )
    tune.add_argument("--status-file", dest="outcome", metavar="FILE", help="write the outcome")
    add_overwrite(tune)
    tune.add_argument("--json", action="store_true", help="print the figures as JSON")
    tune.add_argument("--budget", metavar="TIME", help="such as 90s or 2h (default: 10min)")
    tune.add_argument(
        "--max-trials", type=count, metavar="N", help="the most settings to try (default: 20)"
    )
    tune.add_argument(
        "--min-gain",
        type=float,
        metavar="SHARE",
        help="the least gain that counts, as a share of the score (default: 0.01)",
    )
    tune.add_argument(
        "--keep", nargs="+", action="extend", metavar="OPTION", help="leave as given, such as dim"
    )
    links = tune.add_argument_group("Links", "Without --labels, some edges are held out.")
    add_relation(links)
    links.add_argument(
        "--hold-out",
        type=share,
        metavar="SHARE",
        help="of the edges: the latest by --time-col, or at random (default: 0.2)",
    )
    links.add_argument("-k", "--top", dest="k", type=count, help="score NDCG@K (default: 100)")
    links.add_argument(
        "--max-users", type=count, metavar="N", help="score a sample of this many; else as evaluate"
    )
    labels = tune.add_argument_group("Labels")
    add_labels(labels)
    add_type(labels)
    labels.add_argument(
        "--max-labelled",
        type=count,
        metavar="N",
        help="score a sample of this many; else as evaluate",
    )
    add_settings(tune, [*_SETTINGS, "as_of"])


def tune_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Try settings on held-out edges or on --labels, within a --budget, and write the best."""
    given = given_settings(arguments)
    settings = Settings.parse(given)
    inputs = [*settings.inputs, arguments.labels, arguments.config]
    arguments.status.claim(arguments.outcome, inputs)
    if not any(table.edges for table in settings.tables):
        raise InputError("--edges is required.")
    from line_spark.tuning import tune
    from line_spark.tuning.config_file import require_replaceable

    if arguments.best:
        others = [*inputs, arguments.outcome]
        require_replaceable(Location.of(arguments.best), others, arguments.overwrite)
    if arguments.json:  # spark-submit joins the log to stdout
        log.setLevel(logging.ERROR)
    options = {name: value for name in _PASSED_ON if (value := vars(arguments)[name]) is not None}
    result = tune(session_for("tune", *settings.inputs), given, **options)
    print(json.dumps(asdict(result), indent=2, allow_nan=False) if arguments.json else result)
    if arguments.best:
        result.save(arguments.best, arguments.overwrite)
        log.info("Wrote %s", Location.of(arguments.best))
    return asdict(result)
