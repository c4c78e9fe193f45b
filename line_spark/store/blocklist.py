"""Vertices that must stay out: those that were forgotten, and those that a version excluded.

They are kept as one-way hashes, so that the store can recognise an id without holding it.
"""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

from line_spark.fs import Location
from line_spark.schema import SIDES, Schema
from line_spark.store.catalog import Store

FORGOTTEN = "_forgotten.arrow"
# A digest is the first hex digits of the SHA-256 of the prefix and the id's text: 60 bits.
PREFIX, HEX_DIGITS = "line-spark:", 15
SCHEMA = pa.schema({"digest": pa.int64(), "side": pa.string()})


def of_ids(ids: pa.Table) -> pa.Table:
    """From `id` and `side`. An id with no side is blocked on both, which stands for every type."""
    digests = [
        int(hashlib.sha256(f"{PREFIX}{id_}".encode()).hexdigest()[:HEX_DIGITS], 16)
        for id_ in ids["id"].to_pylist()
    ]
    listed = pa.table([digests, ids["side"].cast(pa.string())], schema=SCHEMA)
    sides = [listed.filter(~pc.field("side").isin([*SIDES]) & pc.field("side").is_valid())]
    for side in SIDES:
        rows = listed.filter(pc.field("side").is_null() | (pc.field("side") == side))
        sides.append(rows.set_column(1, "side", pa.repeat(side, len(rows))))
    return union(*sides)


def by_side(blocked: pa.Table, schema: Schema) -> pa.Table:
    """Distinct rows of `digest` and `side`, as its number in a graph of this schema."""
    tables = []
    for side in schema.sides:
        covered = may_mean(blocked["side"], schema.type_column, schema.types[side])
        digests = pc.unique(blocked["digest"].filter(covered))
        sides = pa.repeat(pa.scalar(side, pa.int32()), len(digests))
        tables.append(pa.table({"digest": digests, "side": sides}))
    return pa.concat_tables(tables)


def may_mean(listed: pa.ChunkedArray, type_column: str | None, name: str) -> pa.ChunkedArray:
    """Which of a list's sides may stand for one type of a graph.

    A store may have had sides and later named types. Nothing tells which became which, so a side
    then stands for every type, and a type for both sides.
    """
    is_side = pc.is_in(listed, pa.array(SIDES))
    is_foreign = is_side if type_column == "type" else pc.invert(is_side)
    return pc.or_(pc.or_(pc.equal(listed, name), is_foreign), not type_column).fill_null(True)


def of_every_type(blocked: pa.Table) -> pa.ChunkedArray:
    """The digests that were listed with no type."""
    first, second = (blocked["digest"].filter(pc.equal(blocked["side"], side)) for side in SIDES)
    return first.filter(pc.is_in(first, second))


def union(*lists: pa.Table) -> pa.Table:
    return pa.concat_tables(lists).group_by(SCHEMA.names).aggregate([]).select(SCHEMA.names)


def difference(blocked: pa.Table, allowed: pa.Table) -> pa.Table:
    blocked = blocked.filter(pc.invert(pc.is_in(blocked["digest"], of_every_type(allowed))))
    return blocked.join(allowed, SCHEMA.names, join_type="left anti")


def count(blocked: pa.Table) -> int:
    """The number of distinct ids."""
    return pc.count_distinct(blocked["digest"]).as_py()


def read(file: Location) -> pa.Table:
    if not file.exists():
        return SCHEMA.empty_table()
    return pa.ipc.open_file(file.read_range()).read_all()


def write(file: Location, blocked: pa.Table) -> None:
    if len(blocked):
        # Not Parquet, so that a glob for the store's tables does not meet it.
        with file.replacing() as stream, pa.ipc.new_file(stream, SCHEMA) as writer:
            writer.write_table(blocked)
    else:
        file.delete()


def forgotten_file(store: Store) -> Location:
    return store.root / FORGOTTEN
