"""Typed records: dataclasses that are read back from JSON, or whose fields are arrays."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

Record = TypeVar("Record")
# Resolving them takes about as long as the rest of reading a manifest.
_field_types: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def fields_of(record: Any) -> dict[str, Any]:
    """Of a dataclass, or of a NamedTuple, which is the kind of record that numba takes."""
    if isinstance(record, tuple):
        return record._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def take(record: Record, rows: np.ndarray) -> Record:
    """These rows of each of a record's arrays. A field that is None stays so."""

    def taken(array: Any) -> Any:
        return array.take(rows, axis=0) if isinstance(array, np.ndarray) else array.take(rows)

    arrays = fields_of(record).items()
    return type(record)(**{name: None if array is None else taken(array) for name, array in arrays})


def concat(records: Sequence[Record]) -> Record:
    """One record with the rows of all, which must be at least one."""

    def joined(name: str) -> Any:
        arrays = [getattr(record, name) for record in records]
        if arrays[0] is None:
            return None
        return (
            np.concatenate(arrays)
            if isinstance(arrays[0], np.ndarray)
            else pa.concat_arrays(arrays)
        )

    if len(records) == 1:
        return records[0]
    return type(records[0])(**{name: joined(name) for name in fields_of(records[0])})


def add_up(records: Sequence[Record]) -> Record:
    """One record with the sum of each field."""
    names = fields_of(records[0])
    return type(records[0])(
        **{name: sum(getattr(each, name) for each in records) for name in names}
    )


def from_json(kind: type[Record], saved: dict[str, Any]) -> Record:
    """The inverse of `dataclasses.asdict`.

    Unknown keys are ignored and missing ones take their defaults, so a file stays readable when a
    field is added or dropped.
    """
    fields = _field_types(kind)
    return kind(**{name: _value(fields[name], saved[name]) for name in fields.keys() & saved})


def _value(kind: Any, saved: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if saved is None:
        return None
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return from_json(kind, saved)
    if origin is types.UnionType:
        return _value(arguments[0], saved)
    if origin is list:
        return [_value(arguments[0], item) for item in saved]
    if origin is dict:  # JSON's keys are always text
        return {arguments[0](key): _value(arguments[1], item) for key, item in saved.items()}
    return saved
