"""The Spark types of a graph's ids."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import require
from line_spark.schema import Schema

INTEGERS = ["tinyint", "smallint", "int", "bigint"]


@dataclass(frozen=True)
class IdTypes:
    common: str  # it holds every id
    by_type: dict[str, str]  # empty unless the types have names

    @classmethod
    def of(cls, schema: Schema, ends: list[list[str]]) -> "IdTypes":
        """From the types of each relation's two columns."""
        by_type: dict[str, str] = {}
        for relation, kinds in zip(schema.relations, ends, strict=True):
            for side, kind in zip((relation.source, relation.target), kinds, strict=True):
                before = by_type.setdefault(schema.types[side], kind)
                if (before == "string") != (kind == "string"):
                    whose = f"'{schema.types[side]}'" if schema.type_column else "vertices"
                    raise InputError(
                        f"In the relation '{relation.name}', the ids of {whose} are {kind}, but "
                        f"elsewhere they are {before}.\nCast them to one type, or set id_type."
                    )
                by_type[schema.types[side]] = _widest([before, kind])
        return cls(_widest(by_type.values()), by_type if schema.type_column == "type" else {})


def id_type(rows: DataFrame, settings: Settings) -> str:
    """The type that holds the ids of both columns of one table."""
    return _widest(end_types(rows, settings))


def _widest(kinds: Iterable[str]) -> str:
    return max(kinds, key=[*INTEGERS, "string"].index)


def end_types(rows: DataFrame, settings: Settings) -> list[str]:
    kinds = {}
    for given, flag in [(settings.src_col, "--src-col"), (settings.dst_col, "--dst-col")]:
        name = require(rows, given, flag)
        kind = dict(rows.dtypes)[name]
        if kind.startswith("decimal") and kind.endswith(",0)"):
            kind = "bigint" if int(kind[8:-3]) <= 18 else "string"
        kinds[name] = "string" if kind.startswith(("string", "varchar", "char")) else kind
        if kinds[name] not in [*INTEGERS, "string"]:
            advice = " If they are whole numbers, add --id-type integer."
            raise InputError(
                f"Ids must be integers or text, but the column '{name}' is {kind}."
                + (advice if kind.startswith(("double", "decimal")) else "")
            )
    if len(kinds) == 1:
        raise InputError(f"--src-col and --dst-col are both '{name}'.")
    if [*kinds.values()].count("string") == 1 and not settings.bipartite:
        described = " and ".join(f"'{name}' is {kind}" for name, kind in kinds.items())
        raise InputError(
            f"The column {described}, so they seem to be two kinds of vertex.\n"
            "Add --bipartite if they are; if not, cast them to one type."
        )
    return [*kinds.values()]
