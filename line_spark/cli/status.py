"""--status-file: the outcome of a job, for a scheduler that cannot see its exit code.

LINE_SPARK_STATUS_FILE names another such file. Every command writes that one, so the Airflow
operator need not know which of them take the flag.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from line_spark.fs import Location
from line_spark.store.outputs import require_file_writable

_OUTCOMES = {0: "success", 1: "error", 2: "bad_input", 3: "gate_failed"}


class StatusFile:
    def __init__(self) -> None:
        self._files: list[Location] = []

    def claim(self, path: str | None, inputs: Iterable[str | None]) -> None:
        """Delete the last run's outcome, so that a killed driver leaves none."""
        self._files, inputs = [], list(inputs)
        for each in filter(None, (os.environ.get("LINE_SPARK_STATUS_FILE"), path)):
            file = Location.of(each)
            require_file_writable(file, _is_status, inputs)
            file.delete()
            self._files.append(file)

    def write(self, code: int, message: str, details: dict[str, Any]) -> None:
        outcome = {"exit_code": code, "outcome": _OUTCOMES[code], "message": message[-2000:]}
        for file in self._files:
            file.write_json(outcome | details)


def _is_status(file: Location) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        return file.info().size < 2**20 and "outcome" in file.read_json()
    return False
