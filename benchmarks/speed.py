"""Second order on one graph, with the same threads, dimensions and negatives, in turns."""

import argparse
import re
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.models import KeyedVectors

from benchmarks.measure import Measured, measure
from line_spark.analysis.classification import LabelMatrix, measure_splits
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.labels import MOST_LABELLED
from line_spark.kernels.sparse import unit

HERE = Path(__file__).parent
JOB = HERE.parent / "jobs/train_line.py"
DIM, NEGATIVES = 128, 5


@dataclass
class Result:
    rate: float
    run: Measured
    micro_f1: float


def compare(options: argparse.Namespace, scratch: Path) -> None:
    edges = pd.read_parquet(options.graph / "edges.parquet", columns=["src", "dst"])
    edges.to_csv(scratch / "pairs.txt", sep=" ", header=False, index=False)
    arcs = pd.concat([edges, edges.rename(columns={"src": "dst", "dst": "src"})]).assign(weight=1)
    arcs.to_csv(scratch / "arcs.txt", sep=" ", header=False, index=False)
    del edges, arcs
    tools = {"line-spark": _ours}
    if options.cpp:
        tools["authors' C++"] = _cpp
    if options.grape_python:
        tools["GRAPE"] = partial(_python_peer, options.grape_python, "peer_grape.py")
    tools["gensim"] = partial(_python_peer, sys.executable, "peer_gensim.py")
    results: dict[str, list[Result]] = {name: [] for name in tools if name not in options.skip}
    for _ in range(options.repeats):
        for name in results:
            results[name].append(last := tools[name](options, scratch))
            print(f"{name}: {last.rate / 1e6:.2f}M samples/s, {last.run.seconds:.1f} s", flush=True)
    print(
        "| | M samples/s | Our rate, times theirs | Whole run, s | Our whole run, times faster | Peak GB | Micro-F1 |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, theirs in results.items():
        turns = list(zip(results["line-spark"], theirs, strict=True))
        cells = [
            [each.rate / 1e6 for each in theirs],
            [ours.rate / each.rate for ours, each in turns],
            [each.run.seconds for each in theirs],
            [each.run.seconds / ours.run.seconds for ours, each in turns],
            [each.run.peak_bytes / 2**30 for each in theirs],
            [each.micro_f1 for each in theirs],
        ]
        print(f"| {name} | {' | '.join(map(_spread, cells))} |")


def _spread(values: list[float]) -> str:
    least, middle, most = (f"{pick(values):.3g}" for pick in (min, statistics.median, max))
    return middle + (f" ({least} to {most})" if least != most else "")


def _micro_f1(vectors: np.ndarray, labels: pd.Series) -> float:
    return 100 * measure_splits(vectors, LabelMatrix.of(list(labels)), 0.5)[:, 0].mean()


def _labels(graph: Path) -> pd.Series:
    labels = pd.read_parquet(graph / "labels.parquet").astype(str)
    chosen = np.random.default_rng(0).permutation(labels.id.unique())[:MOST_LABELLED]
    return labels[labels.id.isin(chosen)].groupby("id").label.agg(list)


def _ours(options: argparse.Namespace, scratch: Path) -> Result:
    shape = [
        f"--dim={DIM}",
        f"--negatives={NEGATIVES}",
        f"--samples={options.samples}",
        f"--threads={options.threads}",
    ]
    paths = [
        "--edges",
        options.graph / "edges.parquet",
        "--output",
        scratch / "store",
        "--from-scratch",
    ]
    run = measure(
        [
            "spark-submit",
            JOB,
            *paths,
            *shape,
            "--order=2",
            "--densify=off",
            "--weight-expr=1",
            "--gate=off",  # Micro-F1 tells whether the samples were enough
            *options.ours.split(),
        ]
    )
    result, labels = Embeddings.open(scratch / "store"), _labels(options.graph)
    labels = labels[result.has(labels.index)]
    micro = _micro_f1(result.column("vector", rows=result.rows(labels.index)), labels)
    return Result(options.samples / result.version.manifest.seconds["train"], run, micro)


def _cpp(options: argparse.Namespace, scratch: Path) -> Result:
    millions = options.samples // 10**6
    files = ["-train", scratch / "arcs.txt", "-output", scratch / "vectors", "-binary", 1]
    shape = [
        "-size",
        DIM,
        "-order",
        2,
        "-negative",
        NEGATIVES,
        "-samples",
        millions,
        "-threads",
        options.threads,
    ]
    run = measure([options.cpp, *files, *shape])
    # Its own "Total time" is processor time, so time its first and last progress lines.
    progress = [moment for moment, line in run.lines if "Rho" in line]
    return Result(
        millions * 10**6 / (progress[-1] - progress[0]), run, _score_file(options, scratch)
    )


def _python_peer(python: str, script: str, options: argparse.Namespace, scratch: Path) -> Result:
    shape = [options.samples, DIM, NEGATIVES, options.threads]
    run = measure([python, HERE / script, scratch / "pairs.txt", *shape, scratch / "vectors"])
    return Result(
        float(re.findall(r"RATE (\S+)", run.output)[0]), run, _score_file(options, scratch)
    )


def _score_file(options: argparse.Namespace, scratch: Path) -> float:
    vectors, labels = (
        KeyedVectors.load_word2vec_format(scratch / "vectors", binary=True),
        _labels(options.graph),
    )
    labels = labels[[id_ in vectors for id_ in labels.index]]
    return _micro_f1(unit(vectors[list(labels.index)]), labels)
