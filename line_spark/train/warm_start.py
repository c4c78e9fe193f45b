"""Continuing from a parent version: whether a run can, and where each of its rows starts."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from line_spark.array_files import StoredArray, store_array, writing
from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.quantize import empty_quantized, is_zero, quantize
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup, raw_columns, start_column
from line_spark.spark.tasks import TaskRunner
from line_spark.store.tables import MODEL
from line_spark.store.version import Version
from line_spark.train.context import TrainingContext
from line_spark.train.model import Model
from line_spark.train.neighbour_means import NeighbourMeans, SharedRows, share_rows

_SHRINK = 0.8  # without it, norms grow with every refresh and accuracy falls


def require_compatible(parent: Version, settings: Settings, id_type: str) -> None:
    differences = [
        f"{flag(name)} was {getattr(parent.settings, name)} and is now {getattr(settings, name)}"
        for name in ("dim", "order", "directed", "bipartite", "smooth")
        if getattr(parent.settings, name) != getattr(settings, name)
    ]
    if (parent.manifest.id_type == "string") != (id_type == "string"):
        differences.append(f"the id type was {parent.manifest.id_type} and is now {id_type}")
    if not parent.manifest.stored_vertices:
        differences.append("all its vertices were forgotten")
    if differences:
        raise InputError(
            f"Cannot continue from the version '{parent.name}': {'; '.join(differences)}.\n"
            "Add --from-scratch to start a new space, or use another --output."
        )


@dataclass(frozen=True)
class _Inherited:
    """A block's rows from the parent. A restarted vertex has none."""

    rows: StoredArray  # as in the model
    shared: dict[str, SharedRows]  # by raw column


def warm_start(tasks: TaskRunner, graph: Graph, diff: GraphDiff, context: TrainingContext) -> Model:
    """Each row is the parent's, or else its neighbours' mean, or else a cold start."""
    tasks, count, passing = tasks.one_at_a_time, context.blocks.count, tasks.folder / "inherited"
    inherited = tasks.map("read the parent's rows", count, _inherit, passing, graph, diff, context)
    starts = tasks.map("start new vertices", count, _fill, tasks.folder, graph, inherited, context)
    passing.delete()
    return Model(context.initializer, context.blocks, starts)


def _inherit(
    block: int, folder: Location, graph: Graph, diff: GraphDiff, context: TrainingContext
) -> _Inherited:
    blocks, dim, columns = (
        context.blocks,
        context.initializer.dim,
        raw_columns(context.initializer.order),
    )
    count = len(blocks.span(block))
    fine = np.empty((count, len(columns), dim + 1), np.int16)
    coarse = {name: empty_quantized(count, dim) for name in columns}
    for partition in blocks.partitions(block):
        stored, own = Lookup(diff.parent, graph.vertices(partition)), blocks.locate(partition)[1]
        restarted = diff.status[partition].read().restarted
        for table, name in enumerate(columns):
            rows = stored.column(MODEL, name) * np.float32(_SHRINK)
            rows[restarted] = 0
            fine[own, table], coarse[name][own] = quantize(rows, np.int16), quantize(rows)
    with writing(folder, "block", block) as writer:
        shared = {name: share_rows(writer, graph, blocks, block, coarse[name]) for name in columns}
        return _Inherited(writer.add(fine.reshape(-1, dim + 1)), shared)


def _fill(
    block: int,
    folder: Location,
    graph: Graph,
    inherited: list[_Inherited],
    context: TrainingContext,
) -> StoredArray:
    initializer, order = context.initializer, context.initializer.order
    rows = inherited[block].rows.read().copy()
    for table in range(order):
        if is_zero(own := rows[table::order]).any():
            column = start_column(order, table, graph.two_sided)
            means = NeighbourMeans(
                graph, context.blocks, block, [each.shared[column] for each in inherited]
            )
            means.for_each(partial(_fill_missing, own), context.plan.threads)
    missing = np.flatnonzero(is_zero(rows)).astype(np.int32)
    first_row = np.int32(order * context.blocks.first_vertices[block])
    rows[missing] = quantize(initializer.rows(first_row + missing), np.int16)
    return store_array(folder, "block", block, rows)


def _fill_missing(rows: np.ndarray, vertices: slice, means: np.ndarray) -> None:
    missing = is_zero(rows[vertices])
    rows[vertices][missing] = quantize(means[missing], np.int16)
