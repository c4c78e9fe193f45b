"""Reading typed records back from JSON."""

import dataclasses
import types
import typing
from typing import Any, TypeVar

Record = TypeVar("Record")


def from_json(kind: type[Record], saved: dict[str, Any]) -> Record:
    """The inverse of `dataclasses.asdict`.

    Unknown keys are ignored and missing ones take their defaults, so a file stays readable when a
    field is added or dropped.
    """
    fields = typing.get_type_hints(kind)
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
