"""Packs: immutable work files, each a sequence of parcels that can be read one at a time.

A parcel is a few named arrays. A pack is an Arrow IPC file with a one-row batch for each parcel,
so a reader fetches only its own bytes, and a truncated file has no footer and does not open.
"""

import itertools
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from line_spark.errors import LineError
from line_spark.fs import Location, side_by_side

Parcel = dict[str, Any]  # numpy vectors and matrices; "id" is an Arrow array


class DamagedWorkError(LineError):
    """A work file is missing or incomplete."""


def write_pack(folder: Location, parcels: Iterable[Parcel]) -> Location:
    """Each attempt of a task writes under a new name, so retries cannot mix their output."""
    pack = folder / f"{uuid.uuid4().hex}.arrow"
    batches = (
        pa.record_batch({name: _wrap(array) for name, array in parcel.items()})
        for parcel in parcels
    )
    first = next(batches)
    with pack.writer() as stream, pa.ipc.new_file(stream, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
    return pack


def read_parcel(pack: Location, index: int = 0, names: Sequence[str] = ()) -> Parcel:
    """One parcel, or the named arrays of it. The arrays are read-only."""
    with _opened(pack) as stream:
        reader = pa.ipc.open_file(stream)
        if names:
            wanted = [reader.schema.get_field_index(name) for name in names]
            reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        return _parcel(reader.get_batch(index))


def read_parcels(packs: Sequence[Location], index: int) -> list[Parcel]:
    """The same parcel of each pack."""
    return side_by_side(partial(read_parcel, index=index), packs)


def read_pack(pack: Location) -> list[Parcel]:
    """Every parcel, in one read."""
    with _opened(pack) as stream:
        reader = pa.ipc.open_file(stream.read_buffer())
        return [_parcel(reader.get_batch(index)) for index in range(reader.num_record_batches)]


def is_whole(pack: Location) -> bool:
    try:
        with _opened(pack) as stream:
            pa.ipc.open_file(stream)
    except DamagedWorkError:
        return False
    return True


@contextmanager
def _opened(pack: Location) -> Iterator[pa.NativeFile]:
    try:
        with pack.reader() as stream:
            yield stream
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise DamagedWorkError(
            f"The work file {pack} is missing or incomplete ({error}). Run the job again."
        ) from None


def _parcel(batch: pa.RecordBatch) -> Parcel:
    return {name: _unwrap(name, batch.column(name).values) for name in batch.schema.names}


def post(folder: Location, recipients: np.ndarray, count: int, columns: Parcel) -> Location:
    """Write a pack whose parcel r holds, in their order, the rows addressed to recipient r."""
    if count == 1:
        return write_pack(folder, [columns])
    order = np.argsort(recipients.astype(np.uint16), kind="stable")
    ends = np.cumsum(np.bincount(recipients, minlength=count))
    return write_pack(folder, (take(columns, rows) for rows in np.split(order, ends[:-1])))


def collect(packs: Sequence[Location], recipient: int) -> Parcel:
    """What every pack holds for one recipient, joined in the packs' order."""
    return join(read_parcels(packs, recipient))


def join(parcels: Sequence[Parcel]) -> Parcel:
    return {
        name: (pa.concat_arrays if name == "id" else np.concatenate)([p[name] for p in parcels])
        for name in parcels[0]
    }


def take(parcel: Parcel, rows: np.ndarray) -> Parcel:
    return {
        name: array.take(rows) if name == "id" else array.take(rows, axis=0)
        for name, array in parcel.items()
    }


def _wrap(array: Any) -> pa.Array:
    if isinstance(array, np.ndarray):
        values = pa.array(array.reshape(-1))
        array = (
            values if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(values, array.shape[1])
        )
    return pa.LargeListArray.from_arrays([0, len(array)], array)


def _unwrap(name: str, array: pa.Array) -> Any:
    if name == "id":
        return array
    if pa.types.is_fixed_size_list(array.type):
        return array.values.to_numpy().reshape(-1, array.type.list_size)
    return array.to_numpy(zero_copy_only=False)
