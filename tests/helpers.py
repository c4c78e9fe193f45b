import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark import Embeddings
from line_spark.config import Settings
from line_spark.inputs.id_types import with_typed_ids
from line_spark.inputs.sources import read_edges
from line_spark.kernels.sparse import unit
from line_spark.pipeline.train import train
from line_spark.preprocess.adjacency import build_graph
from line_spark.preprocess.ingest import stash_rows
from line_spark.preprocess.validate import judged_rows

ROOT = Path(__file__).parent.parent
JOB = ROOT / "jobs" / "train_line.py"


def frame(spark, table):
    return spark.createDataFrame(table) if isinstance(table, pd.DataFrame) else table


def fit(spark, table, store, **options):
    settings = Settings.parse({"output": store, "dim": 16, "order": 2, **options})
    return Embeddings(train(spark, settings, frame(spark, table)))


def graph_of(crew, table, blocked=None, **options):
    settings = Settings.parse(options)
    rows = with_typed_ids(frame(crew.spark, table), settings)
    return build_graph(crew, stash_rows(crew, rows, settings, blocked), settings)[0]


def ids_of(graph):
    return [id_ for part in range(graph.layout.parts) for id_ in graph.part(part)["id"].to_pylist()]


def arcs_of(graph):
    """{(source id, target id): weight}"""
    ids, arcs = ids_of(graph), {}
    for part in range(graph.layout.parts):
        lists, span = graph.adjacency(part), graph.layout.span(part)
        for owner, other, weight in zip(
            lists.owners, lists.neighbours, lists.outgoing, strict=True
        ):
            if weight:
                arcs[ids[span[owner]], ids[other]] = float(weight)
    return arcs


def purity(vectors, groups, among=None):
    """The share of vertices that are nearest to their own group's centre."""
    names = np.unique(groups)
    centres = unit(np.array([vectors[groups == name].mean(axis=0) for name in names]))
    right = names[(vectors @ centres.T).argmax(axis=1)] == groups
    return right.mean() if among is None else right[among].mean()


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def run(*command, expect=0, env=None, cwd=None):
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=900,
    )
    assert done.returncode == expect, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def pairs(spark, path, **options):
    """{(source id, target id): weight} of a table's rows, dropped ones too."""
    settings = Settings.parse({"edges": path, "directed": True, **options})
    rows = judged_rows(read_edges(spark, settings), settings).collect()
    return {(row.src, row.dst): row.weight for row in rows}


def write_files(folder, files):
    """Text, bytes, or the columns of a Parquet file, by relative path."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / name)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
