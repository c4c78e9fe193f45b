"""What the columns of a text file of edges mean. Where that is in doubt, it asks."""

import re
from dataclasses import replace

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.layout import (
    DELIMITERS,
    Head,
    Layout,
    Row,
    cells_at,
    divide,
    find_delimiter,
    is_number,
    number_columns,
    split,
    unmarked,
)

COMMA_NUMBER = r"^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"  # 824,99 or 1.200 or 1.200,5
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_USUAL_NAMES = [("source", "target"), ("from", "to")]


def edge_layout(lines: list[str], settings: Settings, first_file: Layout | None) -> Layout | None:
    """None if the lines hold no table. A file with no header takes the names of the first file."""
    if lines and lines[0].lower().startswith("%%matrixmarket"):
        return _matrix_market(lines, settings)
    if not unmarked(lines):
        return None
    delimiter = DELIMITERS.get(settings.delimiter) or _delimiter(lines, settings)
    words = _words_above_numbers([split(line, delimiter) for line in unmarked(lines)])

    def is_header(row: Row) -> bool:
        return settings.header != "no" and (row == words or _ends_in(row, settings) is not None)

    head = divide(lines, delimiter, is_header)
    if head is None:
        return None
    if len(head.first) < 2:
        raise InputError(
            f"The first line, {head.first_line[:80]!r}, is not two columns split by a tab, "
            "semicolon, comma, space or pipe.\nIf it is a title, delete it or start it with '# '."
        )
    if _has_header(head, settings, first_file):
        names, rows = head.header_names, head.rest
        if ends := _ends_in(names, settings):
            names[ends[0]], names[ends[1]] = settings.src_col, settings.dst_col
        layout = head.layout(names, has_header=True)
    else:
        rows = [head.first, *head.rest]
        same = first_file and len(first_file.names) == len(head.first)
        names = list(first_file.names) if first_file and same else _unnamed(rows, settings)
        layout = head.layout(names, has_header=False)
    return replace(layout, decimal_comma_in=_decimal_comma_in(layout, rows, settings, first_file))


def _delimiter(lines: list[str], settings: Settings) -> str:
    """White space, as in the original LINE, where tabs and spaces both split columns."""
    mark = find_delimiter(lines, "".join(DELIMITERS.values())) or " "
    plain = unmarked(lines)
    words, rows = [line.split() for line in plain], [split(line, mark) for line in plain]
    if len({len(row) for row in words}) > 1 or len(words[0]) <= min(map(len, rows)):
        return mark
    if all(is_number(word) for row in words for word in row):
        return " "
    is_pair_and_weight = all(len(row) == 2 and is_number(row[1]) for row in rows)
    if not (mark == "\t" and len(words[0]) == 3 and is_pair_and_weight):
        return mark
    if settings.bipartite:
        raise InputError(
            f"The line {plain[0][:80]!r} could be two ids and a weight, or a name and an id.\n"
            "Add --delimiter space for the first, or --delimiter tab for the second."
        )
    return " "


def _ends_in(row: Row, settings: Settings) -> tuple[int, int] | None:
    """Where a header has the source and the target."""
    given, names = (settings.src_col.lower(), settings.dst_col.lower()), [*map(str.lower, row)]
    if any(map(is_number, row)) and settings.header != "yes":
        return None
    for source, target in [given, *_USUAL_NAMES] if given == ("src", "dst") else [given]:
        if source in names and target in names:
            return names.index(source), names.index(target)
    return None


def _words_above_numbers(rows: list[Row]) -> Row | None:
    """The last row before any number, if it has a word above a column of numbers."""
    start = next((at for at, row in enumerate(rows) if any(map(is_number, row))), 0)
    words = rows[start - 1 : start]
    return words[0] if any(cells_at(words, at) for at in number_columns(rows[start:])) else None


def _has_header(head: Head, settings: Settings, first_file: Layout | None) -> bool:
    if settings.header != "auto":
        return settings.header == "yes"
    first = head.first
    if any(map(is_number, first)):
        return False
    if _ends_in(first, settings) or _words_above_numbers([first, *head.rest]) == first:
        return True
    if first_file and not first_file.has_header:
        return False
    if {*first[:2]} <= {cell for row in head.rest for cell in row[:2]}:
        return False
    advice = "Add --header no, or name its columns with --src-col and --dst-col."
    raise InputError(
        f"The first line ({', '.join(first)[:80]}) could be column names or an edge.\n"
        + ("Give it the header of the other files." if first_file else advice)
    )


def _numbered(count: int, settings: Settings) -> list[str]:
    """c1, c2 and so on, with src and dst first unless the settings choose others."""
    source = "src" if settings.src_col == "src" else "c1"
    target = "dst" if settings.dst_col == "dst" else "c2"
    names = [source, target, *(f"c{number}" for number in range(3, count + 1))]
    is_weight = count == 3 and not (settings.weight_col or settings.weight_expr)
    if is_weight and "c3" not in (settings.src_col, settings.dst_col):
        names[2] = "weight"
    return names


def _unnamed(rows: list[Row], settings: Settings) -> list[str]:
    names, thirds = _numbered(len(rows[0]), settings), cells_at(rows, 2)
    if len(names) > 3 and not (settings.weight_col or settings.weight_expr):
        doubt = f"it has {len(names)} columns"
    elif "weight" not in names:
        return names
    elif not all(map(is_number, thirds)):
        doubt = "its third column is not all numbers"
    elif _like_times([float(cell.replace(",", ".")) for cell in thirds]):
        doubt = f"its third column ({thirds[0]}, ...) looks like a time"
    else:
        return names
    raise InputError(
        f"It has no header, and {doubt}.\n"
        "Add --weight-col c3 if the third column is a weight, or --weight-expr 1 for no weights."
    )


def _like_times(values: list[float]) -> bool:
    """Years, dates and clock readings ascend, or are large and close together but for a few."""
    if values == sorted(values) and len(set(values)) > 10:
        return True
    known = sorted(value for value in values if value > 1)  # 0, 1 and -1 stand for unknown times
    if len(known) < len(values) / 2 or not known:
        return False
    low, high = known[len(known) // 10], known[-1 - len(known) // 10]
    return low >= 1900 and high < 3 * low


def _decimal_comma_in(
    layout: Layout, rows: list[Row], settings: Settings, first_file: Layout | None
) -> str | None:
    """The column of weights, if it is written with decimal commas."""
    names, wanted = [*map(str.lower, layout.names)], (settings.weight_col or "weight").lower()
    if settings.weight_expr or wanted not in names:
        return None
    name, cells = layout.names[names.index(wanted)], cells_at(rows, names.index(wanted))
    commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
    consistent = all(re.match(COMMA_NUMBER, cell) for cell in commas + points)
    like_first = (
        first_file and first_file.delimiter == layout.delimiter and first_file.decimal_comma_in
    )
    if like_first and consistent:
        return name
    doubtful = commas or (points if layout.delimiter == ";" else [])
    if doubtful and all(map(_THOUSANDS.fullmatch, doubtful)):
        mark = "," if commas else "."
        raise InputError(
            f"The '{mark}' in the weight {doubtful[0]} may mark thousands or decimals. Say which with\n"
            f"--weight-expr \"replace({name}, '{mark}', '')\" or "
            f"--weight-expr \"replace({name}, ',', '.')\"."
        )
    return name if commas and consistent else None


def _matrix_market(lines: list[str], settings: Settings) -> Layout:
    banner = lines[0].lower().split()
    size_line = unmarked(lines)[0]
    if "coordinate" not in banner or len(size_line.split()) != 3:
        raise InputError("Only the coordinate form of Matrix Market, with its size line, is read.")
    height, width, _ = size_line.split()
    if height != width and not settings.bipartite:
        raise InputError(
            f"The matrix is {height} by {width}, so its rows and columns are two kinds of vertex.\n"
            "Add --bipartite."
        )
    values = 0 if "pattern" in banner else 2 if "complex" in banner else 1
    return Layout(
        " ",
        tuple(_numbered(2 + values, settings)),
        preamble=tuple(lines[: lines.index(size_line)]),
        starts_with_number=True,
        size_line=size_line,
        mirrored="general" not in banner and (settings.directed or settings.bipartite),
    )
