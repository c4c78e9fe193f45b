"""A finished report, as a file or inline in a notebook."""

import html
import os
from collections.abc import Iterable
from dataclasses import dataclass

from line_spark.fs import Location
from line_spark.python_calls import python_call
from line_spark.store.outputs import require_file_writable

_FRAME_HEIGHT = 900  # pixels: the verdict and the map. The rest scrolls, and the corner resizes it.


@dataclass(frozen=True, repr=False)
class Report:
    """One self-contained HTML page. A notebook shows it inline."""

    html: str
    version: str
    status: str
    inputs: tuple[str | None, ...] = ()  # the addresses that `save` must leave alone

    @python_call
    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the page. It replaces an earlier report, but never an input or a store's file.

        overwrite: replace a file that is not a report.
        """
        file = Location.of(path)
        require_report_writable(file, self.inputs, overwrite)
        file.write_text(self.html)

    def __repr__(self) -> str:
        return f"<Report of the version {self.version!r}: {self.status}>"

    def _repr_html_(self) -> str:
        # With no allow-same-origin, the page and the notebook cannot reach each other.
        return (
            f'<iframe title="LINE report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {_FRAME_HEIGHT}px; border: 0; resize: vertical"></iframe>'
        )


def require_report_writable(file: Location, inputs: Iterable[str | None], overwrite: bool) -> None:
    require_file_writable(file, _is_report, inputs, overwrite)


def _is_report(file: Location) -> bool:
    with file.reader() as stream:
        start = stream.read(1000)
    return start.startswith(b"<!doctype html>") and b"<title>LINE embeddings</title>" in start
