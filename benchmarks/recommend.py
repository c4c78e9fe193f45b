"""Recall@20 of link vectors beside `implicit`'s ALS, on a folder with edges.parquet and test.parquet."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.measure import measure
from benchmarks.speed import JOB
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.measures import measure as measure_ranks
from line_spark.analysis.rank_counts import ItemLists, RankCounts, RankingTask, user_blocks


def compare(folder: Path, scratch: Path) -> None:
    run = measure(
        [
            "spark-submit",
            JOB,
            "--edges",
            folder / "edges.parquet",
            "--output",
            scratch / "links",
            "--bipartite",
        ]
    )
    model = Embeddings.open(scratch / "links")
    users, items = (np.flatnonzero(model.sides == side) for side in (0, 1))

    def pairs(name: str) -> tuple[np.ndarray, np.ndarray]:
        table = pd.read_parquet(folder / name)
        src, dst = model.rows(table.src), model.rows(table.dst, "dst")
        known = (src >= 0) & (dst >= 0)
        return np.searchsorted(users, src[known]), np.searchsorted(items, dst[known])

    known, tested = pairs("edges.parquet"), pairs("test.parquet")
    started = time.perf_counter()
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(factors=128, alpha=30, regularization=60, random_state=0)
        als.fit(csr_matrix((np.ones(len(known[0]), np.float32), known)), show_progress=False)
    tools = {
        "line-spark": (
            run.seconds,
            model.column("query", rows=users),
            model.column("target", rows=items),
        ),
        "implicit ALS": (time.perf_counter() - started, als.user_factors, als.item_factors),
    }
    asked, askers = np.unique(tested[0], return_inverse=True)
    theirs = np.isin(known[0], asked)
    links = ItemLists.of(askers, tested[1], len(asked))
    left_out = ItemLists.of(np.searchsorted(asked, known[0][theirs]), known[1][theirs], len(asked))
    task = RankingTask(len(items), links, left_out, links.lengths, 20)
    print("| | Recall@20 | Seconds |\n|---|--:|--:|")
    for name, (seconds, queries, targets) in tools.items():
        counts = RankCounts.empty(task)
        for some in user_blocks(task.users, task.candidates):
            counts.add_whole_rows(task, queries[asked[some]] @ targets.T, some.start)
        recall = measure_ranks(task, counts).scores(name).recall.value
        print(f"| {name} | {recall:.4f} | {seconds:.0f} |")
