"""The layout of a text file, judged from its first lines. It needs no Spark.

The patterns here mean the same to Python and to Java, so every reader sorts lines alike.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from line_spark.errors import InputError, redact
from line_spark.inputs.ids import NULL_MARKERS
from line_spark.log import log

HEAD_LINES = 2000
DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "space": " ", "pipe": "|"}
NOT_UTF8 = "[\ufffd\0]"  # what other encodings look like when read as UTF-8
_BLANK = r"[\s,;]*$"
MARKED = ("#", "%")
_REMARK = r"[#%]+( |$)"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_MOST_TITLES = 10

Row = list[str]
IsHeader = Callable[[Row], bool]


@dataclass(frozen=True)
class Layout:
    delimiter: str  # a space stands for any run of white space
    names: tuple[str, ...]
    preamble: tuple[str, ...] = ()  # the header and what is above it
    has_header: bool = False
    starts_with_number: bool = False  # so a line that starts with "# " cannot be a row
    decimal_comma_in: str | None = None  # a column
    size_line: str | None = None  # Matrix Market's
    mirrored: bool = False  # each row also stands for its reverse

    @property
    def row_pattern(self) -> str:
        """Empty cells at a row's end may be left out or added, unless spaces split it."""
        more = len(self.names) - 1
        if self.delimiter == " ":
            return rf"^\s*\S+(?:\s+\S+){{{more}}}\s*$"
        mark = f"[{self.delimiter}]"
        cell = rf'(?: *"[^"]*(?:""[^"]*)*" *|(?! *")[^{self.delimiter}]*)'
        return rf"^{cell}(?:{mark}{cell}){{{min(1, more)},{more}}}[{self.delimiter}\s]*$"

    @property
    def comment_pattern(self) -> str:
        """A blank line, or one that starts with # or % and cannot be a row."""
        remark = f"|{_REMARK}" if self.starts_with_number else ""
        return rf"^(?:{_BLANK}{remark}|(?=[#%])(?!{self.row_pattern}))"

    def refusal(self, file: str, line: str) -> InputError:
        """For a line that is neither a row nor a comment."""
        if re.search(NOT_UTF8, line):
            return InputError(
                f"{file} is not UTF-8, as in the line {line[:80]!r}. Save it as UTF-8."
            )
        return InputError(
            f"In {file}, the line {line[:80]!r} does not have the {len(self.names)} fields of the first row.\n"
            "Quote a field that holds the delimiter, such as a decimal comma, and start a comment with '# '."
        )


@dataclass(frozen=True)
class Head:
    """A file's first lines, in three parts."""

    delimiter: str
    above: list[str]  # titles and comments
    first_line: str  # the header or the first row
    rest: list[Row]

    @property
    def first(self) -> Row:
        """Without columns at the end that are empty throughout, as spreadsheets leave."""
        row = split(self.first_line, self.delimiter)
        while len(row) > 1 and not row[-1] and not any(cells_at(self.rest, len(row) - 1)):
            row.pop()
        return row

    def layout(self, names: Sequence[str], has_header: bool) -> Layout:
        if len({name.lower() for name in names}) < len(names):
            raise InputError(f"The header names a column twice: {', '.join(names)}.")
        preamble = (*self.above, self.first_line) if has_header else tuple(self.above)
        rows = self.rest if has_header else [self.first, *self.rest]
        return Layout(self.delimiter, tuple(names), preamble, has_header, 0 in number_columns(rows))

    @property
    def header_names(self) -> list[str]:
        return [name or f"c{index + 1}" for index, name in enumerate(self.first)]


def split(line: str, delimiter: str) -> Row:
    if delimiter == " ":
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"The line {line[:80]!r} is not CSV: {error}.") from None
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def cells_at(rows: list[Row], index: int) -> list[str]:
    """A column's cells, without nulls."""
    cells = (row[index] for row in rows if index < len(row))
    return [cell for cell in cells if cell and cell not in NULL_MARKERS]


def number_columns(rows: list[Row]) -> list[int]:
    columns = [cells_at(rows, index) for index in range(len(rows[0]) if rows else 0)]
    return [index for index, cells in enumerate(columns) if cells and all(map(is_number, cells))]


def unmarked(lines: list[str]) -> list[str]:
    """The lines to judge a file by: those that cannot be comments, if there are any."""
    if lines and re.search(NOT_UTF8, lines[0]):
        raise InputError("It is neither Parquet nor UTF-8 text. Save it as one of them.")
    filled = [line for line in lines if not re.match(f"{_BLANK}|{_REMARK}", line)]
    if not filled and len(lines) >= HEAD_LINES:
        raise InputError(f"Its first {HEAD_LINES:,} lines hold no row. Delete them.")
    return [line for line in filled if not line.startswith(MARKED)] or filled


def find_delimiter(lines: list[str], candidates: str) -> str | None:
    """The one in Excel's `sep=` line, or else the first that splits most lines."""
    plain = unmarked(lines)
    if stated := _stated_delimiter(plain[0]):
        return stated
    for mark in candidates:
        if sum(len(split(line, mark)) > 1 for line in plain) > len(plain) / 2:
            return mark
    return next((mark for mark in candidates if len(split(plain[0], mark)) > 1), None)


def _stated_delimiter(line: str) -> str | None:
    found = re.fullmatch(r'"?sep=([\t;,|])"?[\t;,]*', line, re.IGNORECASE)
    return found[1] if found else None


def divide(lines: list[str], delimiter: str, is_header: IsHeader) -> Head | None:
    """Find where the table starts, if the lines hold one."""
    plain = [line for line in unmarked(lines) if not _stated_delimiter(line)]
    if not plain:
        return None
    rows = [split(line, delimiter) for line in plain]
    header = next((at for at, row in enumerate(rows[:_MOST_TITLES]) if is_header(row)), None)
    first, rest = rows[header or 0], rows[(header or 0) + 1 :]
    numbers = number_columns(rest or rows)

    def fits(row: Row, columns: list[int]) -> bool:
        return len(row) == len(first) and all(is_number(row[at]) for at in columns if at < len(row))

    def is_marked_row(line: str) -> bool:
        if not line.startswith(MARKED) or is_header(split(line.lstrip("#% ") or line, delimiter)):
            return False
        if re.match(_REMARK, line):
            return bool(numbers) and fits(split(line, delimiter), numbers)
        return fits(split(line, delimiter), [at for at in numbers if at])

    start = lines.index(plain[header or 0])
    if header is None:
        if marked := [at for at, line in enumerate(lines[:start]) if is_marked_row(line)]:
            start, rest = marked[0], rows
    else:
        for title, row in zip(plain[:header], rows, strict=False):
            if fits(row, numbers) and all(row[:2]):
                raise InputError(
                    f"The line {title[:80]!r}, above the header {plain[header][:80]!r}, could be a "
                    "title or a row.\nDelete it, or start it with '# '."
                )
    return Head(delimiter, lines[:start], lines[start], rest)


def id_table_layout(lines: list[str]) -> Layout | None:
    """The layout of a table with a column `id`, or of a bare list with one id a line."""
    if not unmarked(lines):
        return None

    def is_header(row: Row) -> bool:
        return "id" in map(str.lower, row)

    head = divide(lines, find_delimiter(lines, "\t;,") or "\t", is_header)
    if head is None:
        return None
    if is_header(head.first):
        return head.layout(head.header_names, has_header=True)
    if len(head.first) > 1:
        raise InputError(
            f"It has several columns, but no header with a column 'id': it starts {head.first_line[:80]!r}."
        )
    return head.layout(["id"], has_header=False)


@contextmanager
def about(file: str) -> Iterator[None]:
    """Name the file in a refusal of its layout."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {file}. {error}") from None


def log_skipped(path: str, rows: int, skipped: int) -> None:
    log.info(
        f"{redact(path)}: read {rows:,} rows, and skipped {skipped:,} header, comment or blank lines."
    )
