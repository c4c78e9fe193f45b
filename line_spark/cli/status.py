"""--status-file: the outcome of a job, for a scheduler that cannot see its exit code."""

import contextlib
from collections.abc import Iterable
from typing import Any

from line_spark.fs import Location
from line_spark.store.outputs import require_file_writable

_OUTCOMES = {0: "success", 1: "error", 2: "bad_input", 3: "gate_failed"}


class StatusFile:
    def __init__(self) -> None:
        self._file: Location | None = None

    def claim(self, path: str | None, inputs: Iterable[str | None]) -> None:
        """Delete the last run's outcome, so that a killed driver leaves none."""
        self._file = None
        if path:
            file = Location.of(path)
            require_file_writable(file, _is_status, inputs)
            file.delete()
            self._file = file

    def write(self, code: int, message: str, details: dict[str, Any]) -> None:
        if self._file:
            outcome = {"exit_code": code, "outcome": _OUTCOMES[code], "message": message[-2000:]}
            self._file.write_json(outcome | details)


def _is_status(file: Location) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        return file.info().size < 2**20 and "outcome" in file.read_json()
    return False
