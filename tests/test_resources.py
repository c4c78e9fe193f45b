import pytest

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.spark.resources import cluster_resources, require_room
from tests.helpers import fit, plan_for

BIG = {"executor.cores": "8", "task.cpus": "8"}


def resources(master, settings, release=(4, 3)):
    def get(name, default):
        return settings.get(name.removeprefix("spark."), default)

    return cluster_resources(get, master, release, registered_cores=2)


@pytest.mark.parametrize(
    ("master", "settings", "release", "megabytes"),
    [
        ("yarn", {}, (4, 3), 384),
        ("yarn", {"executor.memory": "20g", "executor.cores": "2"}, (4, 3), 1024),
        ("yarn", {"executor.memory": "8g", "executor.memoryOverheadFactor": "0.5"}, (4, 3), 4096),
        ("k8s://https://host", {"executor.memory": "10Gi"}, (4, 3), 4096),
        ("spark://host:7077", {}, (4, 3), 4096),
        ("yarn", BIG | {"executor.memoryOverhead": "2048"}, (4, 3), 2048),
        ("yarn", BIG | {"executor.pyspark.memory": "32g"}, (4, 3), 29 * 1024),
        ("yarn", BIG | {"executor.pyspark.memory": "32g"}, (4, 2), 1024),
        ("yarn", BIG | {"executor.pyspark.memory": "32g"}, (3, 5), 1024),
        ("yarn", {"executor.memoryOverhead": "16GiB", "task.cpus": "0.5"}, (4, 3), 8192),
    ],
)
def test_a_tasks_memory(master, settings, release, megabytes):
    assert resources(master, settings, release).memory == megabytes * 2**20


@pytest.mark.parametrize(
    ("master", "more", "cores"),
    [
        ("yarn", {}, 256),
        ("k8s://https://host", {"default.parallelism": "1000"}, 256),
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


def test_a_task_with_a_fraction_of_a_core_gets_a_plan():
    cluster = resources("yarn", {"task.cpus": "0.5", "executor.memoryOverhead": "4g"})
    assert plan_for(1000, resources=cluster, storage=2**29).threads == 1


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
