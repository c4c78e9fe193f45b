"""A table of delimited text files, each split by Spark's CSV parser as its layout says."""

import enum
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from line_spark.inputs.columns import column, missing_column_error
from line_spark.inputs.edge_layout import COMMA_NUMBER
from line_spark.inputs.files import Files, literal, union
from line_spark.inputs.layout import HEAD_LINES, MARKED, NOT_UTF8, Layout, about, log_skipped

_LATER_HEAD_LINES = 100
# Named so that they meet none of the user's columns.
_LINE, _KIND, _CELLS = "_line_spark_line", "_line_spark_kind", "_line_spark_cells"

# From a file's first lines and the layout of the table's first file.
FindLayout = Callable[[list[str], Layout | None], Layout | None]


class _Kind(enum.IntEnum):
    ROW = 0
    SKIPPED = 1
    BROKEN = 2


@dataclass(frozen=True)
class _Part:
    """The files that have one layout."""

    layout: Layout
    files: list[str]
    lines: DataFrame  # each line, its kind and its cells


@dataclass(frozen=True)
class TextTable:
    path: str
    parts: list[_Part]
    other_lines: int  # size lines, and the lines of files with no rows

    @property
    def rows(self) -> DataFrame:
        """Every column as text. It is sound only once `survey` has passed."""
        return union([_rows(part) for part in self.parts])

    def require_in_every_file(self, columns: Sequence[str]) -> None:
        for name in columns:
            lacking = [p for p in self.parts if name.lower() not in map(str.lower, p.lines.columns)]
            if lacking and len(lacking) < len(self.parts):
                raise missing_column_error(lacking[0].files[0], name)

    def survey(self, *keys: Column) -> list[Row]:
        """In one pass, account for every line and give the `count` of rows by these keys."""
        lines = union([part.lines for part in self.parts])
        groups = lines.groupBy(_KIND, *keys).count().collect()
        counts = {kind: sum(g["count"] for g in groups if g[_KIND] == kind) for kind in _Kind}
        for part in self.parts if counts[_Kind.BROKEN] else []:
            broken = part.lines.where(F.col(_KIND) == _Kind.BROKEN.value)
            for file, line in broken.select(F.input_file_name(), _bytes()).take(1):
                raise part.layout.refusal(file or part.files[0], _decoded(line))
        log_skipped(self.path, counts[_Kind.ROW], counts[_Kind.SKIPPED] + self.other_lines)
        return [group for group in groups if group[_KIND] == _Kind.ROW]


def head_of(files: Files, name: str) -> list[str]:
    lines = files.spark.read.text(literal(name)).select(_trimmed())
    return [_decoded(row[0]) for row in lines.select(_bytes()).take(HEAD_LINES)]


def read_text(
    files: Files, first_head: list[str], find_layout: FindLayout, nulls: Sequence[str] = ()
) -> TextTable:
    heads = [first_head, *_later_heads(files)]
    groups: dict[Layout, dict[str, Layout]] = defaultdict(dict)
    first, other_lines = None, 0
    for name, head in zip(files.names, heads, strict=True):
        with about(name):
            layout = find_layout(head, first)
        if layout:
            first = first or layout
            groups[replace(layout, preamble=())][name] = layout
        other_lines += len(head) if layout is None else bool(layout.size_line)
    parts = []
    for layout, group in groups.items():
        layout = replace(
            layout, preamble=(*{line for it in group.values() for line in it.preamble},)
        )
        parts.append(_Part(layout, [*group], _parse(files, [*group], layout, nulls)))
    return TextTable(files.path, parts, other_lines)


def _later_heads(files: Files) -> list[list[str]]:
    """The first lines of every file but the first, in one job, since there may be thousands."""
    if len(files.names) == 1:
        return []
    text = files.spark.read.text(files.glob, recursiveFileLookup=True)
    starts = text.select(
        _trimmed(),
        F.input_file_name().alias("file"),
        F.input_file_block_start().alias("start"),
        F.monotonically_increasing_id().alias("order"),
    ).where(F.col("start") == 0)
    heads = (
        starts.withColumn(
            "number", F.row_number().over(Window.partitionBy("file").orderBy("order"))
        )
        .where(F.col("number") <= _LATER_HEAD_LINES)
        .select("file", "number", _bytes())
    )
    found = defaultdict(list)
    for file, _, line in sorted(heads.collect()):
        found[unquote(file)].append(_decoded(line))

    def is_enough(head: list[str]) -> bool:
        plain = [line for line in head if line and not line.startswith(MARKED)]
        return len(plain) > len(head) / 2 or 0 < len(head) < _LATER_HEAD_LINES

    return [
        found[name] if is_enough(found[name]) else head_of(files, name) for name in files.names[1:]
    ]


def _bytes() -> Column:
    """A line for the driver. Spark Connect's client fails on text that is not UTF-8."""
    return F.col(_LINE).cast("binary")


def _decoded(line: bytes) -> str:
    return line.decode(errors="replace")


def _trimmed() -> Column:
    return F.trim(F.replace(F.col("value"), F.lit("\ufeff"))).alias(_LINE)


def _parse(files: Files, names: list[str], layout: Layout, nulls: Sequence[str]) -> DataFrame:
    text = files.load(lambda: files.spark.read.format("text"), names)
    partitions = [name for name in text.columns if name != "value"]
    lines, line = text.select(_trimmed(), *map(column, partitions)), F.col(_LINE)
    if layout.size_line:  # an entry may be written just like it
        is_size = line == layout.size_line
        lines = lines.where(~is_size).union(lines.where(is_size).offset(len(names)))
    kind = (
        F.when(
            line.isin(*layout.preamble) | line.rlike(layout.comment_pattern), _Kind.SKIPPED.value
        )
        .when(line.rlike(layout.row_pattern) & ~line.rlike(NOT_UTF8), _Kind.ROW.value)
        .otherwise(_Kind.BROKEN.value)
    )
    lines = lines.withColumns({_KIND: kind, _CELLS: _split(line, layout)})
    cells = {}
    for at, name in enumerate(layout.names):
        cell = F.get(_CELLS, at) if layout.delimiter == " " else F.col(_CELLS)[f"c{at}"]
        cell = F.when(~cell.isin("", *nulls), cell)
        if name == layout.decimal_comma_in:
            cell = F.when(cell.rlike(COMMA_NUMBER), F.translate(cell, ",.", ".")).otherwise(cell)
        cells[name] = cell
    kept = [column(name) for name in partitions if name.lower() not in map(str.lower, cells)]
    return lines.select(_LINE, _KIND, *(cell.alias(name) for name, cell in cells.items()), *kept)


def _split(line: Column, layout: Layout) -> Column:
    if layout.delimiter == " ":
        return F.split(F.regexp_replace(line, r"^\s+", ""), r"\s+")
    options = {
        "sep": layout.delimiter,
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
    }
    return F.from_csv(line, ", ".join(f"c{at} string" for at in range(len(layout.names))), options)


def _rows(part: _Part) -> DataFrame:
    rows = part.lines.where(F.col(_KIND) != _Kind.SKIPPED.value).drop(_LINE, _KIND)
    if not part.layout.mirrored:
        return rows
    source, target, *others = rows.columns
    reverse = rows.where(column(source) != column(target)).toDF(target, source, *others)
    return rows.unionByName(reverse)
