"""The gate's verdicts on broken and sound nights: `python -m benchmarks.gate GRAPH_FOLDER...`.

The parent is trained on a random three quarters of each graph's rows; the rest are its future.
Options after `--` are settings, such as `-- bipartite order=2`.
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from pyspark.sql import SparkSession

from benchmarks.nights import BROKEN, SOUND
from line_spark.config import Settings
from line_spark.errors import GateError
from line_spark.pipeline import train
from line_spark.spark.session import start_session


def verdicts(spark: SparkSession, graph: Path, options: dict[str, Any]) -> dict[str, str]:
    shuffled = pd.read_parquet(graph / "edges.parquet").sample(frac=1, random_state=0)
    known = len(shuffled) * 3 // 4
    with tempfile.TemporaryDirectory() as folder:
        places = {"edges": f"{folder}/edges.parquet", "output": f"{folder}/store"}

        def verdict(rows: pd.DataFrame, **more: Any) -> str:
            rows.to_parquet(places["edges"], index=False)
            try:
                report = train(spark, Settings.parse(places | options | more)).manifest.gate
            except GateError as error:
                limits = dict.fromkeys(re.findall(r"\((--[a-z-]+)", str(error)))
                return f"stopped: {', '.join(limits) or error}"
            figures = report.summary()
            return f"passed: {figures['new-edge AUC']}, {figures['drift']}"

        found = {"the first night": verdict(shuffled[:known])}
        for name, night in (BROKEN | SOUND).items():
            found[name] = verdict(night(shuffled[:known], shuffled[known:]), no_publish=True)
    return found


def main(arguments: list[str]) -> None:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    pairs = (option.partition("=") for option in arguments[split + 1 :])
    options = {name: value or True for name, _, value in pairs}
    spark = start_session()
    for graph in map(Path, arguments[:split]):
        for night, verdict in verdicts(spark, graph, options).items():
            print(f"{graph.name} | {night} | {verdict}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
