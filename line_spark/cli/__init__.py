"""The command line. Commands import what they need when they run, so that they start quickly."""

import argparse
import logging
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from line_spark.cli import analysis, jobs, upkeep
from line_spark.cli.options import Parser
from line_spark.errors import LineError, redact
from line_spark.storage import Location

_OUTCOMES = {0: "success", 1: "error", 2: "bad_input", 3: "gate_failed"}


def parser() -> argparse.ArgumentParser:
    root = Parser(prog="line-spark", description="LINE graph embeddings on Apache Spark.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for group in (jobs, analysis, upkeep):
        group.add_commands(commands)
    return root


def main(argv: Sequence[str]) -> int:
    """Run a command, and return its exit code."""
    log = logging.getLogger("line_spark")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # Read apart from the rest, so that even a mistyped flag is reported in the status file.
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--status-file", nargs="?")
    arguments = early.parse_known_args(argv)[0]
    code, message = 0, ""
    details: dict[str, Any] = {}
    try:
        parser().parse_args(argv, arguments)
        details = arguments.command(arguments) or {}
    except LineError as error:
        code, message = error.exit_code, redact(f"error: {error}")
    except OSError as error:
        code, message = 1, redact(f"error: {error}")
    except Exception:
        code, message = 1, redact(traceback.format_exc())
    if code:
        print(message, file=sys.stderr)
    if arguments.status_file:
        outcome = {"exit_code": code, "outcome": _OUTCOMES[code], "message": message[-2000:]}
        Location.of(arguments.status_file).write_json(outcome | details)
    return code


def run() -> None:
    sys.exit(main(sys.argv[1:]))
