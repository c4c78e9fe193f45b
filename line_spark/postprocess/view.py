"""The catalog view that follows the published version."""

import os

from pyspark.sql import SparkSession

from line_spark.errors import InputError, LineError
from line_spark.inputs.columns import quoted, reading
from line_spark.log import log
from line_spark.store.catalog import Store
from line_spark.store.lease import Run
from line_spark.store.tables import EMBEDDINGS

_EMBEDDED_METASTORE = "metastore_db"


def require_view_possible(spark: SparkSession, name: str, run: Run) -> None:
    """Try all that `point_view` will need, on a view beside the real one, before LATEST can move."""
    trial = _quoted(name + "_" + run.name.replace("-", "_"))
    with reading(f"the store as the view {name}"):
        if spark.catalog.tableExists(_quoted(name)) and not _is_view(spark, name):
            raise InputError(f"--output-table {name} is a table, and only a view can be repointed.")
        spark.read.load((run.file.parent).spark_path, "binaryFile").inputFiles()
        spark.sql(f"CREATE VIEW {trial} AS SELECT 1 AS one").collect()
        spark.sql(f"DROP VIEW {trial}").collect()
    if os.path.isdir(_EMBEDDED_METASTORE):
        place = os.path.abspath(_EMBEDDED_METASTORE)
        if spark.conf.get("spark.submit.deployMode", None) == "cluster":
            raise InputError(
                f"No metastore is configured, so the view {name} would be kept in {place} and "
                "vanish with the driver. Set spark.hadoop.hive.metastore.uris."
            )
        log.info(f"The view {name} is kept in {place}, since no metastore is configured.")


def point_view(spark: SparkSession, name: str, store: Store) -> None:
    """Point the view at the published version. CREATE OR REPLACE would drop it for a moment."""
    pointed = None
    try:
        while (version := store.open()).name != pointed:  # another run may publish meanwhile
            with reading(f"{version.folder} as the view {name}"):
                verb = "ALTER" if spark.catalog.tableExists(_quoted(name)) else "CREATE"
                files = quoted((version.folder / EMBEDDINGS).spark_path)
                spark.sql(f"{verb} VIEW {_quoted(name)} AS SELECT * FROM parquet.{files}").collect()
            pointed = version.name
    except InputError as error:  # LATEST has moved, so this must be retried and not given up
        raise LineError(
            f"LATEST has moved, but the view has not. Run this again.\n{error}"
        ) from None


def _quoted(name: str) -> str:
    return ".".join(quoted(part.strip("`")) for part in name.split("."))


def _is_view(spark: SparkSession, name: str) -> bool:
    return spark.catalog.getTable(_quoted(name)).tableType == "VIEW"
