"""Tables as text, for a terminal or a notebook."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


class Printable:
    """A record that a notebook shows as `print` would."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self)}


def format_table(rows: Sequence[Mapping[str, str]], align: Callable[[str, int], str]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(align, line, widths)).rstrip() for line in lines)
