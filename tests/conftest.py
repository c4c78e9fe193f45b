import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# For every driver that a test starts. Jobs here are too short to repay the optimising compiler, but
# without it the code cache shrinks to 48 MB, and Spark then compiles the same code again and again.
os.environ.setdefault(
    "SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_configure(config):
    # xdist would start with the files that have most tests, and leave long ones for the end.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    """Files without Spark are short, so they go last, where they even out the workers."""
    with_spark = {item.path for item in items if "spark" in item.fixturenames}
    items.sort(key=lambda item: item.path not in with_spark)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    home = tmp_path_factory.mktemp("spark")
    session = (
        SparkSession.builder.master("local[2,2]")
        .config("spark.ui.enabled", "false")
        .config("spark.python.unix.domain.socket.enabled", "true")  # TCP delays every task
        .config("spark.python.sql.dataFrameDebugging.enabled", "false")
        .config("spark.sql.codegen.cache.maxEntries", "2000")
        .config("spark.sql.ui.explainMode", "simple")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.sql.warehouse.dir", str(home / "warehouse"))
        .config("spark.executorEnv.PYTHONPATH", str(ROOT))
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture
def tasks(spark, tmp_path):
    from line_spark.fs import Location
    from line_spark.spark.session import task_runner

    with task_runner(spark, Location.of(tmp_path / "work")) as runner:
        yield runner


@pytest.fixture
def cli(spark, capsys, monkeypatch):
    """Runs a command in this process, on the tests' session. Returns its code and output."""
    from line_spark.cli import main
    from line_spark.spark import session

    monkeypatch.setattr(session, "start_session", lambda name, catalog: spark)

    def run(*arguments, expect=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == expect, err
        return out + err

    return run


@pytest.fixture(scope="session")
def clubs(spark, tmp_path_factory):
    """The demo graph with its labels and a trained store. Tests must not change them."""
    from line_spark.demo import write_clubs
    from tests.helpers import fit

    folder = tmp_path_factory.mktemp("clubs")
    write_clubs(folder, 480)
    fit(
        spark,
        None,
        folder / "store",
        edges=folder / "edges.parquet",
        order="both",
        link_vectors=True,
        version="v1",
    )
    return folder
