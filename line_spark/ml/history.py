"""Which of a store's versions was current at each row's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import require
from line_spark.inputs.times import microseconds, time_of
from line_spark.log import log
from line_spark.parsers import MOST_AHEAD
from line_spark.store.catalog import Store
from line_spark.store.version import Version

_NONE_YET = -1


@dataclass(frozen=True)
class History:
    number: Column  # of each row's version
    needed: dict[int, Version]  # by number
    rows: int

    @classmethod
    def of(cls, rows: DataFrame, time_col: str, store: Store, model: Version) -> "History":
        """It scans the rows' times, so that only the versions that they need are read."""
        name, versions = require(rows, time_col, "asOfCol"), store.accepted()
        if not versions:
            raise InputError(f"{store.root} has no accepted version. Set the param store.")
        if not (kind := dict(rows.dtypes)[name]).startswith(("timestamp", "date", "string")):
            raise InputError(
                f"asOfCol must hold timestamps, dates or ISO text, but '{name}' is {kind}. "
                "Convert it, as with timestamp_seconds."
            )
        time = time_of(rows, Settings(time_col=name))
        starts = [microseconds(datetime.fromisoformat(each.manifest.time)) for each in versions]
        number = F.when(time.isNotNull(), _last_not_after(time, starts, _NONE_YET))
        counts = dict(map(tuple, rows.groupBy(number).count().collect()))
        if None in counts:
            raise InputError(f"{counts[None]:,} rows have no time in '{name}'.")
        needed = {at: versions[at] for at in sorted(counts.keys() - {_NONE_YET})}
        _require_same_space(list(needed.values()), model, name)
        _warn_if_backdated(list(needed.values()))
        return cls(number, needed or {len(versions): model}, sum(counts.values()))


def _last_not_after(time: Column, starts: Sequence[int], before: int) -> Column:
    """A binary search. `before` is the number for a time that is earlier than all of `starts`."""
    if not starts:
        return F.lit(before)
    half = len(starts) // 2
    earlier = _last_not_after(time, starts[:half], before)
    later = _last_not_after(time, starts[half + 1 :], before + half + 1)
    return F.when(time < starts[half], earlier).otherwise(later)


def _require_same_space(versions: list[Version], model: Version, name: str) -> None:
    for version in versions:
        if version.manifest.space_id != model.manifest.space_id:
            raise InputError(
                f"Some rows of '{name}' fall to the version '{version.name}', as of "
                f"{version.manifest.time[:19]}. It is in another space than '{model.name}', so "
                "their vectors cannot be compared. Leave those rows out, or backfill one space."
            )


def _warn_if_backdated(versions: list[Version]) -> None:
    for version in versions:
        manifest = version.manifest
        late = datetime.fromisoformat(manifest.created) - datetime.fromisoformat(manifest.time)
        if late > MOST_AHEAD and (manifest.features or not manifest.times):
            log.warning(
                f"The version '{version.name}' was trained {late.days} days after its time, on "
                "edges or features that have no times. Any later rows leak into these vectors."
            )
            return
