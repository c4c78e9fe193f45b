"""Serving from a trained store with link vectors: `python -m benchmarks.serving STORE [PART...]`.

The part `neighbours` or `recommend` runs that command for every vertex, beside an exact search that
is timed on a sample. The part `commands` times the shorter commands, each from a cold start.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

# Some machines pin an old BLAS kernel, which would slow the exact search. `measure` unpins it too.
os.environ.pop("OPENBLAS_CORETYPE", None)

import numpy as np
import pandas as pd

from benchmarks.measure import measure
from line_spark.analysis.embeddings import Embeddings
from line_spark.schema import SIDES
from line_spark.search.questions import nearest, next_links

COMMAND = [sys.executable, Path(__file__).parent.parent / "jobs" / "run_line.py"]
K, SAMPLE, TILE = 10, 2048, 2048


def whole_job(name: str, store: str, scratch: Path) -> None:
    model = Embeddings.open(store)
    side = "src" if model.version.settings.bipartite else None
    is_links = name == "recommend"
    question = next_links(model.version) if is_links else nearest(model.version, side)[0]
    options = ["--side", side] if side and not is_links else []
    run = measure([*COMMAND, name, store, "-k", K, "--output", scratch / name, *options])
    said = json.loads((scratch / name / "_summary.json").read_text())

    askers, candidates = (
        np.flatnonzero(model.sides == SIDES.index(role.side or "src"))
        for role in (question.askers, question.candidates)
    )
    drawn = np.random.default_rng(0).choice(askers, min(SAMPLE, len(askers)), replace=False)
    queries = model.column(question.askers.column, rows=drawn) * np.float32(question.scale)
    targets = model.column(question.candidates.column, rows=candidates)
    # The products alone, on every core and with all in memory: no exact search can be quicker.
    out, started = np.empty(len(queries) * TILE, np.float32), time.perf_counter()
    for first in range(0, len(targets), TILE):
        tile = targets[first : first + TILE]
        np.matmul(queries, tile.T, out=out[: len(queries) * len(tile)].reshape(-1, len(tile)))
    products = (time.perf_counter() - started) * len(askers) / len(drawn)

    ids, other = model.ids[drawn].tolist(), "recommended" if is_links else "neighbour"
    exact = model.recommend(ids, K, recall=1) if is_links else model.neighbours(ids, K, side=side)
    found = pd.read_parquet(scratch / name, columns=["id", other])
    recall = len(exact.to_pandas().merge(found, on=["id", other])) / len(exact)
    print(
        f"{run.output}\n{name}, {len(askers):,} by {len(candidates):,} by {targets.shape[1]}: "
        f"{run.seconds:.0f} s, against {products:,.0f} s of products ({products / run.seconds:.1f}x). "
        f"Recall {recall:.3f} on {len(ids):,} random vertices; it reported {said['recall']:.3f}. "
        f"Largest Python process: {run.largest_python_bytes / 2**30:.1f} GB."
    )


def commands(store: str, scratch: Path) -> None:
    model = Embeddings.open(store)
    id_ = model.ids[model.sides == 0][0]
    side = ["--side=src"] if model.version.settings.bipartite else []
    export = ["export", store, "--overwrite", "--output"]
    for name, repeats, words in [
        ("`similar`", 3, ["similar", store, id_, *side]),
        ("`recommend --id`", 3, ["recommend", store, "--id", id_]),
        ("`neighbours --id`", 3, ["neighbours", store, "--id", id_, *side]),
        ("`export`", 1, [*export, scratch / "text", *side]),
        ("`export --binary`", 1, [*export, scratch / "binary", "--binary", *side]),
        ("`export --faiss`", 1, [*export, scratch / "index", "--faiss", *side]),
        (
            "`export --faiss target --quantize`",
            1,
            [*export, scratch / "index", "--faiss", "target", "--quantize"],
        ),
    ]:
        runs = [measure([*COMMAND, *words]) for _ in range(repeats)]
        print(f"| {name} | {statistics.median(run.seconds for run in runs):.1f} |", flush=True)
        if "--faiss" in words:
            print((scratch / "index" / "_summary.json").read_text())


if __name__ == "__main__":
    store, *parts = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for part in parts or ["commands", "neighbours", "recommend"]:
            if part == "commands":
                commands(store, Path(folder))
            else:
                whole_job(part, store, Path(folder))
