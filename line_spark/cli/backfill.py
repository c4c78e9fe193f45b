"""The command that trains a series of past versions."""

import argparse
from dataclasses import replace
from datetime import datetime
from typing import Any

from line_spark.cli.jobs import required_settings, session_to_train, training_outcome
from line_spark.cli.options import OPTIONS, add_command, add_settings
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.log import log
from line_spark.parsers import duration, duration_of, instant
from line_spark.store.catalog import Store, newest_at
from line_spark.store.version import Version

MOST_VERSIONS = 5_000
_OWN = ("as_of", "version", "no_publish")  # a backfill decides these itself


def add_commands(commands: Any) -> None:
    command = add_command(commands, backfill_command)
    command.add_argument("--from", dest="first", type=instant, required=True, metavar="TIME")
    command.add_argument("--to", dest="last", type=instant, required=True, metavar="TIME")
    command.add_argument("--every", type=duration, default="1d", help="such as 12h, 1d or 1w")
    add_settings(command, [name for name in OPTIONS if name not in _OWN])


def backfill_command(arguments: argparse.Namespace) -> dict[str, Any]:
    """Train a version as of each time from --from to --to, oldest first; run it again to resume."""
    settings = required_settings(arguments, "edges", "output", "time_col")
    times, store = _times(arguments), Store.at(str(settings.output))
    steps = [
        replace(
            settings,
            as_of=instant(time),
            version=time.strftime("%Y%m%dT%H%M%SZ"),
            from_scratch=settings.from_scratch and time == times[0],
            no_publish=False,
        )
        for time in times
    ]
    accepted = {version.name: version for version in store.accepted()}
    _require_one_space(steps, list(accepted.values()))
    from line_spark.pipeline import train

    spark = session_to_train("backfill", settings)
    for number, step in enumerate(steps[:-1], 1):
        done = accepted.get(str(step.version))
        if not (done and _has_settings(done, step)):
            log.info(f"Backfill {number} of {len(steps)}: {step.version}.")
            train(spark, step)
    log.info(f"Backfill {len(steps)} of {len(steps)}: {steps[-1].version}.")
    return training_outcome(
        train(spark, steps[-1])
    )  # even if it is done: LATEST may not have moved


def _times(arguments: argparse.Namespace) -> list[datetime]:
    first, last = map(datetime.fromisoformat, (arguments.first, arguments.last))
    every = duration_of(arguments.every)
    count = (last - first) // every + 1
    if not 1 <= count <= MOST_VERSIONS:
        raise InputError(
            f"--from, --to and --every give {max(0, count):,} versions. "
            f"A backfill makes from 1 to {MOST_VERSIONS:,}."
        )
    return [first + number * every for number in range(count)]


def _require_one_space(steps: list[Settings], accepted: list[Version]) -> None:
    """Each step continues from the newest version before it, which must not be in another space."""
    first, last, ours = str(steps[0].as_of), str(steps[-1].as_of), {each.version for each in steps}
    within = [each for each in accepted if first <= each.manifest.time <= last]
    spaces = {each.manifest.space_id for each in [newest_at(accepted, first), *within] if each}
    others = [each.name for each in within if each.name not in ours]
    if others and (steps[0].from_scratch or len(spaces) > 1):
        raise InputError(
            f"The version '{others[0]}' lies between --from and --to, and would split the backfill "
            "into two spaces. Choose other times, or another --output."
        )


def _has_settings(version: Version, settings: Settings) -> bool:
    """If not, training it again tells the user so."""
    deciding = settings.group("Graph", "Model") | {
        "window": settings.window,
        "half_life": settings.half_life,
    }
    return deciding.items() <= version.manifest.settings.items()
