"""Leaving out the rows that had not happened yet at --as-of."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.inputs.columns import column, quoted, require

_HAS_ZONE = r"[T ]\d\d:.*(Z|[+-]\d\d(:?\d\d)?)$"


def rows_before(rows: DataFrame, time_col: str, as_of: str) -> DataFrame:
    """A time with no zone is in UTC, whatever the session's zone, and a date is its midnight."""
    name = require(rows, time_col, "--time-col")
    kind, time = dict(rows.dtypes)[name], column(name)
    if kind not in ("timestamp", "timestamp_ntz", "date", "string"):
        raise InputError(
            f"--time-col must hold timestamps, dates or ISO text, but '{name}' is {kind}."
        )
    if kind != "timestamp":
        text = f"cast({quoted(name)} as string)"
        in_utc = f"concat(cast(try_cast({text} as timestamp_ntz) as string), 'Z')"
        time = F.when(
            F.expr(text).rlike(_HAS_ZONE), F.expr(f"try_cast({text} as timestamp)")
        ).otherwise(F.expr(f"try_cast({in_utc} as timestamp)"))
        time = F.when(F.expr(text).rlike(r"^\d{4}-\d\d?-\d"), time)  # Spark takes 2027 for a date
    cell = F.coalesce(column(name).cast("string"), F.lit("null"))
    refusal = F.raise_error(F.concat(F.lit(f"'{name}' has a value that is not a time: "), cell))
    return rows.where(F.coalesce(time < F.lit(as_of).cast("timestamp"), refusal))
