"""Flags and TOML files, from the settings schema."""

import argparse
import difflib
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import tomli

from line_spark.config import flag
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.parsers import real, switch, whole
from line_spark.python_calls import OPTIONS
from line_spark.search.job import RECALL

INPUT = [name for name, option in OPTIONS.items() if option.metadata["group"] == "Input"]
_ABOUT = """These are the options of `line-spark train`, `line-spark plan` and `jobs/train_line.py`.
`--config FILE.toml` takes them as keys (`weight_col = "amount"`), and flags override the file.
In Python they are in camel case (`LINE(weightCol="amount")`). `make docs` writes this page."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: --")[2].replace("=", " ").split()
        nearest = unknown and difflib.get_close_matches("--" + unknown[0], map(flag, OPTIONS), 1)
        raise InputError(
            f"{message}. "
            + (f"Did you mean {nearest[0]}?" if nearest else f"See {self.prog} --help.")
        )


class Once(argparse.Action):
    """For a flag that names data: if a second replaced the first, that data would be left out."""

    def __call__(
        self, parser: argparse.ArgumentParser, given: Any, value: Any, flag: str | None = None
    ) -> None:
        if getattr(given, self.dest) not in (None, value):
            raise InputError(
                f"{flag} is given twice. Give it once: a folder, a glob such as 'lake/{{a,b}}' or "
                "a view can cover several tables, and AND can join conditions."
            )
        setattr(given, self.dest, value)


def add_overwrite(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--overwrite", action="store_true", help="replace what is there, if not an input or a store"
    )


def add_inferred(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--inferred",
        action=Once,
        metavar="DIR",
        help="an output of infer, whose vertices take part",
    )


def add_type(command: Any) -> None:
    command.add_argument(
        "--type",
        "--side",
        dest="side",
        metavar="NAME",
        help="a type of vertex; with --bipartite, src or dst",
    )


def add_labels(command: Any) -> None:
    command.add_argument(
        "--labels", action=Once, metavar="PATH", help="Parquet or text with id and label"
    )


def add_relation(command: Any) -> None:
    command.add_argument(
        "--relation",
        metavar="NAME",
        help="the kind of link to predict; else any, if all join the same types",
    )


def add_history(command: Any) -> None:
    command.add_argument(
        "--no-history",
        action="store_true",
        default=None,
        help="with --relation, give no bonus to pairs that are in another relation",
    )


def add_recall(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--recall",
        type=float,
        default=RECALL,
        metavar="X",
        help=f"the share of the true best that an index must find; 1 is exact (default: {RECALL})",
    )


def add_command(
    commands: Any, function: Callable[[argparse.Namespace], Any]
) -> argparse.ArgumentParser:
    """A command with the function's name and docstring."""
    name = function.__name__.removesuffix("_command")
    command = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
    command.set_defaults(command=function)
    return command


def add_store(command: argparse.ArgumentParser) -> None:
    command.add_argument("store", metavar="STORE")
    command.add_argument("--version", help="else the published one")


def count(text: str) -> int:
    return whole(1)(text)


def share(text: str) -> float:
    return real(0.001, 0.999)(text)


def add_settings(command: argparse.ArgumentParser, names: Collection[str] = OPTIONS) -> None:
    command.add_argument("--config", metavar="FILE.toml", help="settings; flags override them")
    groups: dict[str, Any] = {}
    action: Any
    for name in names:
        if name == "relations":  # too much for a flag
            continue
        option = OPTIONS[name]
        title, meaning = option.metadata["group"], option.metadata["help"]
        if title not in groups:
            groups[title] = command.add_argument_group(title)
        if option.metadata["parse"] is switch:
            action = "store_true" if name.startswith("no_") else argparse.BooleanOptionalAction
            groups[title].add_argument(flag(name), action=action, default=None, help=meaning)
        else:
            default = "" if option.default is None else f" (default: {option.default})"
            action = Once if name in ("edges", "exclude_ids", "where", "features") else "store"
            groups[title].add_argument(
                flag(name), action=action, metavar="X", help=meaning + default
            )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The file's settings with the flags on top."""
    values: dict[str, Any] = {}
    if arguments.config:
        try:
            values = tomli.loads(Location.of(arguments.config).read_text())
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {arguments.config}: {error}") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    flags = {
        name: value
        for name, value in vars(arguments).items()
        if name in OPTIONS and value is not None
    }
    if flags.keys() & {"weight_col", "weight_expr"}:
        values |= {"weight_col": None, "weight_expr": None}
    return values | flags


def reference() -> str:
    """docs/options.md."""
    lines, title = ["# Options", "", _ABOUT], None
    for name, option in OPTIONS.items():
        if option.metadata["group"] != title:
            title = option.metadata["group"]
            lines += ["", f"## {title}", "", "| Option | Meaning | Default |", "|---|---|---|"]
        default = (
            ""
            if option.default in (None, ())
            else "off"
            if option.default is False
            else f"`{option.default}`"
        )
        written = "[[relations]]" if name == "relations" else flag(name)
        lines.append(f"| `{written}` | {option.metadata['help']} | {default} |")
    return "\n".join(lines) + "\n"
