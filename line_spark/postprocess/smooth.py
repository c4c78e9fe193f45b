"""Centring an order's vectors, filling in the untrained ones, and smoothing over neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import writing
from line_spark.config import Settings
from line_spark.fs import Location, parallel_map
from line_spark.kernels.quantize import dequantize, empty_quantized, is_zero, quantize_into
from line_spark.postprocess.diagnostics import Diagnostics
from line_spark.postprocess.embedding import OrderEmbedding
from line_spark.spark.tasks import TaskRunner
from line_spark.store.transform import Transform, filled, smoothed, transforms_of
from line_spark.store.version import Version
from line_spark.train.neighbour_means import NeighbourMeans, SharedRows, share_rows

_MOST_FILLS = 8  # hops from a trained vertex
_LEAST_SPREAD_TO_CENTRE = 0.05  # below it, centring would leave only noise
# By order: there is a step for each of these that the mean cosine of neighbours exceeds.
_COSINES_FOR_STEPS = {1: (0, 0, 0.3), 2: (0.14, 0.14, 0.3)}
_PARTITIONS_AT_ONCE = 2  # each is held as floats several times over

Blend = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of rows and their neighbours' means


def choose_transform(
    settings: Settings, order: int, diagnostics: Diagnostics, parent: Version | None
) -> Transform:
    """An order is smoothed only as far as neighbours are alike, which spares roles."""
    if settings.smooth == "off":
        return Transform(np.zeros_like(diagnostics.centre), 0)
    if parent:  # a side that was not centred must not be now, or all its vectors would move
        before = transforms_of(parent)[order]
        return Transform(
            diagnostics.centre * before.centre.any(axis=1, keepdims=True), before.smoothing
        )
    centre = diagnostics.centre * (diagnostics.spreads > _LEAST_SPREAD_TO_CENTRE)[:, None]
    steps = sum(diagnostics.neighbour_cosine > least for least in _COSINES_FOR_STEPS[order])
    return Transform(centre, 0 if order == 2 and settings.bipartite else steps)


@dataclass(frozen=True)
class _BlockStep:
    rows: SharedRows
    missing: int  # vertices that have no vector yet


def smooth(tasks: TaskRunner, embedding: OrderEmbedding, threads: int) -> OrderEmbedding:
    missing, steps = embedding.diagnostics.untrained, embedding.transform.smoothing
    if not (missing or steps):
        return embedding
    tasks, blocks = tasks.one_at_a_time, embedding.trained.model.blocks.count
    last = tasks.map("centre", blocks, _centre_block, tasks.folder / "centred", embedding, threads)

    def step(name: str, description: str, blend: Blend, is_last: bool) -> list[_BlockStep]:
        shared = [each.rows for each in last]
        arguments = tasks.folder / name, embedding, shared, blend, is_last, threads
        done = tasks.map(description, blocks, _step_block, *arguments)
        shared[0].own.file.parent.delete()
        return done

    for hop in range(1, _MOST_FILLS + 1 if missing else 0):
        last = step(f"fill-{hop}", f"fill untrained vertices, hop {hop}", filled, is_last=False)
        before, missing = missing, sum(each.missing for each in last)
        if missing in (0, before):
            break
    for number in range(1, steps + 1):
        last = step(f"step-{number}", f"smooth, step {number}/{steps}", smoothed, number == steps)
    return replace(embedding, smoothed=[each.rows.own for each in last])


def _centre_block(
    block: int, folder: Location, embedding: OrderEmbedding, threads: int
) -> _BlockStep:
    model = embedding.trained.model
    rows = empty_quantized(len(model.blocks.span(block)), model.initializer.dim)

    def centre(partition: int) -> None:
        quantize_into(embedding.centred(partition), rows[model.blocks.locate(partition)[1]])

    parallel_map(centre, model.blocks.partitions(block), min(threads, _PARTITIONS_AT_ONCE))
    return _write_block(block, folder, embedding, rows, is_last=False)


def _step_block(
    block: int,
    folder: Location,
    embedding: OrderEmbedding,
    shared: list[SharedRows],
    blend: Blend,
    is_last: bool,
    threads: int,
) -> _BlockStep:
    means = NeighbourMeans(embedding.graph, embedding.trained.model.blocks, block, shared)
    rows = np.empty(means.own_rows.shape, np.int16 if is_last else np.int8)

    def update(vertices: slice, their_means: np.ndarray) -> None:
        quantize_into(blend(dequantize(means.own_rows[vertices]), their_means), rows[vertices])

    means.for_each(update, threads)
    return _write_block(block, folder, embedding, rows, is_last)


def _write_block(
    block: int, folder: Location, embedding: OrderEmbedding, rows: np.ndarray, is_last: bool
) -> _BlockStep:
    with writing(folder, "block", block) as writer:
        if is_last:
            shared = SharedRows(writer.add(rows), copies={})
        else:
            shared = share_rows(
                writer, embedding.graph, embedding.trained.model.blocks, block, rows
            )
    return _BlockStep(shared, int(is_zero(rows).sum()))
