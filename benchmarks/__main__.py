import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import recommend, scaling, speed
from line_spark.demo import planted
from line_spark.parsers import whole

parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument(
    "--graph",
    type=Path,
    help="a folder with edges.parquet and labels.parquet; else one is generated",
)
parser.add_argument(
    "--recommend", type=Path, help="a folder with edges.parquet and test.parquet, for ALS"
)
parser.add_argument("--cpp", help="the authors' `line` binary")
parser.add_argument("--grape-python", help="a Python that has grape")
parser.add_argument("--samples", type=whole(10**6), default="50M")
parser.add_argument("--threads", type=int, default=os.cpu_count())
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--skip", nargs="*", default=[], help="peers to leave out")
parser.add_argument("--ours", default="", help="more options for line-spark, as one string")
parser.add_argument(
    "--stages",
    action="store_true",
    help="no peers: one run with --ours, by stage and beside its plan",
)
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    if not options.graph and not options.recommend:
        options.graph = options.recommend = scratch
        edges = planted(50_000, 500_000, 50, mixing=0.35).drop_duplicates()
        edges[:-2000].to_parquet(scratch / "edges.parquet")
        edges[-2000:].to_parquet(scratch / "test.parquet")
        pd.DataFrame({"id": range(50_000)}).eval("label = id % 50").to_parquet(
            scratch / "labels.parquet"
        )
    if options.graph and options.stages:
        scaling.report(options.graph, options.ours, scratch)
    elif options.graph:
        speed.compare(options, scratch)
    if options.recommend:
        recommend.compare(options.recommend, scratch)
