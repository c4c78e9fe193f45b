"""A folder of results, which a command replaces as a whole and only when it has finished."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from line_spark.errors import InputError
from line_spark.fs import Location, map_files
from line_spark.store.catalog import Store
from line_spark.store.lease import GRAPH, RUNS, WORK, Run, running
from line_spark.store.outputs import require_folder_writable
from line_spark.store.prune import clear_abandoned
from line_spark.store.version import Version

SUMMARY, SUCCESS, UNREACHED = "_summary.json", "_SUCCESS", "_unreached"
INDEX, INDEX_IDS = "index.faiss", "ids.parquet"
_OWN_FILE = re.compile(
    rf"({UNREACHED}/)?\.?(part-\d{{5}}\.parquet|{SUMMARY}|{SUCCESS}|{INDEX}|{INDEX_IDS})"
    r"(\.[0-9a-f]{32})?"
)
_WORK_FILE = re.compile(rf"({RUNS}|{WORK})/.*|\.+probe-.*")


@dataclass(frozen=True)
class OutputFolder:
    location: Location
    command: str

    def require_writable(self, inputs: Iterable[str | None], overwrite: bool) -> None:
        if not self.location.replaces_atomically:
            raise InputError(
                f"`{self.command}` cannot safely replace files at {self.location}. "
                "Write to s3://, gs:// or a shared mount."
            )
        require_folder_writable(self.location, lambda _: self._is_ours(), inputs, overwrite)

    def summary(self) -> dict[str, Any]:
        """What this command last said of the folder; nothing if it did not write it."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
            saved = (self.location / SUMMARY).read_json()
            if isinstance(saved, dict) and "complete" in saved:
                # Only `infer` wrote summaries before they named their command.
                unnamed = "infer" if "inferred" in saved or len(saved) == 1 else None
                return saved if saved.get("command", unnamed) == self.command else {}
        return {}

    @contextlib.contextmanager
    def staging(self, work_dir: str | None = None) -> Iterator["Staging"]:
        """Until `publish`, readers see the folder as it was: they skip names that start with _."""
        with running(Store(self.location), work_dir) as run:
            with run.lock():
                clear_abandoned(run, [run.work_root])
            own = self.location / WORK / run.name
            try:
                yield Staging(self, run, own / "output")
            finally:
                with contextlib.suppress(OSError):  # the next run clears it
                    own.delete()

    def _is_ours(self) -> bool:
        names = _file_names(self.location)
        is_known = bool(self.summary()) or all(name.startswith(".") for name in names)
        return is_known and all(map(_OWN_FILE.fullmatch, names))


@dataclass(frozen=True)
class Staging:
    output: OutputFolder
    run: Run
    folder: Location  # for the new files; inside the output, so that they can be moved

    @property
    def work(self) -> Location:
        return self.run.folder / GRAPH

    def publish(self, version: Version, summary: Mapping[str, Any]) -> None:
        """Move the new files into the place of the old."""
        place, command = self.output.location, {"command": self.output.command}
        origin = {"version": version.name, "space_id": version.manifest.space_id}
        new = [file for file in self.folder.files() if not file.name.startswith(".")]
        with self.run.lock():
            (place / SUCCESS).delete()
            (place / SUMMARY).write_json({"complete": False, **command})
            old = [place / name for name in _file_names(place) if name != SUMMARY]
            map_files(Location.delete, old)
            map_files(lambda file: file.move_to(place / _name_in(self.folder, file)), new)
            (place / SUMMARY).write_json({"complete": True, **command, **origin, **summary})
            (place / SUCCESS).write_text("")


def _name_in(folder: Location, file: Location) -> str:
    return str(file).removeprefix(f"{folder}/")


def _file_names(folder: Location) -> list[str]:
    names = (_name_in(folder, file) for file in folder.files())
    return [name for name in names if not _WORK_FILE.fullmatch(name)]
