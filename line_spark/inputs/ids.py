"""How ids are written, and parsing those of a list or of labels. It needs no Spark."""

import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import InputError

INTEGER = r"^(0|-?[1-9][0-9]*)$"  # 007 is text
# 108.0, as pandas writes a column with a null. With more digits, the float may have been rounded.
WHOLE_FLOAT = r"^(0|-?[1-9][0-9]{0,14})\.0+$"
NULL_MARKERS = (r"\N", "NULL", "null", "NaN", "nan", "NA", "N/A", "#N/A", "<NA>", "None")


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


def _require(valid: pa.ChunkedArray, texts: pa.ChunkedArray, source: str, problem: str) -> None:
    if len(bad := texts.filter(pc.invert(valid))):
        raise InputError(
            f"The id {bad[0].as_py()[:80]!r} in {source} {problem}.\n"
            "Mend or delete it. If it is a header, name the column 'id'."
        )
