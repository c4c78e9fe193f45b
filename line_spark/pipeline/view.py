"""The catalog view that follows the published version."""

from pyspark.sql import SparkSession

from line_spark.inputs.columns import quoted, reading
from line_spark.store.version import EMBEDDINGS, Version


def point_view(spark: SparkSession, name: str, version: Version) -> None:
    """One catalog update, so readers of the view never see it missing or partial."""
    view = ".".join(quoted(part.strip("`")) for part in name.split("."))
    with reading(f"{version.folder} as the view {name}"):
        files = quoted(str(version.folder / EMBEDDINGS))
        spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM parquet.{files}").collect()
