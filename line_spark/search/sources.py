"""The files whose vertices can be searched: a version's, and those that `infer` wrote for it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.errors import InputError, LineError
from line_spark.fs import Location
from line_spark.store.output_folder import OutputFolder
from line_spark.store.tables import ARROW_IDS, EMBEDDINGS, take_rows, wide_type
from line_spark.store.version import Version


class VertexFile(Protocol):
    def read(self, columns: Sequence[str]) -> pa.Table: ...

    def take(self, rows: np.ndarray, columns: Sequence[str]) -> pa.Table: ...


@dataclass(frozen=True)
class _TrainedFile:
    version: Version
    part: int

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self.version.read(EMBEDDINGS, self.part, columns)

    def take(self, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
        return self.version.take(EMBEDDINGS, self.part, rows, columns)


@dataclass(frozen=True)
class _InferredFile:
    location: Location
    stamp: tuple[int, int]  # rows are found by number, so the file must stay as it is

    def read(self, columns: Sequence[str]) -> pa.Table:
        with self.open() as file:
            return file.read(columns)

    def take(self, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
        with self.open() as file:
            return take_rows(file, rows, columns)

    @contextlib.contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        if _stamp(self.location) != self.stamp:
            raise LineError(f"{self.location} was replaced while it was being read. Try again.")
        with self.location.reader() as stream:
            yield pq.ParquetFile(stream)


def _stamp(file: Location) -> tuple[int, int]:
    info = file.info()
    return info.size, info.mtime_ns


@dataclass(frozen=True)
class Sources:
    version: Version
    id_type: pa.DataType  # which holds the ids of all the files
    inferred: list[_InferredFile] = field(default_factory=list)
    inferred_settings: dict[str, Any] | None = None  # how `infer` read its edges

    @classmethod
    def of(cls, version: Version, inferred: Any = None, columns: Sequence[str] = ()) -> "Sources":
        """`inferred` is the path of an output of `infer`, which must have these columns."""
        id_type = ARROW_IDS[version.manifest.id_type]
        if inferred is None:
            return cls(version, id_type)
        folder = Location.of(inferred)
        summary = _summary_for(version, folder)
        parts = [file for file in folder.children() if file.name.startswith("part-")]
        files, rows = [_InferredFile(file, _stamp(file)) for file in parts], 0
        for file in files:
            try:
                with file.open() as opened:
                    schema, rows = opened.schema_arrow, rows + opened.metadata.num_rows
            except pa.ArrowInvalid:
                raise InputError(f"{file.location} is damaged. Run `infer` again.") from None
            if lacking := [name for name in columns if name not in schema.names]:
                raise InputError(f"{folder} has no column '{lacking[0]}'. Run `infer` again.")
            id_type = id_type if schema.field("id").type == id_type else wide_type(id_type)
        if rows != summary["inferred"]:
            raise InputError(
                f"{folder} has {rows:,} rows, not {summary['inferred']:,}. Run `infer` again."
            )
        return cls(version, id_type, files, summary.get("settings"))

    def id_type_of(self, side: str | None) -> pa.DataType:
        """That of one type's own ids, in which results can be joined back to the users' tables."""
        kind = self.version.manifest.id_types.get(side or "")
        if kind is None or kind == self.version.manifest.id_type:
            return self.id_type
        return wide_type(ARROW_IDS[kind]) if self.inferred else ARROW_IDS[kind]

    @property
    def files(self) -> list[VertexFile]:
        """The version's come first."""
        trained = [_TrainedFile(self.version, part) for part in range(self.version.parts)]
        return [*trained, *self.inferred]


def _summary_for(version: Version, folder: Location) -> dict[str, Any]:
    summary = OutputFolder(folder, "infer").summary()
    if not summary.get("complete"):
        raise InputError(f"{folder} is not a finished output of `infer`.")
    if summary["space_id"] != version.manifest.space_id:
        raise InputError(
            f"{folder} was inferred in another space than that of the version '{version.name}', "
            "so their vectors cannot be compared. Run `infer` again with this store."
        )
    if summary["version"] != version.name:
        raise InputError(
            f"{folder} was inferred from the version '{summary['version']}', not "
            f"'{version.name}'. Choose that one with --version, or run `infer` again."
        )
    return summary
