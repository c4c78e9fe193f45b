"""The times that a table's rows cover, and how late its newest row is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from line_spark.config import Settings
from line_spark.inputs.times import microseconds, moment_at, window_of
from line_spark.parsers import instant
from line_spark.store.figures import Freshness
from line_spark.store.manifest import TimeRange
from line_spark.store.version import Version

_HOUR = 3_600_000_000  # microseconds
_RECENT_HOURS = 60 * 24  # in which pauses are looked for


@dataclass(frozen=True)
class RowTimes:
    """Microseconds since 1970."""

    earliest: int
    latest: int
    hours: np.ndarray  # the last of those that have a row

    @classmethod
    def of(cls, earliest: np.ndarray, latest: np.ndarray) -> "RowTimes":
        hours = np.concatenate([earliest, latest]) // _HOUR
        hours = hours[hours > hours.max() - _RECENT_HOURS]
        present = np.flatnonzero(np.bincount(hours - hours.min()))
        return cls(int(earliest.min()), int(latest.max()), hours.min() + present)

    @classmethod
    def joined(cls, parts: Sequence["RowTimes"]) -> "RowTimes":
        hours = np.unique(np.concatenate([each.hours for each in parts]))
        return cls(
            min(each.earliest for each in parts),
            max(each.latest for each in parts),
            hours[hours > hours[-1] - _RECENT_HOURS],
        )


def time_range(times: RowTimes, settings: Settings) -> TimeRange:
    start, end = window_of(settings)
    earliest, latest = (instant(moment_at(each)) for each in (times.earliest, times.latest))
    return TimeRange(instant(start) if start else None, instant(end), earliest, latest)


def freshness_of(times: RowTimes, settings: Settings, parent: Version | None) -> Freshness:
    lag = (microseconds(window_of(settings)[1]) - times.latest) / _HOUR
    before = parent.manifest.gate.freshness if parent else None
    # The least so far, so that a table that has stopped cannot creep past the gate hour by hour.
    # A limit of the user's own says that the table's habits have changed.
    is_new_habit = settings.max_lag or settings.gate == "off"
    usual = min(lag, before.usual_lag) if before and not is_new_habit else lag
    pauses = np.sort(np.diff(times.hours))
    return Freshness(lag, usual, pause=float(pauses[-2]) if len(pauses) > 1 else 0)
