"""Opening the tables of a graph's relations, and finding its schema."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, reading, require
from line_spark.inputs.id_kinds import IdTypes, end_types
from line_spark.inputs.sources import absolute_address, edge_table
from line_spark.inputs.times import selected
from line_spark.relation_options import RelationOptions, naming
from line_spark.schema import EDGES, MOST_RELATIONS, MOST_TYPES, SIDES, Relation, Schema
from line_spark.store.manifest import Snapshot

_LABEL_TYPES = ("string", "varchar", "char", "tinyint", "smallint", "int", "bigint", "boolean")


@dataclass(frozen=True)
class RelationTable:
    """The rows of one relation or, with --relation-col, of all."""

    name: str  # of its relation, or EDGES
    rows: DataFrame
    settings: Settings
    relations: list[int]  # positions in the schema
    address: str | None = None  # None for a DataFrame
    snapshot: Snapshot | None = None


@dataclass(frozen=True)
class Edges:
    tables: list[RelationTable]
    schema: Schema

    @classmethod
    def plain(cls, rows: DataFrame, settings: Settings) -> "Edges":
        schema = Schema.plain(settings.bipartite, settings.directed)
        return cls([RelationTable(EDGES, rows, settings, [0])], schema)

    def table_of(self, relation: int) -> RelationTable:
        return next(table for table in self.tables if relation in table.relations)

    @cached_property
    def id_types(self) -> IdTypes:
        ends = []
        for table in map(self.table_of, range(len(self.schema.relations))):
            with naming(table.name):
                ends.append(end_types(table.rows, table.settings))
        return IdTypes.of(self.schema, ends)

    def located(self, settings: Settings) -> Settings:
        """With each table's address as a later command in another folder needs it."""
        if settings.relation_col or not settings.relations:
            return replace(settings, edges=self.tables[0].address)
        relations = [
            replace(each, options=each.options | {"edges": table.address})
            for each, table in zip(settings.relations, self.tables, strict=True)
        ]
        return replace(settings, relations=relations)

    def relation_of_rows(self, table: RelationTable) -> Column:
        """Each row's position in the schema."""
        if not table.settings.relation_col:
            return F.lit(table.relations[0])
        names = F.array(*map(F.lit, self.schema.names))
        position = F.array_position(names, _labels(table.rows, table.settings))
        changed = F.raise_error("The table gained a relation while it was being read.")
        return F.when(position > 0, position - 1).otherwise(changed)


def open_edges(
    spark: SparkSession,
    settings: Settings,
    given: DataFrame | None,
    earlier: Schema | None = None,
    snapshots: Mapping[str, Snapshot] | None = None,
    may_be_absent: bool = False,
) -> Edges:
    """A table with no `edges` of its own is the DataFrame. Types keep their `earlier` numbers.

    `may_be_absent` leaves out the values of --relation-col that are described but have no rows.
    """
    tables, options = [], list(settings.relations)
    has_own_tables = bool(options) and not settings.relation_col
    for number, each in enumerate(options if has_own_tables else [RelationOptions(EDGES)]):
        frame = None if each.options.get("edges") else given
        with naming(each.name):
            own = settings.for_table(each)
            with reading(own.edges or "the edges"):
                table = edge_table(spark, own, frame, (snapshots or {}).get(each.name))
                address = absolute_address(own.edges, table.rows) if frame is None else None
                if not has_own_tables:
                    options = (
                        _found_in(table.rows, own, settings, may_be_absent)
                        if own.relation_col
                        else [each]
                    )
        relations = [number] if has_own_tables else list(range(len(options)))
        tables.append(RelationTable(each.name, table.rows, own, relations, address, table.snapshot))
    return Edges(tables, _schema_of(options, settings, earlier))


def _labels(rows: DataFrame, settings: Settings) -> Column:
    name = require(rows, str(settings.relation_col), "--relation-col")
    if not (kind := dict(rows.dtypes)[name]).startswith(_LABEL_TYPES):
        raise InputError(f"A relation's name must be text or an integer, but '{name}' is {kind}.")
    return column(name).cast("string")


def _found_in(
    rows: DataFrame, own: Settings, settings: Settings, may_be_absent: bool
) -> list[RelationOptions]:
    """One for each value of --relation-col, and for each that the settings describe."""
    values = selected(rows, own).select(_labels(rows, own)).distinct().limit(MOST_RELATIONS + 1)
    names, described = {row[0] for row in values.collect()}, settings.relations
    if names & {None, ""}:
        raise InputError(
            f"Some rows have nothing in '{own.relation_col}', and so no relation. "
            "Mend them, or leave them out with --where."
        )
    if len(names) > MOST_RELATIONS:
        raise InputError(
            f"'{own.relation_col}' has more than {MOST_RELATIONS} values, the limit for relations."
        )
    others = sorted(names - {each.name for each in described})
    if others and any(each.src_type for each in described):
        raise InputError(
            f"The relation '{others[0]}' of '{own.relation_col}' has no src_type and dst_type. "
            "Give it an entry in [[relations]], or leave it out with --where."
        )
    present = [each for each in described if each.name in names or not may_be_absent]
    return [*present, *map(RelationOptions, others)] or [RelationOptions(EDGES)]


def _schema_of(
    options: list[RelationOptions], settings: Settings, earlier: Schema | None
) -> Schema:
    named = [name for each in options for name in (each.src_type, each.dst_type) if name]
    kept = earlier.types if earlier and earlier.type_column == "type" else SIDES
    types = [*dict.fromkeys([*kept, *named])] if named else [*SIDES[: 1 + settings.bipartite]]
    if len(types) > len(SIDES) + MOST_TYPES:
        raise InputError(f"A graph may have up to {MOST_TYPES} types of vertex.")

    def relation(each: RelationOptions) -> Relation:
        ends = each.src_type or types[0], each.dst_type or types[-1]
        directed = settings.directed if each.directed is None else each.directed
        return Relation(each.name, types.index(ends[0]), types.index(ends[1]), directed)

    return Schema(types, [*map(relation, options)])
