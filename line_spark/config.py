"""The settings of a training run. Flags, TOML keys, ML params and their docs all come from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from line_spark.errors import InputError
from line_spark.model_traits import ModelTraits
from line_spark.parsers import (
    BYTE_UNITS,
    Parser,
    duration,
    instant,
    one_of,
    parse_all,
    real,
    switch,
    text,
    whole,
)
from line_spark.relation_options import (
    RelationOptions,
    check_relations,
    overridden,
    parse_relations,
)
from line_spark.schema import EDGES


def _option(group: str) -> Callable[[Any, Parser, str], Any]:
    def declare(default: Any, parse: Parser, meaning: str) -> Any:
        return field(default=default, metadata={"group": group, "parse": parse, "help": meaning})

    return declare


_input, _features, _graph, _model, _cluster, _store, _gate = map(
    _option, ["Input", "Features", "Graph", "Model", "Cluster", "Store", "Quality gate"]
)


def _relations(entries: Any) -> list[RelationOptions]:
    return parse_relations(
        entries, {name: Settings.parser(name) for name in Settings().group("Input")}
    )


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
    relation_col: str | None = _input(
        None, text, "a column that says which kind of edge a row is, such as view, cart or buy"
    )
    relations: Sequence[RelationOptions] = _input(
        (), _relations, "in --config only: several kinds of edge, each a [[relations]] table"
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

    features: str | None = _features(
        None, text, "a table of id, feature and perhaps weight; or of id and an array of numbers"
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
        False, switch, "also publish query and target; always on with --bipartite or relations"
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
        whole(2**20, units=BYTE_UNITS),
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
    def parser(cls, name: str) -> Parser:
        return cls.__dataclass_fields__[name].metadata["parse"]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Settings":
        """Checked settings."""
        parsed = parse_all(values, {each.name: cls.parser(each.name) for each in fields(cls)}, flag)
        settings = cls(**{name: value for name, value in parsed.items() if value is not None})
        for table in settings.tables:
            table._check_table()
        check_relations(settings.relations, settings.bipartite, settings.relation_col)
        return settings

    def _check_table(self) -> None:
        if self.weight_col and self.weight_expr:
            raise InputError("Give --weight-col or --weight-expr, not both.")
        for name in ("window", "half_life", "max_lag"):
            if getattr(self, name) and not self.time_col:
                raise InputError(f"{flag(name)} needs --time-col, the column of each row's time.")

    @property
    def tables(self) -> list["Settings"]:
        """How each of the edge tables is read."""
        own = [] if self.relation_col else self.relations
        return [*map(self.for_table, own or [RelationOptions(EDGES)])]

    def for_table(self, relation: RelationOptions) -> "Settings":
        """For one table, as a graph of its own. With --relation-col, that has all the relations."""
        given, defaults = overridden(self.group("Input"), relation.options), Settings()
        own = {
            name: getattr(defaults, name) if value is None else value
            for name, value in given.items()
        }
        own |= {"relations": (), "max_lag": None if relation.options else self.max_lag}
        return replace(
            self,
            bipartite=relation.src_type != relation.dst_type
            if relation.src_type
            else self.has_types,
            directed=self.directed if relation.directed is None else relation.directed,
            **own,
        )

    @property
    def inputs(self) -> list[str | None]:
        """The addresses that a run reads."""
        return [*(table.edges for table in self.tables), self.exclude_ids, self.features]

    def group(self, *groups: str) -> dict[str, Any]:
        chosen = [option.name for option in fields(self) if option.metadata["group"] in groups]
        return {name: getattr(self, name) for name in chosen}

    @property
    def null_values(self) -> list[str]:
        return self.null_value.split(",") if self.null_value else []


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
