"""The chosen settings, as a file for `train --config`."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tomli_w

from line_spark.errors import redact
from line_spark.fs import Location
from line_spark.store.outputs import require_file_writable

_MARK = "# Written by line-spark tune, for line-spark train --config."
_OF_ONE_RUN = ("version", "as_of")  # every night would be that run again
_ADDRESSES = (
    "edges",
    "exclude_ids",
    "features",
    "work_dir",
    "output",
    "output_table",
    "status_file",
)


def portable(given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as TOML can hold them, without credentials or what belongs to one run."""
    config = {
        name: _value(name, value)
        for name, value in _by_name(given).items()
        if value is not None and name not in (*_OF_ONE_RUN, "relations")
    }
    # In a relation, empty text unsets the run's option.
    relations = [
        {
            name: "" if value is None else _value(name, value)
            for name, value in _by_name(each).items()
        }
        for each in given.get("relations") or []
    ]
    return config | ({"relations": relations} if relations else {})


def has_credentials(given: Mapping[str, Any]) -> bool:
    tables = map(_by_name, [given, *(given.get("relations") or [])])
    addresses = [str(table[name]) for table in tables for name in _ADDRESSES if table.get(name)]
    return any(_public(address) != address for address in addresses)


def as_toml(config: Mapping[str, Any], comments: Sequence[str]) -> str:
    return "\n".join([_MARK, *(f"# {line}" for line in comments), "", tomli_w.dumps(config)])


def require_replaceable(file: Location, inputs: Iterable[str | None], overwrite: bool) -> None:
    require_file_writable(file, _is_ours, inputs, overwrite)


def _is_ours(file: Location) -> bool:
    with contextlib.suppress(ValueError):
        return file.info().size < 2**20 and file.read_text().startswith(_MARK)
    return False


def _by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in values.items()}


def _value(name: str, value: Any) -> Any:
    if type(value) in (bool, int, float):
        return value
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return _public(text) if name in _ADDRESSES else text


def _public(address: str) -> str:
    has_secret = "://" in address and redact(address) != address
    return Location.of(address).public_address if has_secret else address
