"""Taking many smoothing steps over a whole graph, in one task if it fits and else block by block.

A caller writes its steps as a plain function of a `Smoother`. `run` calls that inside the one task,
or on the driver with a Spark job for each step. Both give the same rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from line_spark.array_files import StoredArray, store_array, writing
from line_spark.fs import Location, parallel_map
from line_spark.kernels.quantize import dequantize, empty_quantized, is_zero
from line_spark.kernels.smoothing import Blend, WeightedLists, smooth_rows
from line_spark.preprocess.graph import Graph
from line_spark.spark.tasks import TaskRunner
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.neighbour_means import Copies, Neighbourhood, needs_exchange, share_rows
from line_spark.train.plan import Plan

Result = TypeVar("Result")
_VERTICES_AT_ONCE = 4096
_PARTITIONS_AT_ONCE = 2  # each takes a few hundred megabytes


@dataclass(frozen=True)
class Start:
    graph: Graph
    dim: int
    rows: Callable[[int], np.ndarray]  # of a partition: quantized unit vectors, or zeros


class Smoother(ABC):
    """The first partition is a random sample of the vertices, so it is the one that is measured."""

    @abstractmethod
    def step(self, blend: Blend) -> float:
        """Returns the roughness before it: one less the squared length of the average mean."""

    @abstractmethod
    def missing(self) -> int:
        """The vertices that have no row."""

    @abstractmethod
    def sample(self, most: int) -> np.ndarray:
        """Some rows, always of the same vertices."""

    @abstractmethod
    def save(self) -> list[StoredArray]:
        """The quantized rows, by partition."""


def run(tasks: TaskRunner, plan: Plan, start: Start, steps: Callable[[Smoother], Result]) -> Result:
    tasks, partitioning = tasks.one_at_a_time, start.graph.partitioning
    if start.dim > plan.widest_in_one_task or needs_exchange(ParameterBlocks(partitioning, 1)):
        blocks = ParameterBlocks(partitioning, plan.blocks)
        return steps(_ByBlock(tasks, _Job(start, blocks, plan.threads)))
    job = _Job(start, ParameterBlocks(partitioning, 1), plan.threads_alone)
    return tasks.map("smooth", 1, _run_in_memory, tasks.folder, job, steps)[0]


@dataclass(frozen=True)
class _Job:
    start: Start
    blocks: ParameterBlocks
    threads: int

    def first_rows(self, block: int) -> np.ndarray:
        rows = empty_quantized(len(self.blocks.span(block)), self.start.dim)

        def fill(partition: int) -> None:
            rows[self.blocks.locate(partition)[1]] = self.start.rows(partition)

        parallel_map(fill, self.blocks.partitions(block), min(self.threads, _PARTITIONS_AT_ONCE))
        return rows

    def step(
        self,
        partition: int,
        lists: WeightedLists,
        known: np.ndarray,
        blend: Blend,
        moved: np.ndarray,
    ) -> float:
        """Move one partition's rows, and return their roughness. `known` starts with the block's."""
        own = self.blocks.locate(partition)[1]
        rows, moved = known[own], moved[own]

        def step_some(first: int) -> float:
            end = first + _VERTICES_AT_ONCE
            some = lists.of_vertices(first, end)
            return smooth_rows(some, known, rows[first:end], blend, moved[first:end])

        agreements = parallel_map(step_some, range(0, len(rows), _VERTICES_AT_ONCE), self.threads)
        return 1 - sum(agreements) / len(rows)

    def by_partition(self, stored: list[StoredArray]) -> list[StoredArray]:
        places = map(self.blocks.locate, range(self.start.graph.partitions))
        return [stored[block].rows(own.start, own.stop) for block, own in places]


def _run_in_memory(
    _: int, folder: Location, job: _Job, steps: Callable[[Smoother], Result]
) -> Result:
    return steps(_InMemory(folder, job))


class _InMemory(Smoother):
    def __init__(self, folder: Location, job: _Job) -> None:
        self._folder, self._job, self._rows = folder, job, job.first_rows(0)
        self._earlier = np.empty_like(self._rows)
        whole = Neighbourhood(job.start.graph, job.blocks, 0, self._rows, [])
        at_once = min(job.threads, _PARTITIONS_AT_ONCE)
        self._lists = parallel_map(whole.lists, job.blocks.partitions(0), at_once)

    def step(self, blend: Blend) -> float:
        roughness = [
            self._job.step(partition, lists, self._rows, blend, self._earlier)
            for partition, lists in enumerate(self._lists)
        ]
        self._rows, self._earlier = self._earlier, self._rows
        return roughness[0]

    def missing(self) -> int:
        return int(is_zero(self._rows).sum())

    def sample(self, most: int) -> np.ndarray:
        return dequantize(self._rows[: min(most, self._job.blocks.partitioning.size)])

    def save(self) -> list[StoredArray]:
        return self._job.by_partition([store_array(self._folder, "block", 0, self._rows)])


@dataclass(frozen=True)
class _BlockStep:
    rows: StoredArray
    copies: Copies
    missing: int
    roughness: float


class _ByBlock(Smoother):
    def __init__(self, tasks: TaskRunner, job: _Job) -> None:
        self._tasks, self._job, self._steps = tasks, job, 0
        self._saved: set[int] = set()
        self._last = self._earlier = tasks.map(
            "start smoothing", job.blocks.count, _start_block, self._folder(0), job
        )

    def step(self, blend: Blend) -> float:
        self._steps += 1
        done = self._tasks.map(
            f"smooth, step {self._steps}",
            self._job.blocks.count,
            _step_block,
            *(self._folder(self._steps), self._job, blend),
            *(self._last, [each.rows for each in self._earlier]),
        )
        self._last, self._earlier = done, self._last
        (self._folder(self._steps - 1) / "copies").delete()
        if self._steps >= 2 and self._steps - 2 not in self._saved:
            self._folder(self._steps - 2).delete()
        return done[0].roughness

    def missing(self) -> int:
        return sum(each.missing for each in self._last)

    def sample(self, most: int) -> np.ndarray:
        count = min(most, self._job.blocks.partitioning.size)
        return dequantize(self._last[0].rows.rows(0, count).read())

    def save(self) -> list[StoredArray]:
        self._saved.add(self._steps)
        return self._job.by_partition([each.rows for each in self._last])

    def _folder(self, step: int) -> Location:
        return self._tasks.folder / f"step-{step}"


def _start_block(block: int, folder: Location, job: _Job) -> _BlockStep:
    return _write_block(block, folder, job, job.first_rows(block), roughness=1)


def _step_block(
    block: int,
    folder: Location,
    job: _Job,
    blend: Blend,
    last: list[_BlockStep],
    earlier: list[StoredArray],
) -> _BlockStep:
    copies, shape = [each.copies for each in last], last[block].rows.shape
    known = Neighbourhood(job.start.graph, job.blocks, block, last[block].rows.read(), copies)
    moved = earlier[block].read().copy() if blend.momentum else np.empty(shape, np.int8)
    roughness = [
        job.step(partition, known.lists(partition), known.rows, blend, moved)
        for partition in job.blocks.partitions(block)
    ]
    del known
    return _write_block(block, folder, job, moved, roughness[0])


def _write_block(
    block: int, folder: Location, job: _Job, rows: np.ndarray, roughness: float
) -> _BlockStep:
    with writing(folder / "copies", "block", block) as writer:
        copies = share_rows(writer, job.start.graph, job.blocks, block, rows)
    stored = store_array(folder, "block", block, rows)
    return _BlockStep(stored, copies, int(is_zero(rows).sum()), roughness)
