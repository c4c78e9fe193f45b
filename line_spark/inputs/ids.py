"""How ids are written, and parsing those of a list or of labels. It needs no Spark."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import InputError
from line_spark.schema import SIDES

INTEGER = r"^(0|-?[1-9][0-9]*)$"  # 007 is text
# 108.0, as pandas writes a column with a null. With more digits, the float may have been rounded.
WHOLE_FLOAT = r"^(0|-?[1-9][0-9]{0,14})\.0+$"
NULL_MARKERS = (r"\N", "NULL", "null", "NaN", "nan", "NA", "N/A", "#N/A", "<NA>", "None")
TYPE_COLUMNS = ("side", "type")


def parse_ids(cells: pa.ChunkedArray, id_type: str, source: str) -> pa.ChunkedArray:
    """Text if `id_type` is "string", else int64. An empty cell is null."""
    texts = cells.cast(pa.string())
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if pa.types.is_decimal(cells.type):
        texts = pc.replace_substring_regex(texts, r"\.0+$|E-\d+$", "")  # zero may be 0E-18
    if pa.types.is_floating(cells.type):
        exact = 2.0**53 if cells.type == pa.float64() else 2.0**24
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), exact))
        _require(whole, texts, source, "is not an exact whole number")
        texts = cells.cast(pa.int64()).cast(pa.string())
    if id_type == "string":
        return texts
    digits = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), WHOLE_FLOAT, r"\1")
    problem = "is not a 64-bit integer, as the graph's ids are"
    _require(pc.match_substring_regex(digits, INTEGER), texts, source, problem)
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid as overflow:
        raise InputError(f"An id in {source} {problem}: {overflow}.") from None


def with_sides(
    rows: pa.Table, types: Mapping[str, str], source: str, default: str | None = None
) -> pa.Table:
    """`id` and `side`, from parsed ids and the TYPE_COLUMNS. A row that names none has the default.

    `types` has the kind of id of each named type, if the graph has such.
    """
    ids, cells = rows["id"], (rows[name].cast(pa.string()) for name in TYPE_COLUMNS)
    sides, named = (pc.if_else(pc.equal(each, ""), None, each) for each in cells)
    # Where types have no names, a column `type` is likely to mean something else.
    if sides.null_count == len(sides) and (types or _values(named) <= {*SIDES}):
        sides = named
    if wrong := sorted(_values(sides) - {*(types or SIDES)}):
        known = ", ".join(map(repr, types or SIDES))
        raise InputError(
            f"A {'type' if types else 'side'} is {known} or empty, "
            f"but {source} has {wrong[0][:80]!r}."
        )
    sides = sides.fill_null(default) if default else sides
    integers = [name for name, kind in types.items() if kind != "string"]
    if integers and not pa.types.is_integer(ids.type):  # text, but 7.0 must still be 7
        is_integer = pc.is_in(sides, pa.array(integers))
        parsed = parse_ids(pc.if_else(is_integer, ids, None), "bigint", source)
        ids = pc.if_else(is_integer, parsed.cast(ids.type), ids)
    return pa.table({"id": ids, "side": sides})


def _values(cells: pa.ChunkedArray) -> set[str]:
    return set(pc.unique(cells).drop_null().to_pylist())


def _require(valid: pa.ChunkedArray, texts: pa.ChunkedArray, source: str, problem: str) -> None:
    if len(bad := texts.filter(pc.invert(valid))):
        raise InputError(
            f"The id {bad[0].as_py()[:80]!r} in {source} {problem}.\n"
            "Mend or delete it. If it is a header, name the column 'id'."
        )
