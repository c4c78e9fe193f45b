"""The params of the estimator and the model: each training option, and those of `transform`."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, TypeVar

import numpy as np
from pyspark.ml.param import Param, Params

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.in_memory import is_path
from line_spark.parsers import Parser, one_of, parse_all, text
from line_spark.python_calls import (
    OPTIONS,
    camel_case,
    in_python_terms,
    python_call,
    settings_as_parameters,
)

Self = TypeVar("Self", bound="LINEParams")
TABLES = ("edges", "features", "exclude_ids")  # options that take a Python object as well as a path
SETTINGS = {camel_case(name): name for name in OPTIONS if name != "status_file"}


class Unsaved(str):
    """A table as a param's value. Spark saves params as JSON, and so saves only this text."""

    TEXT = "(a table that was not saved)"
    table: Any

    @classmethod
    def of(cls, value: Any) -> str:
        if is_path(value):
            return os.fspath(value)
        unsaved = cls(cls.TEXT)
        unsaved.table = value
        return unsaved


@dataclass(frozen=True)
class _TransformParam:
    parse: Parser
    help: str


_OF_TRANSFORM = {
    "inputCol": _TransformParam(text, "the ids to look up; else srcCol and dstCol, or else id"),
    "outputCol": _TransformParam(text, "the new column; else vector, or features with `edges`"),
    "side": _TransformParam(text, "the type of inputCol's ids; with bipartite, src or dst"),
    "relation": _TransformParam(text, "the one whose two ends are looked up"),
    "vectorType": _TransformParam(
        one_of("array", "mllib"),
        "array of floats, or mllib for MLlib's stages; else array, or mllib with `edges`",
    ),
    "handleInvalid": _TransformParam(
        one_of("error", "skip", "keep", "null"),
        "for an id with no vector: error, skip the row, keep it with zeros, or null; "
        "else null for arrays and error for mllib",
    ),
    "asOfCol": _TransformParam(
        text, "a column of times: each row gets its vector from the version that was current then"
    ),
    "store": _TransformParam(text, "the store whose versions asOfCol reads; else the model's own"),
}
_HELP = {
    name: in_python_terms(OPTIONS[option].metadata["help"]) for name, option in SETTINGS.items()
} | {name: each.help for name, each in _OF_TRANSFORM.items()}
_HELP["edges"] = "the graph, if `fit` is given other rows, such as labelled ones in a Pipeline"
_HELP["relations"] = "several kinds of edge, each a dict with a name and its own options"
_PARSERS = {name: Settings.parser(option) for name, option in SETTINGS.items()}
_PARSERS |= {name: each.parse for name, each in _OF_TRANSFORM.items()}

TRANSFORM_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)
    for name in _OF_TRANSFORM
]
PARAMETERS = [
    each.replace(annotation=Any) if SETTINGS[each.name] in TABLES else each
    for each in settings_as_parameters(SETTINGS.values(), camel_case)
] + TRANSFORM_PARAMETERS
PARAMETER_HELP = "\n".join(f"    {name}: {meaning}" for name, meaning in _HELP.items())


class LINEParams(Params):
    def __init__(self, **params: Any) -> None:
        super().__init__()
        defaults = {name: OPTIONS[option].default for name, option in SETTINGS.items()}
        self._setDefault(**{name: v for name, v in defaults.items() if v not in (None, ())})
        self.setParams(**params)

    @python_call
    def setParams(self: Self, **params: Any) -> Self:
        """Set any of the constructor's parameters. None puts back the default."""
        for name, value in params.items():
            if name not in _PARSERS and camel_case(name) in _PARSERS:
                raise InputError(f"Params are in camel case: write {camel_case(name)}.")
            parse_all({name: _as_json(name, value)}, _PARSERS, str)
        for name in [name for name, value in params.items() if value is None]:
            self.clear(self.getParam(name))
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def _set(self: Self, **params: Any) -> Self:
        """With edges of its own, this is a stage before a classifier, which has other defaults."""
        super()._set(**params)  # type: ignore[misc]
        if self.isSet("edges"):
            return self._setDefault(outputCol="features", vectorType="mllib")
        return self._setDefault(outputCol="vector", vectorType="array")

    def _param(self, name: str) -> Any:
        """Its value if it was set, and else None."""
        return self.getOrDefault(name) if self.isSet(name) else None

    def _given(self) -> dict[str, Any]:
        """The training options that were set, by their names in `Settings`."""
        given = {option: self._param(name) for name, option in SETTINGS.items()}
        return {option: value for option, value in given.items() if value is not None}


def _as_json(name: str, value: Any) -> Any:
    if value is None:
        return None
    if SETTINGS.get(name, name) in TABLES:
        return Unsaved.of(value)
    if isinstance(value, Mapping):  # an entry of `relations`
        return {key: _as_json(key, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(name, each) for each in value]
    if isinstance(value, date | os.PathLike):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _declare(name: str) -> None:
    """The param, with Spark's usual getter and setter."""

    def get(self: LINEParams) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def set_(self: Self, value: Any) -> Self:
        return self.setParams(**{name: value})

    get.__doc__ = set_.__doc__ = _HELP[name]
    param: Param = Param(Params._dummy(), name, _HELP[name], partial(_as_json, name))
    title = name[0].upper() + name[1:]
    for attribute, value in [(name, param), (f"get{title}", get), (f"set{title}", set_)]:
        setattr(LINEParams, attribute, value)


for _name in _HELP:
    _declare(_name)


def checked(params: LINEParams, name: str) -> Any:
    """A param as it is parsed, or None. A grid's values reach a stage without `setParams`."""
    value = params.getOrDefault(name) if params.isDefined(name) else None
    return parse_all({name: value}, _PARSERS, str)[name]
