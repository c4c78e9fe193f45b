"""The links that `recommend` leaves out: read by Arrow where it can, and else by Spark."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.like_version import for_existing_links, for_inferred_links
from line_spark.inputs.plain import PlainEdges
from line_spark.search.sources import Sources, wide_type

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def link_tables(sources: Sources, given: Mapping[str, Any]) -> list[Settings]:
    """The table that is given, or else those that the vectors came from."""
    tables = [for_existing_links(sources.version, given)]
    from_features_alone = sources.inferred_settings == {}
    if sources.inferred and not (given.get("edges") or from_features_alone):
        tables.append(for_inferred_links(sources.version, sources.inferred_settings or {}, given))
    return tables


def plain_links(
    sources: Sources, tables: list[Settings]
) -> Callable[[pa.Array | None], pa.Table] | None:
    """None if a table needs Spark."""
    id_type = sources.version.manifest.id_type
    plain = [edges for settings in tables if (edges := PlainEdges.of(settings, id_type))]
    if len(plain) < len(tables):
        return None
    return lambda askers: pa.concat_tables([edges.arcs(askers) for edges in plain])


def given_links(sources: Sources, pairs: Any) -> pa.Table:
    """From a table of Arrow's or pandas', or a mapping, with the version's two id columns."""
    settings, table = sources.version.settings, pa.table(pairs)
    ends = [settings.src_col, settings.dst_col]
    if not set(ends) <= set(table.column_names):
        raise InputError(f"The links need the columns '{ends[0]}' and '{ends[1]}'.")
    try:
        first, second = (table[end].cast(wide_type(sources.id_type)) for end in ends)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The links' ids are not of the version's type: {error}") from None
    one_way = settings.directed or settings.bipartite
    ways = [[first, second]] if one_way else [[first, second], [second, first]]
    return pa.concat_tables([pa.table(way, ["src", "dst"]) for way in ways]).drop_null()


def spark_links(
    spark: "SparkSession", tables: list[Settings], condition: str | None
) -> "DataFrame":
    """Of the rows that meet the condition."""
    from line_spark.inputs.columns import resolved
    from line_spark.inputs.sources import read_edges
    from line_spark.preprocess.validate import clean_arcs

    arcs = []
    for settings in tables:
        rows = read_edges(spark, settings)
        arcs.append(clean_arcs(rows.where(condition) if condition else rows, settings))
    return resolved(reduce(lambda one, other: one.union(other), arcs))
