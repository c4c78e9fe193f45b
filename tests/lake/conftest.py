import sys

import pytest

from tests.cluster.conftest import edges, serve  # noqa: F401
from tests.helpers import ROOT, run

TOOLS = ROOT / ".tools"
DELTA = {
    "sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "databricks.delta.snapshotPartitions": "1",
    "sql.sources.parallelPartitionDiscovery.parallelism": "2",  # or VACUUM runs 10,000 tasks
}
ICEBERG = {
    "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "sql.catalog.lake.type": "hadoop",
}


def spark_options(jars, settings):
    """The JARs go on the class path, since copying the S3 SDK to each executor takes long."""
    path = ":".join(f"{TOOLS}/jars/{name}/*" for name in jars)
    settings |= {
        "driver.extraClassPath": path,
        "executor.extraClassPath": path,
        "log.level": "ERROR",
    }
    return [f"--conf=spark.{name}={value}" for name, value in settings.items()]


@pytest.fixture
def in_lake(tmp_path):
    """Calls functions of tests/lake/scenarios.py under spark-submit, with a format's JARs."""

    def call(kind, *names):
        env, submit = {"PYTHONPATH": str(ROOT)}, f"{sys.prefix}/bin/spark-submit"
        settings = DELTA | {"ui.enabled": "false"}
        if kind == "iceberg":  # which is not yet built for the newest Spark
            env["SPARK_HOME"] = f"{TOOLS}/spark-4.1/pyspark"
            submit = f"{env['SPARK_HOME']}/bin/spark-submit"
            settings = ICEBERG | {"sql.catalog.lake.warehouse": f"{tmp_path}/lake"}
        script = ROOT / "tests/lake/scenarios.py"
        return run(
            submit, *spark_options([kind], settings), script, kind, *names, env=env, cwd=tmp_path
        )

    return call
