"""Checking one setting's value. A parser raises a ValueError that says what it takes."""

import difflib
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from line_spark.errors import InputError

Parser = Callable[[Any], Any]
MOST_AHEAD = timedelta(days=2)  # of --as-of: enough for tomorrow's date in any time zone
_COUNT_UNITS = {"K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
_TIME_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=36_500)
BYTE_UNITS = {"K": 2.0**10, "M": 2.0**20, "G": 2.0**30, "T": 2.0**40}


def whole(least: int, most: int = 2**62, units: Mapping[str, float] = _COUNT_UNITS) -> Parser:
    def parse(value: Any) -> int:
        text = str(value).strip().upper()
        if units is BYTE_UNITS:
            text = text.removesuffix("B").removesuffix("I")
        try:
            number = int(text) if text.isdigit() else _with_unit(text, units)
        except (ValueError, OverflowError):
            number = least - 1
        if not least <= number <= most:
            limit = f"from {least:,} to {most:,}" if most < 2**62 else f"of at least {least:,}"
            raise ValueError(f"a whole number {limit}")
        return number

    return parse


def _with_unit(text: str, units: Mapping[str, float]) -> int:
    if text[-1:] in units:
        return round(float(text[:-1]) * units[text[-1]])
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def real(least: float, most: float) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            raise ValueError(f"a number from {least:g} to {most:g}")
        return number

    return parse


def one_of(*choices: str, otherwise: Parser | None = None) -> Parser:
    def parse(value: Any) -> Any:
        if str(value) in choices:
            return str(value)
        if not otherwise:
            raise ValueError(" or ".join(choices))
        try:
            return otherwise(value)
        except ValueError as error:
            raise ValueError(f"{', '.join(choices)} or {error}") from None

    return parse


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: Any) -> str:
    if not str(value):
        raise ValueError("some text")
    return str(value)


def instant(value: Any) -> str:
    """A time in UTC, in a form that sorts as text."""
    try:
        moment = datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    except ValueError:
        raise ValueError("a time such as 2027-01-31 or 2027-01-31T02:00:00+01:00") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec="microseconds")


def duration_of(text: str) -> timedelta:
    """There is no unit "m", which could be minutes or months."""
    found = re.fullmatch(rf"(\d{{1,7}}(?:\.\d+)?) ?({'|'.join(_TIME_UNITS)})", text.strip().lower())
    length = timedelta(**{_TIME_UNITS[found[2]]: float(found[1])}) if found else timedelta()
    if not _SHORTEST <= length <= _LONGEST:
        raise ValueError("a length of time such as 90min, 12h, 30d or 2w, of up to 100 years")
    return length


def duration(value: Any) -> str:
    duration_of(str(value))
    return str(value)


def now() -> str:
    return instant(datetime.now(timezone.utc))


def parse_all(
    values: Mapping[str, Any], known: Mapping[str, Parser], shown: Callable[[str], str]
) -> dict[str, Any]:
    """Keys may have hyphens or underscores."""
    parsed = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise InputError(f"Unknown setting '{key}'. Did you mean '{nearest}'?")
        try:
            parsed[name] = None if value is None else known[name](value)
        except ValueError as error:
            raise InputError(f"{shown(name)} must be {error}, not {value!r}.") from None
    return parsed
