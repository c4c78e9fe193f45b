import pytest

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.spark.resources import cluster_resources, require_room
from tests.helpers import fit

BIG = {"executor.cores": "8", "task.cpus": "8"}


def resources(master, settings, is_spark_3=False):
    def get(name, default):
        return settings.get(name.removeprefix("spark."), default)

    return cluster_resources(get, master, is_spark_3, registered_cores=2)


@pytest.mark.parametrize(
    ("master", "settings", "is_spark_3", "megabytes"),
    [
        ("yarn", {}, False, 384),
        ("yarn", {"executor.memory": "20g", "executor.cores": "2"}, False, 1024),
        ("yarn", {"executor.memory": "8g", "executor.memoryOverheadFactor": "0.5"}, False, 4096),
        ("k8s://https://host", {"executor.memory": "10Gi"}, False, 4096),
        ("spark://host:7077", {}, False, 4096),
        ("yarn", BIG | {"executor.memoryOverhead": "2048"}, False, 2048),
        ("yarn", BIG | {"executor.pyspark.memory": "32g"}, False, 29 * 1024),
        ("yarn", BIG | {"executor.pyspark.memory": "32g"}, True, 1024),
    ],
)
def test_a_tasks_memory(master, settings, is_spark_3, megabytes):
    assert resources(master, settings, is_spark_3).memory == megabytes * 2**20


@pytest.mark.parametrize(
    ("master", "more", "cores"),
    [
        ("yarn", {}, 256),
        ("spark://host:7077", {}, 64),
        (
            "yarn",
            {"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "100"},
            800,
        ),
    ],
)
def test_the_clusters_cores(master, more, cores):
    settings = BIG | {"executor.instances": "32", "cores.max": "64"}
    assert resources(master, settings | more).cores == cores


def test_yarns_default_memory_is_refused_by_name():
    with pytest.raises(InputError, match=r"384 MB(.|\n)*spark\.executor\.memoryOverhead"):
        require_room(resources("yarn", {}))
    require_room(resources("yarn", {"executor.memoryOverhead": "1g"}))


def test_a_store_that_could_lose_latest_is_refused(spark):
    schemes = ["file", "s3", "s3a", "gs", "hdfs", "abfss"]
    safe = [each for each in schemes if Location.of(f"{each}:///store").replaces_atomically]
    assert safe == schemes[:4]
    with pytest.raises(InputError, match="could lose LATEST"):
        fit(spark, None, "mock:///store", edges="edges.parquet")  # pyarrow's, in memory
