import re

import pyspark
import pytest

from tests.helpers import run
from tests.lake.conftest import TOOLS

SCRIPT = """
import resource
from functools import partial
from line_spark.spark import resources, session

spark = session.start_session()
limit = spark.sparkContext.range(1).map(lambda _: resource.getrlimit(resource.RLIMIT_AS)[0]).first()
get, release = partial(resources.setting, spark), resources._release(spark)
print("gigabytes:", limit >> 30, resources.cluster_resources(get, "yarn", release, 8).memory >> 30)
"""


@pytest.mark.parametrize(
    "home", [TOOLS / "spark-4.1/pyspark", pyspark.__path__[0]], ids=["4.1", "newest"]
)
def test_the_planner_knows_the_limit_that_spark_gives_a_worker(home, tmp_path):
    (tmp_path / "show.py").write_text(SCRIPT)
    settings = [
        "executor.cores=8",
        "task.cpus=8",
        "executor.pyspark.memory=32g",
        "ui.enabled=false",
    ]
    log = run(
        *(f"{home}/bin/spark-submit", "--master=local[8]"),
        *(f"--conf=spark.{each}" for each in settings),
        tmp_path / "show.py",
        env={"SPARK_HOME": str(home)},
    )
    limit, planned = map(int, re.search(r"gigabytes: (\d+) (\d+)", log).groups())
    assert planned == limit - 3
