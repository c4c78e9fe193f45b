"""Finding users' columns by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.errors import InputError, LineError

# What Spark's messages say when the fault is in the user's files or SQL, not in the cluster.
_USERS_FAULTS = (
    "AnalysisException",
    "ParseException",
    "DATA_SOURCE_NOT_FOUND",
    "No FileSystem for scheme",
    "ClassNotFoundException",
    "CANNOT_READ_FILE_FOOTER",
    "not a Parquet file",
    "PARQUET_COLUMN_DATA_TYPE_MISMATCH",
    "Parquet column cannot be converted",
    "Permission denied",
    "CAST_INVALID_INPUT",
    "DIVIDE_BY_ZERO",
    "ARITHMETIC_OVERFLOW",
    "Unexpected end of input stream",
    "incorrect header check",
    "not a gzip file",
)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column with exactly this name, even if it has dots."""
    return F.col(quoted(name))


def find(frame: DataFrame, name: str) -> str | None:
    """The column with this name, in any case."""
    if name in frame.columns:
        return name
    return next((found for found in frame.columns if found.strip().lower() == name.lower()), None)


def require(frame: DataFrame, name: str, flag: str) -> str:
    found = find(frame, name)
    if found is None:
        raise InputError(
            f"There is no column '{name}'. The columns are: {', '.join(frame.columns)}.\n"
            f"Name the right one with {flag}."
        )
    return found


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Tell a fault in the user's table or SQL in one line. Any other failure stays as it is."""
    try:
        yield
    except LineError:
        raise
    except (PySparkException, Py4JJavaError) as error:
        kinds = [kind.__name__ for kind in type(error).__mro__]
        lines = [line for line in str(error).splitlines() if line.strip()]
        causes = [line for line in lines if any(fault in line for fault in _USERS_FAULTS)]
        if not causes and not set(kinds) & set(_USERS_FAULTS):
            raise
        raise InputError(f"Cannot read {what}: {(causes or lines)[0].strip()[:600]}") from None
