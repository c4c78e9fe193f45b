"""One version in a store: its manifest and its two tables. docs/store.md describes the format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from line_spark.errors import InputError
from line_spark.settings import Settings
from line_spark.storage import Location

FORMAT = 1
EMBEDDINGS, MODEL = "embeddings", "model"
SIDES = ("src", "dst")
ARROW_IDS = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "string": pa.string(),
}
_GROUP_ROWS = 16_384


@dataclass(frozen=True)
class Version:
    folder: Location

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def manifest_file(self) -> Location:
        """Written last: a version without one is not complete."""
        return self.folder / "manifest.json"

    @property
    def space_file(self) -> Location:
        return self.folder / "space.json"

    @cached_property
    def manifest(self) -> dict[str, Any]:
        manifest = self.manifest_file.read_json()
        if manifest["format_version"] > FORMAT:
            raise InputError(
                f"{self.folder} was written by a newer line-spark. Upgrade to read it."
            )
        return manifest

    def amend(self, **changes: Any) -> None:
        self.manifest.update(changes)
        self.manifest_file.write_json(self.manifest)

    @cached_property
    def settings(self) -> Settings:
        return Settings.parse(self.manifest["settings"])

    @property
    def parts(self) -> int:
        return len(self.manifest["regions"])

    def file(self, table: str, part: int) -> Location:
        return self.folder / table / f"part-{part:05d}.parquet"

    def read(self, table: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
        with self.file(table, part).reader() as stream:
            return pq.ParquetFile(stream).read(columns)

    def batches(
        self, table: str, part: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        with self.file(table, part).reader() as stream:
            file = pq.ParquetFile(stream)
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)

    def take(self, table: str, part: int, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
        """Some rows of a file, reading only the row groups that hold them."""
        groups, places = np.unique(rows // _GROUP_ROWS, return_inverse=True)
        with self.file(table, part).reader() as stream:
            found = pq.ParquetFile(stream).read_row_groups(groups.tolist(), columns)
        places = places * _GROUP_ROWS + rows % _GROUP_ROWS
        return found if np.array_equal(places, np.arange(len(found))) else found.take(places)

    def write(self, table: str, part: int, rows: pa.Table) -> None:
        write_table(self.file(table, part), rows)

    @property
    def id_columns(self) -> list[str]:
        return ["id", "side"] if self.settings.bipartite else ["id"]

    def typed_id(self, value: Any) -> Any:
        """An id as the store holds it, or None if no id of its type is written so."""
        text = str(value)
        if self.manifest["id_type"] == "string":
            return text
        whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
        return int(text) if whole and -(2**63) <= int(text) < 2**63 else None


def write_table(file: Location, rows: pa.Table) -> None:
    # Vectors do not compress, and statistics would copy ids into footers.
    with file.replacing() as stream:
        pq.write_table(
            rows,
            stream,
            _GROUP_ROWS,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
        )


def sides_of(table: pa.Table) -> np.ndarray:
    if "side" not in table.column_names:
        return np.zeros(len(table), np.int8)
    return pc.equal(table["side"], SIDES[1]).to_numpy().astype(np.int8)


def as_lists(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(rows.shape[1])
    kind = pa.list_(pa.field("element", pa.float32(), nullable=False))
    return pa.ListArray.from_arrays(offsets, pa.array(rows.reshape(-1), pa.float32()), kind)


def as_bytes(rows: np.ndarray) -> pa.Array:
    """Rows as fixed-size binary, which Parquet writes several times faster than lists."""
    data = pa.py_buffer(np.ascontiguousarray(rows))
    return pa.Array.from_buffers(pa.binary(rows.shape[1] * rows.itemsize), len(rows), [None, data])


def as_matrix(column: pa.ChunkedArray, dtype: Any = np.float32) -> np.ndarray:
    """The inverse of `as_lists` and of `as_bytes`. A column of numbers gives a vector."""
    if pa.types.is_primitive(column.type):
        return column.to_numpy()
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_fixed_size_binary(array.type):
        width = array.type.byte_width // np.dtype(dtype).itemsize
        rows = np.frombuffer(array.buffers()[1], dtype, (array.offset + len(array)) * width)
        return rows.reshape(-1, width)[array.offset :]
    return array.flatten().to_numpy().reshape(len(array), -1)
