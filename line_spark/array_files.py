"""Work files: raw arrays, one after another, written once.

A file has no header or footer. Its writer returns where each array lies, so a reader fetches
just the bytes that it wants in one read, and does not open the file for an empty array.
"""

import contextlib
import math
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from line_spark.errors import LineError
from line_spark.fs import Location
from line_spark.records import Record, fields_of

_ALIGNMENT = 64
_ARROW = "arrow"  # in place of a dtype: the bytes are an Arrow stream with one column


class DamagedWorkError(LineError):
    """A work file is missing or incomplete."""


@dataclass(frozen=True)
class StoredArray:
    file: Location
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def end(self) -> int:
        return self.offset + len(self) * self._row_bytes

    @property
    def _row_bytes(self) -> int:
        item_bytes = 1 if self.dtype == _ARROW else np.dtype(self.dtype).itemsize
        return item_bytes * math.prod(self.shape[1:])

    def rows(self, start: int, stop: int) -> "StoredArray":
        offset = self.offset + int(start) * self._row_bytes
        return replace(self, offset=offset, shape=(int(stop - start), *self.shape[1:]))

    def read(self) -> np.ndarray:
        return self.within(_read(self.file, self.offset, self.end), self.offset)

    def within(self, content: pa.Buffer, start: int) -> Any:
        """The array, given its file's bytes from `start` on."""
        own = content.slice(self.offset - start, self.end - self.offset)
        if self.dtype == _ARROW:
            return pa.ipc.open_stream(own).read_next_batch().column(0)
        return np.frombuffer(own, self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Stored(Generic[Record]):
    """A record whose arrays lie together in a file."""

    kind: type[Record]
    arrays: dict[str, StoredArray]
    others: dict[str, Any]  # the fields that are not arrays

    def read(self) -> Record:
        in_order = list(self.arrays.values())
        first, last = in_order[0], in_order[-1]
        content = _read(first.file, first.offset, last.end)
        arrays = {name: array.within(content, first.offset) for name, array in self.arrays.items()}
        return self.kind(**arrays, **self.others)


class ArrayWriter:
    def __init__(self, file: Location, stream: pa.NativeFile) -> None:
        self._file, self._stream, self._size = file, stream, 0

    def add(self, array: np.ndarray) -> StoredArray:
        return self.add_pieces([array], array.dtype, array.shape[1:])

    def add_pieces(
        self, pieces: Iterable[np.ndarray], dtype: Any, row_shape: tuple[int, ...]
    ) -> StoredArray:
        """One array, given a few rows at a time."""
        self._write(np.zeros(-self._size % _ALIGNMENT, np.uint8))
        offset, rows = self._size, 0
        for piece in pieces:
            self._write(np.ascontiguousarray(piece, dtype))
            rows += len(piece)
        return StoredArray(self._file, offset, np.dtype(dtype).str, (rows, *row_shape))

    def add_record(self, record: Record) -> Stored[Record]:
        arrays, others = {}, {}
        for name, value in fields_of(record).items():
            if isinstance(value, pa.Array):
                arrays[name] = replace(self.add(_arrow_stream(value)), dtype=_ARROW)
            elif isinstance(value, np.ndarray):
                arrays[name] = self.add(value)
            else:
                others[name] = value
        return Stored(type(record), arrays, others)

    def _write(self, array: np.ndarray) -> None:
        if array.size:
            self._stream.write(array.reshape(-1).view(np.uint8))
            self._size += array.nbytes


@contextlib.contextmanager
def writing(folder: Location, kind: str, number: int) -> Iterator[ArrayWriter]:
    """A new file. Each attempt of a task has its own name, so retries need no rename."""
    file = folder / f"{kind}-{number:05d}-{uuid.uuid4().hex[:8]}.bin"
    with file.writer() as stream:
        yield ArrayWriter(file, stream)


def store(folder: Location, kind: str, number: int, record: Record) -> Stored[Record]:
    with writing(folder, kind, number) as writer:
        return writer.add_record(record)


def store_array(folder: Location, kind: str, number: int, array: np.ndarray) -> StoredArray:
    with writing(folder, kind, number) as writer:
        return writer.add(array)


def is_whole(array: StoredArray) -> bool:
    return not len(array) or (array.file.info().size or 0) >= array.end


def _arrow_stream(array: pa.Array) -> np.ndarray:
    batch, sink = pa.record_batch({"values": array}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _read(file: Location, start: int, end: int) -> pa.Buffer:
    if start == end:
        return pa.py_buffer(bytearray())
    with contextlib.suppress(FileNotFoundError):
        if len(content := file.read_range(start, end)) == end - start:
            return content
    raise DamagedWorkError(f"The work file {file} is missing or incomplete. Run the job again.")
