"""The links that `recommend` leaves out or gives a bonus, as `src`, `dst` and `bonus`.

Arrow reads them where it can, and else Spark does, in `earlier_rows.py`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import InputError
from line_spark.inputs.in_memory import as_arrow
from line_spark.inputs.like_version import LinkTable, for_existing_links, for_inferred_links
from line_spark.inputs.plain import PlainEdges
from line_spark.search.questions import LinkQuestion
from line_spark.search.scan import LEFT_OUT
from line_spark.search.sources import Sources, wide_type

IN_MEMORY = {"edges": "the table of links"}


def link_tables(
    sources: Sources, question: LinkQuestion, given: Mapping[str, Any], every: bool = False
) -> list[LinkTable]:
    """The table that is given, or else those that the vectors came from.

    Relations that cannot change a score are skipped, unless `every` one is wanted.
    """
    wanted = [
        each
        for each in question.relations
        if every or question.relation in (None, each.name) or each.name in question.bonuses
    ]
    tables = for_existing_links(sources.version, given, wanted)
    from_features_alone = sources.inferred_settings == {}
    if sources.inferred and not (given.get("edges") or from_features_alone):
        stored = sources.inferred_settings or {}
        tables += for_inferred_links(sources.version, stored, given, wanted)
    return tables


def plain_links(
    sources: Sources, question: LinkQuestion, tables: list[LinkTable]
) -> Callable[[pa.Array | None], pa.Table] | None:
    """None if a table needs Spark."""
    id_type = sources.version.manifest.id_type
    plain = [(edges, each) for each in tables if (edges := PlainEdges.of(each.settings, id_type))]
    if len(plain) < len(tables):
        return None
    return lambda askers: pa.concat_tables(
        _with_bonuses(edges.arcs(askers), table, sources, question) for edges, table in plain
    )


def given_links(sources: Sources, question: LinkQuestion, pairs: Any) -> pa.Table:
    """From a table in memory, with the columns of training."""
    rows, links = as_arrow(pairs), []
    for table in link_tables(sources, question, IN_MEMORY):
        settings = table.settings
        ends = [settings.src_col, settings.dst_col]
        if not set(ends) <= set(rows.column_names):
            raise InputError(f"The links need the columns '{ends[0]}' and '{ends[1]}'.")
        try:
            first, second = (rows[end].cast(wide_type(sources.id_type)) for end in ends)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"The links' ids are not of the version's type: {error}") from None
        one_way = settings.directed or settings.bipartite
        for way in [[first, second]] if one_way else [[first, second], [second, first]]:
            arcs = pa.table(way, ["src", "dst"])
            if settings.relation_col in rows.column_names:
                labels = rows[settings.relation_col].cast(pa.string()).fill_null("")
                arcs = arcs.append_column("relation", labels)
            links.append(_with_bonuses(arcs.drop_null(), table, sources, question))
    return pa.concat_tables(links)


def _with_bonuses(
    arcs: pa.Table, table: LinkTable, sources: Sources, question: LinkQuestion
) -> pa.Table:
    """Without the arcs that change no score."""

    def bonus_of(name: str) -> float:
        if name in sources.version.schema.names and name not in table.relations:
            return 0
        return LEFT_OUT if question.relation in (None, name) else question.bonuses.get(name, 0)

    if "relation" in arcs.column_names:
        names = pc.unique(arcs["relation"])
        by_name = np.array([*map(bonus_of, names.to_pylist())], np.float32)
        bonuses = by_name[pc.index_in(arcs["relation"], names).to_numpy()]
    else:
        bonuses = np.full(len(arcs), bonus_of(table.default), np.float32)
    return arcs.select(["src", "dst"]).append_column("bonus", [bonuses]).filter(bonuses != 0)
