"""Delimited text. Spark splits the lines; this decides what the columns mean, or asks."""

import csv
import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.settings import Settings

SAMPLE_LINES = 2000
NOT_UTF8 = "[\ufffd\0]"  # what other encodings look like when read as UTF-8
_COMMENT = r"^([#%].*|[\s,;]*)$"
_INTEGER = r"^(0|-?[1-9][0-9]*)$"  # 007 is text
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_USUAL_NAMES = [("source", "target"), ("from", "to")]


@dataclass(frozen=True)
class _Layout:
    delimiter: str  # a space stands for any run of white space
    names: list[str]
    skipped: list[str]  # lines that are not rows


def lines_of(text: DataFrame) -> DataFrame:
    return text.select(F.regexp_replace("value", "^\ufeff| +$", "").alias("line"))


def read_delimited(text: DataFrame, settings: Settings) -> DataFrame:
    """The table in the lines of `spark.read.text`, with integer ids if all ids are written so."""
    lines = lines_of(text)
    layout = _layout([row.line for row in lines.limit(SAMPLE_LINES).collect()], settings)
    line = F.col("line")
    rows = lines.where(~line.isin(layout.skipped) & ~line.rlike(r"^[\s,;]*$"))
    if layout.delimiter != " " and layout.skipped:
        # Below a header, "#tag,x" is a row: only a remark without a delimiter is a comment.
        rows = rows.where(~line.rlike(r"^[#%]") | line.contains(layout.delimiter))
    else:
        rows = rows.where(~line.rlike(_COMMENT))
    *cells, extra = _cells(line, layout)
    names = [name.lower() for name in layout.names]
    wanted = (settings.src_col.lower(), settings.dst_col.lower())
    ends = [names.index(name) for name in wanted if name in names]

    def fits(cell: Column) -> Column:
        digits = F.length(F.regexp_replace(cell, "-", ""))
        small = (digits < 19) | (
            (digits == 19) & (F.regexp_replace(cell, "-", "") <= str(2**63 - 1))
        )
        return cell.isNull() | (cell == "") | (cell.rlike(_INTEGER) & small)

    # An empty cell between delimiters is a null; between spaces it cannot be told from a lost one.
    short = cells[-1].isNull() if layout.delimiter == " " else ~line.contains(layout.delimiter)
    open_quote = (F.regexp_count(line, F.lit('"')) % 2 == 1) & line.rlike(
        f'(^|{layout.delimiter})"'
    )
    broken = (extra != "") | short | (open_quote & F.lit(layout.delimiter != " "))
    survey = rows.agg(
        F.min(F.when(broken, line)),
        F.min(F.when(line.rlike(NOT_UTF8), line)),
        *[F.min(fits(cells[end])) for end in ends],
    ).collect()[0]
    if survey[1] is not None:
        raise InputError(
            f"The file is not UTF-8, as in the line {survey[1][:80]!r}. Save it as UTF-8."
        )
    if survey[0] is not None:
        raise InputError(
            f"The line {survey[0][:80]!r} does not have the {len(names)} fields of the first row."
        )
    for end, integers in zip(ends, survey[2:], strict=True):
        if integers if settings.bipartite else all(survey[2:]):
            cells[end] = F.when(cells[end] != "", cells[end]).cast("long")
    return rows.select(*[cell.alias(name) for cell, name in zip(cells, layout.names, strict=True)])


def _cells(line: Column, layout: _Layout) -> list[Column]:
    """A line's fields, and one more that must be empty."""
    count = len(layout.names) + 1
    if layout.delimiter == " ":
        fields = F.split(F.regexp_replace(line, r"^\s+", ""), r"\s+")
        return [F.get(fields, index) for index in range(count)]
    options = {
        "sep": layout.delimiter,
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
    }
    record = F.from_csv(line, ", ".join(f"f{index} string" for index in range(count)), options)
    return [record[f"f{index}"] for index in range(count)]


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    ]


def _layout(sample: list[str], settings: Settings) -> _Layout:
    if sample and re.search(NOT_UTF8, sample[0]):
        raise InputError(
            "The file is neither Parquet nor UTF-8 text. Save it as one, or give --format."
        )
    lines = [line for line in sample if not re.match(_COMMENT, line)]
    skipped = []
    if sample and sample[0].lower().startswith("%%matrixmarket"):
        if "coordinate" not in sample[0].lower():
            raise InputError("Only the coordinate form of Matrix Market is an edge list.")
        skipped, lines = lines[:1], lines[1:]
    if not lines:
        raise InputError("The edge table is empty.")
    delimiter = next((mark for mark in "\t;, " if len(_split(lines[0], mark)) > 1), None)
    if delimiter is None:
        raise InputError(
            f"The first line, {lines[0][:80]!r}, is not two columns split by a tab, semicolon, "
            "comma or space. Start it with # if it is a comment."
        )
    rows = [_split(line, delimiter) for line in lines]
    dotted = [cell for row in rows for cell in row[2:] if "." in cell and _NUMBER.fullmatch(cell)]
    if (
        delimiter == ";"
        and dotted
        and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in dotted)
        and not settings.weight_expr
    ):
        raise InputError(
            f"In a file with semicolons, the point in {dotted[0]} may mark thousands. Say which with\n"
            "--weight-expr weight, or --weight-expr \"replace(weight, '.', '')\"."
        )
    if _has_header(rows, settings):
        above = sample[: sample.index(lines[0]) + 1]
        return _Layout(delimiter, _named(rows[0], settings), skipped + above)
    return _Layout(delimiter, _numbered(rows, settings), skipped)


def _end_names(settings: Settings) -> list[tuple[str, str]]:
    given = (settings.src_col.lower(), settings.dst_col.lower())
    return [given, *_USUAL_NAMES] if given == ("src", "dst") else [given]


def _has_header(rows: list[list[str]], settings: Settings) -> bool:
    if settings.header != "auto":
        return settings.header == "yes"
    first, rest = rows[0], rows[1:]
    if any(_NUMBER.fullmatch(cell) for cell in first):
        return False
    if any({*pair} <= {cell.lower() for cell in first} for pair in _end_names(settings)):
        return True
    for index in range(len(first)):
        if rest and all(len(row) > index and _NUMBER.fullmatch(row[index]) for row in rest):
            return True
    if {*first[:2]} <= {cell for row in rest for cell in row[:2]}:
        return False
    raise InputError(
        f"The first line ({', '.join(first)[:80]}) could be column names or an edge.\n"
        "Add --header no, or name its columns with --src-col and --dst-col."
    )


def _named(header: list[str], settings: Settings) -> list[str]:
    lowered = [name.lower() for name in header]
    names = [name or f"c{index + 1}" for index, name in enumerate(header)]
    if len({name.lower() for name in names}) < len(names):
        raise InputError(f"The header names a column twice: {', '.join(header)}.")
    for source, target in _end_names(settings):
        if source in lowered and target in lowered:
            names[lowered.index(source)] = settings.src_col
            names[lowered.index(target)] = settings.dst_col
            break
    return names


def _numbered(rows: list[list[str]], settings: Settings) -> list[str]:
    """Names for columns that have none: c1, c2 and so on, but for those that the settings name."""
    names = [f"c{index + 1}" for index in range(len(rows[0]))]
    for given, usual, place in [(settings.src_col, "src", 0), (settings.dst_col, "dst", 1)]:
        if given == usual:
            names[place] = usual
    if len(names) == 2 or settings.weight_col or settings.weight_expr:
        return names
    thirds = [row[2] for row in rows if len(row) > 2]
    if len(names) > 3:
        doubt = f"it has {len(names)} columns"
    elif not all(_NUMBER.fullmatch(cell) for cell in thirds):
        doubt = "its third column is not all numbers"
    elif _like_times(list(map(float, thirds))):
        doubt = f"its third column ({thirds[0]}, ...) looks like a time"
    else:
        return [*names[:2], "weight"]
    raise InputError(
        f"The file has no header, and {doubt}.\n"
        "Add --weight-col c3 if the third column is a weight, or --weight-expr 1 for no weights."
    )


def _like_times(values: list[float]) -> bool:
    """Years, dates and clock readings are large, and either close together or ascending."""
    ascending = values == sorted(values) and len(set(values)) > 10
    return ascending or (min(values) >= 1900 and max(values) < 3 * min(values))
