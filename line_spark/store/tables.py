"""The Parquet files of a version, and how arrays are held in their columns."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from line_spark.fs import Location
from line_spark.schema import Schema

EMBEDDINGS, MODEL = "embeddings", "model"
INTEGER_ID = "integer_id"
TRAINED, FROM_NEIGHBOURS, FROM_FEATURES = "trained", "neighbours", "features"  # in `made_from`
ARROW_IDS = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "string": pa.string(),
}
GROUP_ROWS = 16_384
_RUN_KEY = b"line_spark.run"


def part_name(part: int) -> str:
    return f"part-{part:05d}.parquet"


def wide_type(id_type: pa.DataType) -> pa.DataType:
    """The type in which ids are compared."""
    return pa.int64() if pa.types.is_integer(id_type) else pa.large_string()


def widened(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Ids as one array of their wide type."""
    ids = ids.cast(wide_type(ids.type))
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def row_groups(count: int, size: int = GROUP_ROWS) -> list[slice]:
    """Work on one of these at a time stays in the cache, and allocates little."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


@contextlib.contextmanager
def appending(file: Location, run: str | None = None) -> Iterator[Callable[[pa.Table], None]]:
    """A function that adds rows to the file, which appears at the end, whole."""
    with file.replacing() as stream, contextlib.ExitStack() as stack:
        writer = None

        def append(rows: pa.Table) -> None:
            nonlocal writer
            rows = rows.replace_schema_metadata({_RUN_KEY: run}) if run else rows
            # Vectors do not compress, and statistics would copy ids into footers.
            writer = writer or stack.enter_context(
                pq.ParquetWriter(
                    stream,
                    rows.schema,
                    compression="none",
                    use_dictionary=False,
                    write_statistics=False,
                )
            )
            writer.write_table(rows, GROUP_ROWS)

        yield append


def write_table(file: Location, rows: pa.Table, run: str | None = None) -> None:
    with appending(file, run) as append:
        append(rows)


def take_rows(file: pq.ParquetFile, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
    """Some rows of a file, reading only the row groups that hold them."""
    groups, places = np.unique(rows // GROUP_ROWS, return_inverse=True)
    found = file.read_row_groups(groups.tolist(), columns)
    places = places * GROUP_ROWS + rows % GROUP_ROWS
    return found if np.array_equal(places, np.arange(len(found))) else found.take(places)


def run_of(file: pq.ParquetFile) -> str | None:
    """The run that wrote a file, if its footer says."""
    return (file.metadata.metadata or {}).get(_RUN_KEY, b"").decode() or None


def sides_of(table: pa.Table, schema: Schema) -> np.ndarray:
    if not schema.type_column:
        return np.zeros(len(table), np.int8)
    return pc.index_in(table[schema.type_column], pa.array(schema.types)).to_numpy().astype(np.int8)


def as_lists(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(rows.shape[1])
    kind = pa.list_(pa.field("element", pa.float32(), nullable=False))
    return pa.ListArray.from_arrays(offsets, pa.array(rows.reshape(-1), pa.float32()), kind)


def as_bytes(rows: np.ndarray) -> pa.Array:
    """Rows as fixed-size binary, which Parquet writes several times faster than lists."""
    data = pa.py_buffer(np.ascontiguousarray(rows))
    return pa.Array.from_buffers(pa.binary(rows.shape[1] * rows.itemsize), len(rows), [None, data])


def as_matrix(column: pa.ChunkedArray, dtype: Any = None) -> np.ndarray:
    """The inverse of `as_lists` and of `as_bytes`, which needs the `dtype`. A column of scalars gives a vector."""
    if pa.types.is_primitive(column.type) or pa.types.is_string(column.type):
        return column.to_numpy()
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_fixed_size_binary(array.type):
        width = array.type.byte_width // np.dtype(dtype).itemsize
        rows = np.frombuffer(array.buffers()[1], dtype, (array.offset + len(array)) * width)
        return rows.reshape(-1, width)[array.offset :]
    return array.flatten().to_numpy().reshape(len(array), -1)
