"""Finding users' columns by name, and telling their faults from the cluster's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.errors import InputError

# What Spark's messages say when the fault is in the user's files or SQL, not in the cluster.
_USERS_FAULTS = (
    "AnalysisException",
    "ParseException",
    "DATA_SOURCE_NOT_FOUND",
    "No FileSystem for scheme",
    "ClassNotFoundException",
    "CANNOT_READ_FILE_FOOTER",
    "not a Parquet file",
    "footer is too large",  # in a table whose log has the file's former size
    "corrupted file",
    "can not read class org.apache.parquet.format",
    "ParquetDecodingException",
    "FAILED_TO_UNCOMPRESS",
    "ZstdException",
    "ChecksumException",
    "PARQUET_COLUMN_DATA_TYPE_MISMATCH",
    "Parquet column cannot be converted",
    "Permission denied",
    "CAST_INVALID_INPUT",
    "DIVIDE_BY_ZERO",
    "has a value that is not a time",
    "ARITHMETIC_OVERFLOW",
    "Unexpected end of input stream",
    "incorrect header check",
    "not a gzip file",
    "CANNOT_MERGE_SCHEMAS",
    "Failed merging schema",
    "Conflicting directory structures",
    "Conflicting partition column names",
)
_PASSING_FAULTS = (
    "java.net.Socket",
    "java.net.ConnectException",
    "java.net.NoRouteToHostException",
    "java.net.UnknownHostException",
    "javax.net.ssl.SSLException",
    "ConnectionClosedException",
    "NoHttpResponseException",
    "TimeoutException",
    "TTransportException",
    "Unable to execute HTTP request",
    "Service Unavailable",
    "ThrottledException",
    "Status Code: 50",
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


def missing_column_error(file: str, name: str) -> InputError:
    return InputError(
        f"{file} has no column '{name}', though other files of the table have.\n"
        "Mend it or leave it out. For a weight, --weight-expr can fill the gap, as in "
        f'"coalesce({name}, 1)".'
    )


def resolved(frame: DataFrame) -> DataFrame:
    """Raise now what is wrong with the frame's source. Spark Connect looks only when asked."""
    _ = frame.schema
    return frame


def is_users_fault(error: Exception) -> bool:
    """Whether this is a failure of Spark's that no retry can mend."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if not kinds & {"PySparkException", "Py4JJavaError"}:
        return False
    # Spark wraps a failed request in the same errors as a damaged file or an unknown table.
    trace = getattr(error, "getStackTrace", lambda: getattr(error, "stackTrace", ""))()
    if any(sign in f"{error} {trace}" for sign in _PASSING_FAULTS):
        return False
    return any(fault in kinds or fault in str(error) for fault in _USERS_FAULTS)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Tell a fault in the user's table or SQL in one line. Any other failure stays as it is."""
    try:
        yield
    except Exception as error:
        if not is_users_fault(error):
            raise
        lines = [line for line in str(error).splitlines() if line.strip()]
        causes = [line for line in lines if any(fault in line for fault in _USERS_FAULTS)]
        cause = (causes or lines)[0].strip()[:600]
        file = re.search(r"error while reading file (\S+?)\.(\s|$)", str(error))
        if file and file[1] not in cause:
            cause = f"in {file[1]}: {cause}"
        raise InputError(f"Cannot read {what}: {cause}") from None
