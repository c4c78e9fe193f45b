"""Giving pyarrow the S3 credentials that Spark has, so that they are given once.

Spark passes the driver's AWS_* variables to its own connector, on the executors too. This does the
same for Python's tasks, and turns Spark's `fs.s3a` settings into those variables.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from line_spark.spark.resources import context_of, setting

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_KEYS = {
    "AWS_ACCESS_KEY_ID": "access.key",
    "AWS_SECRET_ACCESS_KEY": "secret.key",
    "AWS_SESSION_TOKEN": "session.token",
}
_SERVER = {"AWS_ENDPOINT_URL": "endpoint", "AWS_REGION": "endpoint.region"}
_FROM_DRIVER = "LINE_SPARK_FROM_DRIVER"  # marks a worker whose keys are not its machine's own


def adopt_spark_settings(spark: "SparkSession") -> None:
    """On the driver. Variables that are already set stay."""
    _adopt(lambda name: setting(spark, name, ""))


def adopt_submitted_settings() -> None:
    """Under spark-submit, for the files that a command opens before it has a session, if ever."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        from pyspark import SparkConf, SparkContext

        SparkContext._ensure_initialized()  # only connects to the JVM, which has the settings
        submitted = SparkConf()
        _adopt(lambda name: submitted.get(name, ""))


def _adopt(get: Callable[[str], str]) -> None:
    for group in (_KEYS, _SERVER):
        if not any(name in os.environ for name in group):
            found = {name: get(f"spark.hadoop.fs.s3a.{key}") for name, key in group.items()}
            if (endpoint := found.get("AWS_ENDPOINT_URL")) and "://" not in endpoint:
                is_plain = get("spark.hadoop.fs.s3a.connection.ssl.enabled") == "false"
                found["AWS_ENDPOINT_URL"] = f"{'http' if is_plain else 'https'}://{endpoint}"
            os.environ.update({name: value for name, value in found.items() if value})


def with_drivers_credentials(
    spark: "SparkSession", task: Callable[Arguments, Result]
) -> Callable[Arguments, Result]:
    """They travel inside the pickled task, and so appear in no setting, plan or log."""
    if not context_of(spark):  # a client's keys are not for a Spark Connect server
        return task
    keys, server = (
        {name: os.environ[name] for name in group if name in os.environ}
        for group in (_KEYS, [*_SERVER, "AWS_DEFAULT_REGION"])
    )

    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if keys and ("AWS_ACCESS_KEY_ID" not in os.environ or _FROM_DRIVER in os.environ):
            os.environ.update(keys | {_FROM_DRIVER: "1"})
        for name, value in server.items():
            os.environ.setdefault(name, value)
        return task(*arguments, **options)

    return run
