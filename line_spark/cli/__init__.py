"""The command line. Commands import what they need when they run, so that they start quickly."""

import argparse
import logging
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from line_spark.cli import analysis, backfill, evaluation, jobs, maintenance, serving, tune
from line_spark.cli.options import Parser
from line_spark.cli.status import StatusFile
from line_spark.errors import GateError, LineError, redact
from line_spark.log import log
from line_spark.python_calls import outermost_call
from line_spark.spark.credentials import adopt_submitted_settings


def parser() -> argparse.ArgumentParser:
    root = Parser(prog="line-spark", description="LINE graph embeddings on Apache Spark.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for group in (jobs, backfill, serving, analysis, evaluation, tune, maintenance):
        group.add_commands(commands)
    return root


def main(argv: Sequence[str]) -> int:
    """Run a command, and return its exit code."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # Read apart from the rest, so that even a mistyped flag is reported in the status file.
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--status-file", nargs="?")
    early.add_argument("--edges", nargs="?")
    first, status = early.parse_known_args(argv)[0], StatusFile()
    code, message = 0, ""
    details: dict[str, Any] = {}
    try:
        adopt_submitted_settings()
        status.claim(first.status_file, [first.edges])
        arguments = parser().parse_args(argv, argparse.Namespace(status=status))
        with outermost_call():
            details = arguments.command(arguments) or {}
    except LineError as error:
        code, message = error.exit_code, redact(f"error: {error}")
        details = error.details if isinstance(error, GateError) else {}
    except OSError as error:
        code, message = 1, redact(f"error: {error}")
    except Exception:
        code, message = 1, redact(traceback.format_exc())
    if code:
        print(message, file=sys.stderr)
    status.write(code, message, details)
    return code


def run() -> None:
    sys.exit(main(sys.argv[1:]))
