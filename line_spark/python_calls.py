"""What a public Python call shows its caller: real parameters, and errors that name them.

Messages are written once, with the command line's flags. A Python call respells those.
"""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import fields
from typing import ParamSpec, TypeVar

from line_spark.config import Settings
from line_spark.errors import LineError
from line_spark.parsers import switch, text

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
OPTIONS = {option.name: option for option in fields(Settings)}
# In quotes, it is one of the user's ids or names.
_FLAG = re.compile(r"""(?<![\w'"-])--(?P<name>[a-z]+(?:-[a-z]+)*)(?: (?P<next>[\w.+:-]*\w))?""")
_PHRASES = {"[[relations]] of --config": "relations", "[[relations]]": "relations"}
_RENAMED = {"type": "side", "faiss": "column"}
_OTHER_NAMES = ("relation", "side", "column", "overwrite", "test", "labels", "hold_out")
_spelling_is_chosen = ContextVar("spelling_is_chosen", default=False)


def camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def in_python_terms(message: str, parameters: Collection[str] = ()) -> str:
    """A flag becomes one of these parameters if it can, and else a param of `LINE`."""

    def respelled(flag: re.Match[str]) -> str:
        name = _RENAMED.get(flag["name"], flag["name"].replace("-", "_"))
        if name not in (*parameters, *OPTIONS, *_OTHER_NAMES):  # spark-submit's own
            return flag[0]
        spelled = camel_case(name) if name in OPTIONS and name not in parameters else name
        return spelled + _argument(name, flag["next"])

    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _FLAG.sub(respelled, message)


def _argument(name: str, word: str | None) -> str:
    """The word after a flag: as its value if it is one, and else as the rest of the sentence."""
    parse, rest = (Settings.parser(name) if name in OPTIONS else text), f" {word}" if word else ""
    if parse is switch or name == "overwrite":
        return rest if word in ("was", "must") else f"=True{rest}"
    if word and (parse is not text or name in ("side", "column")):
        with contextlib.suppress(ValueError):
            return f"={parse(word)!r}"
    return rest


@contextlib.contextmanager
def outermost_call() -> Iterator[None]:
    """Calls inside leave messages as they are, so that the outermost one decides their spelling."""
    token = _spelling_is_chosen.set(True)
    try:
        yield
    finally:
        _spelling_is_chosen.reset(token)


def python_call(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if _spelling_is_chosen.get():
            return function(*arguments, **options)
        try:
            with outermost_call():
                return function(*arguments, **options)
        except LineError as error:
            error.args = (in_python_terms(str(error), inspect.signature(function).parameters),)
            raise

    return call


def settings_as_parameters(
    names: Iterable[str], spell: Callable[[str], str] = str
) -> list[inspect.Parameter]:
    kind = inspect.Parameter.KEYWORD_ONLY
    return [
        inspect.Parameter(spell(name), kind, default=option.default, annotation=option.type)
        for name in names
        for option in [OPTIONS[name]]
    ]


def taking(
    parameters: Iterable[inspect.Parameter],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Show these in the place of a function's `**options`, to `help` and to completion."""

    def declare(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        others = [each for each in parameters if each.name not in signature.parameters]
        function.__signature__ = signature.replace(parameters=[*own, *others])  # type: ignore[attr-defined]
        return function

    return declare
