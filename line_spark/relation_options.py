"""The entries of [[relations]] in a run's settings."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from line_spark.errors import InputError
from line_spark.parsers import Parser, parse_all, real, switch, text
from line_spark.schema import EDGES, MOST_RELATIONS, SIDES


@dataclass(frozen=True)
class RelationOptions:
    """An entry of [[relations]]."""

    name: str
    src_type: str | None = None
    dst_type: str | None = None
    directed: bool | None = None  # None for that of the run
    share: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # input options; None unsets the run's


_RELATION_KEYS: dict[str, Parser] = {
    "name": text,
    "src_type": text,
    "dst_type": text,
    "directed": switch,
    "share": real(1e-6, 1e6),
}
_WHOLE_GRAPH = ("relations", "relation_col", "exclude_ids", "max_null_share", "min_degree")


@contextlib.contextmanager
def naming(relation: str, advice: str = "") -> Iterator[None]:
    """Say which relation a fault in the input is in, unless it is a plain graph's."""
    try:
        yield
    except InputError as error:
        if relation == EDGES:
            raise
        raise InputError(f"In the relation '{relation}': {error} {advice}".rstrip()) from None


def parse_relations(entries: Any, inputs: Mapping[str, Parser]) -> list[RelationOptions]:
    """`inputs` are the parsers of a run's input options."""
    is_list = isinstance(entries, list | tuple) and len(entries) <= MOST_RELATIONS
    if not (is_list and all(isinstance(each, Mapping) and each.get("name") for each in entries)):
        raise ValueError(f"a list of up to {MOST_RELATIONS} tables, each with a name")
    relations = [_relation(each, inputs) for each in entries]
    for name, count in Counter(each.name for each in relations).items():
        if count > 1:
            raise InputError(f"Two entries of [[relations]] have the name '{name}'.")
    return relations


def _relation(entry: Mapping[str, Any], inputs: Mapping[str, Parser]) -> RelationOptions:
    known = _RELATION_KEYS | {name: inputs[name] for name in inputs.keys() - set(_WHOLE_GRAPH)}
    with naming(entry["name"]):
        parsed = parse_all(
            {key: None if value == "" else value for key, value in entry.items()}, known, str
        )
    own = {name: parsed.pop(name) for name in _RELATION_KEYS if name in parsed}
    return RelationOptions(**own, options=parsed)


def overridden(options: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A run's options, with a relation's own on top."""
    unset = ["weight_col", "weight_expr"] if own.keys() & {"weight_col", "weight_expr"} else []
    unset += ["window", "half_life"] if "time_col" in own and not own["time_col"] else []
    return {**options, **dict.fromkeys(unset), **own}


def check_relations(
    relations: Sequence[RelationOptions], bipartite: bool, relation_col: str | None
) -> None:
    is_typed = any(each.src_type or each.dst_type for each in relations)
    if is_typed and bipartite:
        raise InputError("Give --bipartite or the relations' src_type and dst_type, not both.")
    for each in relations:
        if is_typed and not (each.src_type and each.dst_type):
            problem = "needs both src_type and dst_type, since the graph has types"
        elif {each.src_type, each.dst_type} & set(SIDES):
            problem = "cannot call a type 'src' or 'dst', which are the sides of --bipartite"
        elif relation_col and each.options:
            problem = f"is a value of --relation-col, so it takes no {min(each.options)}"
        else:
            continue
        raise InputError(f"The relation '{each.name}' {problem}.")
