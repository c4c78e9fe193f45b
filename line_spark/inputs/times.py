"""Each row's time: leaving out the rows outside the window, and weighing the rest by their age."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, quoted, require
from line_spark.parsers import duration_of, now

_HAS_ZONE = r"[T ]\d\d:.*(Z|[+-]\d\d(:?\d\d)?)$"
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(microseconds=1)
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# A number is taken for an epoch time only if it lies between these. No two units then overlap, and
# a date written as 20270131 or 2027013102 fits none.
_EARLIEST_GUESSED, _GUESSED_AHEAD = datetime(1980, 1, 1, tzinfo=timezone.utc), timedelta(days=366)


@dataclass(frozen=True)
class _Clock:
    """How one column holds times."""

    microseconds: Column  # since 1970; null for a cell that is no time
    # Spark can push this down to skip partitions and row groups. It holds for every row that is in
    # the window or has no time, and may hold for others.
    may_matter: Column


def selected(rows: DataFrame, settings: Settings) -> DataFrame:
    """The rows that --where and the window choose. A row with no time stops the run."""
    rows = rows.where(settings.where) if settings.where else rows
    if not settings.time_col:
        return rows
    clock, (start, end) = _clock(rows, settings), window_of(settings)
    name = require(rows, settings.time_col, "--time-col")
    cell = F.coalesce(column(name).cast("string"), F.lit("null"))
    refusal = F.raise_error(F.concat(F.lit(f"'{name}' has a value that is not a time: "), cell))
    inside = clock.microseconds < microseconds(end)
    if start:
        inside &= clock.microseconds >= microseconds(start)
    return rows.where(clock.may_matter).where(F.coalesce(inside, refusal))


def time_of(rows: DataFrame, settings: Settings) -> Column:
    """In microseconds since 1970."""
    return _clock(rows, settings).microseconds


def decay(time: Column, settings: Settings) -> Column:
    """The factor of --half-life."""
    age = microseconds(window_of(settings)[1]) - time
    return F.pow(F.lit(0.5), age / (duration_of(str(settings.half_life)) / _MICROSECOND))


def window_of(settings: Settings) -> tuple[datetime | None, datetime]:
    """Its start is inside it, and its end is not."""
    end = datetime.fromisoformat(settings.as_of or now())
    return (end - duration_of(settings.window) if settings.window else None), end


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment_at(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _unit_of(rows: DataFrame, settings: Settings) -> str:
    """--time-unit, or else what one row shows it to be. Rows that disagree are refused later."""
    name = require(rows, str(settings.time_col), "--time-col")
    kind = dict(rows.dtypes)[name]
    if settings.time_unit != "auto" or not kind.startswith((*_NUMBERS, "string")):
        return settings.time_unit
    rows = rows.where(settings.where) if settings.where else rows
    first = rows.select(column(name).cast("string")).dropna().first()
    if not (first and re.fullmatch(r"-?[\d.]+(E\d+)?", first[0])):
        return "auto"
    for unit in _NANOSECONDS:
        least, most = _plausible(unit)
        if least <= float(first[0]) <= most:
            return unit
    raise InputError(
        f"What time is {first[0]} in '{name}'? Add --time-unit s, ms, us or ns if it counts from "
        "1970, or --time-unit yyyymmdd if it is a date."
    )


def _plausible(unit: str) -> tuple[int, int]:
    latest = datetime.now(timezone.utc) + _GUESSED_AHEAD
    return _in_unit(_EARLIEST_GUESSED, unit), _in_unit(latest, unit)


def _in_unit(moment: datetime, unit: str) -> int:
    return microseconds(moment) * 1000 // _NANOSECONDS[unit]


def _clock(rows: DataFrame, settings: Settings) -> _Clock:
    name = require(rows, str(settings.time_col), "--time-col")
    kind = dict(rows.dtypes)[name]
    if kind in ("timestamp", "timestamp_ntz", "date"):
        return _typed_clock(name, kind, settings)
    if not kind.startswith((*_NUMBERS, "string")):
        raise InputError(
            f"--time-col must hold timestamps, dates, ISO text or numbers, but '{name}' is {kind}."
        )
    unit = _unit_of(rows, settings)
    if unit == "auto":
        return _Clock(_parsed(f"cast({quoted(name)} as string)"), F.lit(True))
    if unit == "yyyymmdd":
        text = f"regexp_replace(cast({quoted(name)} as string), '^(....)(..)(..)$', '$1-$2-$3')"
        return _Clock(_parsed(text), F.lit(True))
    return _epoch_clock(name, kind, unit, settings)


def _parsed(text: str) -> Column:
    """From SQL for ISO text. With no zone it is in UTC, whatever the session's zone."""
    text = f"regexp_replace({text}, '([T ]..:..)([Z+-])', '$1:00$2')"  # Spark wants the seconds
    in_utc = f"concat(cast(try_cast({text} as timestamp_ntz) as string), 'Z')"
    time = F.when(F.expr(text).rlike(_HAS_ZONE), F.expr(f"try_cast({text} as timestamp)"))
    time = time.otherwise(F.expr(f"try_cast({in_utc} as timestamp)"))
    is_whole = F.expr(text).rlike(r"^\d{4}-\d\d?-\d")  # Spark takes 2027 for a date
    return F.unix_micros(F.when(is_whole, time))


def _typed_clock(name: str, kind: str, settings: Settings) -> _Clock:
    def literal(moment: datetime) -> Column:
        text = (
            moment.isoformat() if kind == "timestamp" else moment.replace(tzinfo=None).isoformat()
        )
        return F.lit(text).cast(kind)

    start, end = window_of(settings)
    cell = column(name)
    time = {
        "timestamp": F.unix_micros(cell),
        "timestamp_ntz": _parsed(f"cast({quoted(name)} as string)"),
        "date": F.unix_date(cell).cast("long") * (timedelta(days=1) // _MICROSECOND),
    }[kind]
    return _Clock(time, _between(cell, literal(start) if start else None, literal(end)))


def _epoch_clock(name: str, kind: str, unit: str, settings: Settings) -> _Clock:
    number = F.expr(f"try_cast({quoted(name)} as decimal(29, 9))")
    time = F.floor(number * _NANOSECONDS[unit] / 1000)
    time = F.when(F.abs(time) < microseconds(datetime(9999, 1, 1, tzinfo=timezone.utc)), time)
    start, end = window_of(settings)
    may_matter = _between(
        column(name),
        F.lit(_in_unit(start, unit)) if start else None,
        F.lit(_in_unit(end, unit) + 1),
    )
    if settings.time_unit == "auto":  # a row in another unit would silently fall outside the window
        least, most = _plausible(unit)
        time = F.when(number.between(least, most), time)
        may_matter |= (column(name) < least) | (column(name) > most)
    return _Clock(time.cast("long"), F.lit(True) if kind == "string" else may_matter)


def _between(cell: Column, start: Column | None, end: Column) -> Column:
    inside = cell <= end if start is None else cell.between(start, end)
    return inside | cell.isNull()
