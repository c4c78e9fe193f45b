"""Delta, Hudi and Iceberg tables, whose folders keep the files of deleted rows."""

from line_spark.errors import InputError

TABLE = "table:"  # before the name of a table in the catalog
LAKES = DELTA, ICEBERG = "delta", "iceberg"  # those that have snapshots, and can be written
# Spark's name for the format, and a glob for what the table's root holds.
MARKERS = {DELTA: "_delta_log", "hudi": ".hoodie", ICEBERG: "metadata/*.metadata.json*"}


def folders_above(file: str) -> list[str]:
    """Each folder that holds a path or a URI, the nearest first, without a final slash."""
    parts = file.split("/")
    top = 3 if "://" in file else 1
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, top - 1, -1)]


def bare_files_error(path: str, lake: str, root: str, advice: str) -> InputError:
    return InputError(
        f"{path} has files of the {lake.title()} table {root}. "
        f"Read as bare Parquet, they would give back deleted rows.\n{advice}"
    )
