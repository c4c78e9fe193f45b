"""The settings of a training run. Flags, TOML keys, ML params and their docs all come from here."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, timezone
from typing import Any

from line_spark.errors import InputError
from line_spark.models import ORDERS, ModelKind, link_model

Parser = Callable[[Any], Any]
MOST_AHEAD = timedelta(days=2)  # of --as-of: enough for tomorrow's date in any time zone
_COUNT_UNITS = {"K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
_TIME_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=36_500)
_BYTE_UNITS = {"K": 2.0**10, "M": 2.0**20, "G": 2.0**30, "T": 2.0**40}


def whole(least: int, most: int = 2**62, units: Mapping[str, float] = _COUNT_UNITS) -> Parser:
    def parse(value: Any) -> int:
        text = str(value).strip().upper()
        if units is _BYTE_UNITS:
            text = text.removesuffix("B").removesuffix("I")
        try:
            number = int(text) if text.isdigit() else _with_unit(text, units)
        except (ValueError, OverflowError):
            number = least - 1
        if not least <= number <= most:
            limit = f"from {least:,} to {most:,}" if most < 2**62 else f"of at least {least:,}"
            raise ValueError(f"a whole number {limit}")
        return number

    return parse


def _with_unit(text: str, units: Mapping[str, float]) -> int:
    if text[-1:] in units:
        return round(float(text[:-1]) * units[text[-1]])
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def real(least: float, most: float) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            raise ValueError(f"a number from {least:g} to {most:g}")
        return number

    return parse


def one_of(*choices: str, otherwise: Parser | None = None) -> Parser:
    def parse(value: Any) -> Any:
        if str(value) in choices:
            return str(value)
        if not otherwise:
            raise ValueError(" or ".join(choices))
        try:
            return otherwise(value)
        except ValueError as error:
            raise ValueError(f"{', '.join(choices)} or {error}") from None

    return parse


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: Any) -> str:
    if not str(value):
        raise ValueError("some text")
    return str(value)


def instant(value: Any) -> str:
    """A time in UTC, in a form that sorts as text."""
    try:
        moment = datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    except ValueError:
        raise ValueError("a time such as 2027-01-31 or 2027-01-31T02:00:00+01:00") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec="microseconds")


def duration_of(text: str) -> timedelta:
    """There is no unit "m", which could be minutes or months."""
    found = re.fullmatch(rf"(\d{{1,7}}(?:\.\d+)?) ?({'|'.join(_TIME_UNITS)})", text.strip().lower())
    length = timedelta(**{_TIME_UNITS[found[2]]: float(found[1])}) if found else timedelta()
    if not _SHORTEST <= length <= _LONGEST:
        raise ValueError("a length of time such as 90min, 12h, 30d or 2w, of up to 100 years")
    return length


def duration(value: Any) -> str:
    duration_of(str(value))
    return str(value)


def now() -> str:
    return instant(datetime.now(timezone.utc))


def _option(group: str) -> Callable[[Any, Parser, str], Any]:
    def declare(default: Any, parse: Parser, meaning: str) -> Any:
        return field(default=default, metadata={"group": group, "parse": parse, "help": meaning})

    return declare


_input, _graph, _model, _cluster, _store, _gate = map(
    _option, ["Input", "Graph", "Model", "Cluster", "Store", "Quality gate"]
)


class ModelTraits:
    """What follows from a model's settings, whether a run's or a stored version's."""

    order: str
    directed: bool
    bipartite: bool
    link_vectors: bool
    smooth: str
    weight_decay: float | None

    @property
    def orders(self) -> tuple[int, ...]:
        return (1, 2) if self.order == "both" else (int(self.order),)

    @property
    def models(self) -> list[ModelKind]:
        links = [link_model(self.bipartite)] if self.links else []
        return [*(ORDERS[order] for order in self.orders), *links]

    @property
    def one_way(self) -> bool:
        """Two sides already say which end is which, and each side learns from the other."""
        return self.directed and not self.bipartite

    @property
    def links(self) -> bool:
        return self.link_vectors or self.bipartite

    @property
    def uses_raw_rows(self) -> bool:
        """Whether something is published as it was trained, with no smoothing to mend it."""
        return self.links or self.smooth == "off"

    @property
    def decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return 0.02 if self.smooth != "off" else 0.0


@dataclass(frozen=True)
class Settings(ModelTraits):
    edges: str | None = _input(
        None, text, "Parquet file, folder or glob; a delimited text file; or table:db.name"
    )
    format: str | None = _input(
        None, text, "text or csv, or a Spark format such as delta; else found from the files"
    )
    header: str = _input(
        "auto",
        one_of("auto", "yes", "no"),
        "auto, yes or no: whether a text file starts with column names",
    )
    delimiter: str = _input(
        "auto",
        one_of("auto", "tab", "semicolon", "comma", "space", "pipe"),
        "auto, tab, semicolon, comma, space or pipe: what splits the fields of a text file",
    )
    null_value: str | None = _input(
        None, text, "what stands for a null, such as NULL; list several with commas"
    )
    id_type: str = _input(
        "auto",
        one_of("auto", "integer", "string"),
        "auto, integer (108.0 is 108) or string (each id as it is written)",
    )
    src_col: str = _input("src", text, "the column of sources")
    dst_col: str = _input("dst", text, "the column of targets")
    weight_col: str | None = _input(
        None, text, "the column of weights; else one named weight, if there is one"
    )
    weight_expr: str | None = _input(
        None, text, "SQL for a row's weight; 1 ignores a weight column"
    )
    where: str | None = _input(None, text, "SQL condition for the rows to read")
    time_col: str | None = _input(
        None,
        text,
        "a column of timestamps, dates, ISO text or epoch numbers: only rows before --as-of are read",
    )
    time_unit: str = _input(
        "auto",
        one_of("auto", "s", "ms", "us", "ns", "yyyymmdd"),
        "auto, s, ms, us, ns or yyyymmdd: what a number in --time-col counts",
    )
    window: str | None = _input(
        None, duration, "read only the rows of this long before --as-of, such as 30d"
    )
    half_life: str | None = _input(
        None, duration, "halve a row's weight for each such time before --as-of, such as 7d"
    )
    exclude_ids: str | None = _input(None, text, "Parquet, table or text file of ids to leave out")
    max_null_share: float = _input(
        0.01, real(0, 1), "stop if more of the rows than this have a null"
    )
    min_degree: int = _input(
        1, whole(1), "drop vertices with fewer distinct neighbours, in one pass"
    )
    weight_transform: str = _input(
        "none",
        one_of("none", "log1p", "binary"),
        "none, log1p or binary, applied after repeated pairs are summed",
    )

    directed: bool = _graph(False, switch, "rows are arcs; without it each row joins both ways")
    bipartite: bool = _graph(
        False, switch, "sources and targets are different kinds, so user 7 is not item 7"
    )
    densify: str | int = _graph(
        "auto",
        one_of("auto", "off", otherwise=whole(1, 1000)),
        "auto, off or N: second-order neighbours for vertices with fewer than N",
    )

    order: str = _model(
        "both", one_of("1", "2", "both"), "1, 2 or both: the two unit-length halves, concatenated"
    )
    dim: int = _model(128, whole(1, 1024), "dimensions for each order")
    negatives: int = _model(5, whole(1, 100), "negatives for each sample of an order")
    learning_rate: float = _model(
        0.025, real(1e-9, 1e9), "the orders' starting rate, which decays linearly"
    )
    weight_decay: float | None = _model(
        None,
        real(0, 1),
        "shrinks the two rows of each sample; else 0.02, or 0 with --smooth off",
    )
    samples: int | None = _model(
        None,
        whole(1),
        "edge samples for each order, such as 300M or 2B; else from the graph's size. Link vectors get a quarter",
    )
    sampling_floor: float = _model(
        0.25,
        real(0, 1),
        "a light vertex gets at least this share of its unweighted samples, or of the mean vertex's if that is less",
    )
    prestige: str = _model(
        "degree",
        one_of("degree", "pagerank"),
        "degree or pagerank: how second order weighs a source",
    )
    skip_neighbour_negatives: bool = _model(
        False, switch, "never use a source's true neighbour as its negative"
    )
    smooth: str = _model(
        "auto", one_of("auto", "off"), "auto or off: neighbourhood smoothing after training"
    )
    link_vectors: bool = _model(
        False, switch, "also publish query and target; always on with --bipartite"
    )
    seed: int = _model(1, whole(0), "the random seed")

    shards: int | None = _cluster(
        None, whole(1, 4096), "edge shards; else from the graph and the cluster"
    )
    rounds: int | None = _cluster(
        None, whole(1, 100_000), "merges of the shards, and checkpoints; else from the shards"
    )
    threads: int | None = _cluster(
        None, whole(1, 128), "kernel threads in a task; else from the cores or spark.task.cpus"
    )
    task_memory: int | None = _cluster(
        None,
        whole(2**20, units=_BYTE_UNITS),
        "memory for one Python task, such as 2G; else from Spark's settings",
    )
    work_dir: str | None = _cluster(
        None, text, "where shards and rounds are kept, seen by the executors; else in the store"
    )

    output: str | None = _store(None, text, "the store: a folder of versions")
    version: str | None = _store(None, text, "the name of this run in the store; else the UTC time")
    as_of: str | None = _store(
        None, instant, "the time that orders this version among the others; else now"
    )
    from_scratch: bool = _store(False, switch, "do not continue from a parent: start a new space")
    no_publish: bool = _store(False, switch, "write the version, but leave LATEST alone")
    output_table: str | None = _store(
        None, text, "a view or table that follows the published embeddings; or a Delta table's path"
    )
    output_format: str = _store(
        "auto",
        one_of("auto", "view", "delta", "iceberg"),
        "auto, view, delta or iceberg: what --output-table is; auto makes a view if there is none",
    )
    status_file: str | None = _store(None, text, "write the outcome here, as JSON")

    gate: str = _gate("on", one_of("on", "off"), "on or off")
    max_change: float | None = _gate(
        None,
        real(1, 1e18),
        "the factor by which vertices, edges or total weight may differ from the parent's; "
        "else 1.5, or more while a small graph only grows",
    )
    max_lag: str | None = _gate(
        None,
        duration,
        "how long before --as-of the newest row may be; else about a day more than is usual",
    )
    max_turnover: float = _gate(
        0.5, real(0, 1), "the share of the parent's vertices or edges that may be replaced"
    )
    max_noise: float = _gate(
        0.15, real(0, 1), "the share of the edges that may be new and look random"
    )
    max_drift: float = _gate(
        0.25, real(0, 2), "how far the median vertex may move from the parent, as 1 - cosine"
    )
    min_auc: float = _gate(
        0.55, real(0, 1), "how often a trained edge must score above a non-edge of like degree"
    )
    min_held_out_auc: float = _gate(
        0.0, real(0, 1), "the same for held-out edges, which are also held to the parent's figure"
    )
    min_spread: float = _gate(
        0.001, real(0, 1), "the variance of the unit vectors below which they have collapsed"
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        """Checked settings. Keys may have hyphens or underscores."""
        known = {option.name: option for option in fields(cls)}
        parsed = {}
        for key, value in values.items():
            name = key.replace("-", "_")
            if name not in known:
                nearest = difflib.get_close_matches(name, known, 1, 0)[0]
                raise InputError(f"Unknown setting '{key}'. Did you mean '{nearest}'?")
            try:
                parsed[name] = None if value is None else known[name].metadata["parse"](value)
            except ValueError as error:
                raise InputError(f"{flag(name)} must be {error}, not {value!r}.") from None
        if parsed.get("weight_col") and parsed.get("weight_expr"):
            raise InputError("Give --weight-col or --weight-expr, not both.")
        for name in ("window", "half_life", "max_lag"):
            if parsed.get(name) and not parsed.get("time_col"):
                raise InputError(f"{flag(name)} needs --time-col, the column of each row's time.")
        return cls(**{name: value for name, value in parsed.items() if value is not None})

    def group(self, *groups: str) -> dict[str, Any]:
        chosen = [option.name for option in fields(self) if option.metadata["group"] in groups]
        return {name: getattr(self, name) for name in chosen}

    @property
    def null_values(self) -> list[str]:
        return self.null_value.split(",") if self.null_value else []


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
