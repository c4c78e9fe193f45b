import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark import Embeddings, thresholds
from line_spark.config import Settings
from line_spark.inputs.id_types import with_typed_ids
from line_spark.inputs.relations import Edges
from line_spark.inputs.sources import read_edges
from line_spark.kernels.sparse import unit
from line_spark.pipeline import train
from line_spark.preprocess import aggregate, vertex_index
from line_spark.preprocess.prepare import prepare_graph
from line_spark.preprocess.validate import validated_rows
from line_spark.spark.resources import Resources
from line_spark.train.cost import GraphSize
from line_spark.train.plan import choose_effort, make_plan

ROOT = Path(__file__).parent.parent
JOB = ROOT / "jobs" / "train_line.py"


def frame(spark, table):
    """In one partition, which saves two shuffles, unless `lower_thresholds` asks for those."""
    if not isinstance(table, pd.DataFrame):
        return table
    rows = spark.createDataFrame(table)
    return rows.coalesce(1) if aggregate._PAIRS_TO_SPLIT else rows


def fit(spark, table, store, **options):
    settings = Settings.parse({"output": store, "dim": 16, "order": 2, **options})
    return Embeddings(train(spark, settings, frame(spark, table)))


def lower_thresholds(monkeypatch, partition_vertices, hub_pairs=300):
    """Send a small graph down a large one's paths."""
    monkeypatch.setattr(thresholds, "PARTITION_VERTICES", partition_vertices)
    monkeypatch.setattr(thresholds, "BLOCK_BYTES", 1)
    monkeypatch.setattr(thresholds, "HUB_PAIRS", hub_pairs)
    for name in ("GLOBAL_NEGATIVES_VERTICES", "CACHED_ROWS"):
        monkeypatch.setattr(thresholds, name, 0)
    monkeypatch.setattr(vertex_index, "_BUCKET_IDS", 3 * partition_vertices)
    monkeypatch.setattr(aggregate, "_PAIRS_TO_SPLIT", 0)


def graph_of(tasks, table, blocked=None, **options):
    settings = Settings.parse(options)
    rows = with_typed_ids(frame(tasks.spark, table), settings)
    return prepare_graph(tasks, Edges.plain(rows, settings), settings, blocked)[0]


MACHINE = Resources(True, 2, 1, 2**34)


def plan_for(vertices, degree=10, resources=MACHINE, restarted=None, storage=None, **options):
    """The plan for a regular graph. With no `storage`, it must not need to measure that."""
    arcs, settings = vertices * degree, Settings.parse(options)
    size = GraphSize(
        vertices, arcs, 1 + max(vertices // 2**18, arcs // 3_000_000), {degree: vertices}
    )
    effort = choose_effort(vertices, arcs, settings, restarted)
    return make_plan(size, settings, resources, effort, lambda: float(storage))


def vertex_column(graph, name):
    return np.concatenate([getattr(graph.vertices(each), name) for each in range(graph.partitions)])


def ids_of(graph):
    return [id_ for each in range(graph.partitions) for id_ in graph.vertices(each).ids.to_pylist()]


def arcs_of(graph):
    """{(source id, target id): weight}"""
    ids, arcs = ids_of(graph), {}
    for lists in map(graph.lists, range(graph.partitions)):
        for _, segment in lists:
            entries = lists.span[segment.owners], segment.neighbours, segment.outgoing
            for source, target, weight in zip(*entries, strict=True):
                if weight:
                    arcs[ids[source], ids[target]] = float(weight)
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
    rows = validated_rows(Edges.plain(read_edges(spark, settings), settings), settings).collect()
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
