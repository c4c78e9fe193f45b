import json
import sys

import pyspark

from tests.cluster.conftest import QUICK, assert_trained
from tests.helpers import JOB, ROOT, run
from tests.lake.hadoop import start_hadoop


def test_cluster_mode_with_the_edges_on_hdfs(serve, edges, tmp_path):
    hadoop = start_hadoop(serve, tmp_path / "hadoop")
    run(*hadoop.java("fs.FsShell"), "-put", edges, "/edges.parquet")
    # Only YARN's own lines, so that the memory settings are Spark's defaults.
    lines = (ROOT / "conf/cluster.conf").read_text().splitlines()
    settings = ["=".join(line.split()) for line in lines if line.startswith("spark.yarn.")]
    settings += [
        f"spark.pyspark.python={sys.executable}",
        f"spark.yarn.jars=local:{pyspark.__path__[0]}/jars/*",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP=127.0.0.1",
        "spark.ui.enabled=false",
    ]
    store, status = tmp_path / "store", tmp_path / "status.json"

    def submit(*more, expect):
        run(
            *("spark-submit", "--master=yarn", "--deploy-mode=cluster"),
            *(f"--conf={each}" for each in [*settings, *more]),
            *(JOB, *QUICK, "--rounds=2", f"--edges={hadoop.hdfs}/edges.parquet"),
            *("--output", store, "--status-file", status),
            env=hadoop.env,
            expect=expect,
        )
        return json.loads(status.read_text())

    refused = submit(expect=1)  # YARN loses the exit code
    assert (refused["exit_code"], refused["outcome"]) == (2, "bad_input")
    assert "384 MB" in refused["message"]
    assert "Raise spark.executor.memoryOverhead to 2g" in refused["message"]
    assert hadoop.attempts() == 1

    done = submit("spark.executor.memoryOverhead=2g", expect=0)
    assert (done["outcome"], done["published"]) == ("success", True)
    assert assert_trained(store).version.name == done["version"]
    log = "".join(each.read_text() for each in tmp_path.glob("server-*.log"))
    assert "Physical memory check enabled: true" in log
    assert "beyond the 'PHYSICAL' memory limit" not in log
