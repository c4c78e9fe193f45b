"""Tables for a terminal."""

from collections.abc import Callable, Mapping, Sequence


def print_table(rows: Sequence[Mapping[str, str]], align: Callable[[str, int], str]) -> None:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(align, line, widths)).rstrip())
