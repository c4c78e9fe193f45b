"""Choosing samples, shards, threads and rounds, and predicting what they cost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.kernels.simd import padded
from line_spark.spark.session import Cluster

SMALL_GRAPH = 2**17  # up to here, every shard holds every negative
_PROCESS_BYTES = 330 * 2**20  # Python with numpy, Arrow, pandas and numba
_ALIAS_BYTES = 20
_BUILD_BYTES = 110  # for each arc, while a shard or a part is being built
_LIST_BYTES = 12
_SAMPLES_WORTH_A_SHARD = 250_000_000
_VERTICES_WORTH_A_THREAD, _SAMPLES_WORTH_A_THREAD = 1000, 700_000
_MOST_THREADS = 16
_SAMPLES_A_CHECKPOINT = 500_000_000  # for each thread
_MOST_SHARDS = 4096
_READS_A_WRITE = 3  # about what a written byte costs, in bytes read


@dataclass(frozen=True)
class Size:
    """What the plan needs to know of a graph."""

    vertices: int
    arcs: int
    parts: int
    degrees: dict[int, int]  # vertices by their number of neighbours


@dataclass(frozen=True)
class Plan:
    samples: int
    shards: int
    threads: int
    rounds: int
    task_bytes: int
    written_bytes: int  # in a round
    read_bytes: int
    work_bytes: int


def cold_samples(size: Size, settings: Settings) -> int:
    """A vertex needs more samples the more neighbours it has, but far from in proportion.

    Small graphs get a floor, and ranking links keeps gaining after classification has stopped.
    """
    floor = min(10_000_000, 20_000 * size.vertices)
    samples = max(550 * math.sqrt(size.vertices * size.arcs), 10 * size.arcs, floor)
    return round(samples * (3 if settings.links else 1))


def make_plan(size: Size, settings: Settings, cluster: Cluster, samples: int) -> Plan:
    fewest = next((n for n in range(1, _MOST_SHARDS) if _fits(size, settings, cluster, n)), None)
    shards = settings.shards or fewest or _MOST_SHARDS
    if not settings.shards and not cluster.local:
        slots = max(1, cluster.cores // cluster.task_cpus)
        shards = max(shards, min(slots, samples // _SAMPLES_WORTH_A_SHARD))
        if shards > slots:
            shards = min(_MOST_SHARDS, -(-shards // slots) * slots)  # whole waves of tasks
    task_bytes = _task_bytes(size, settings, shards)
    if not _fits(size, settings, cluster, shards):
        raise InputError(
            f"With {shards} shard(s) a task needs {gigabytes(task_bytes)}, but it has "
            f"{gigabytes(_budget(settings, cluster, shards))}.\n"
            + (f"Use --shards {fewest} or more, or raise" if fewest else "Lower --dim, or raise")
            + " --task-memory together with spark.executor.memoryOverhead."
        )
    cores = cluster.cores // _at_once(cluster, shards) if cluster.local else cluster.task_cpus
    threads = settings.threads or max(
        1, min(cores, _useful_threads(size.vertices, samples / shards))
    )
    rounds = -(-samples // (_SAMPLES_A_CHECKPOINT * threads * shards))
    rounds = min(settings.rounds or max(rounds, _merges(size, shards)), samples)
    traffic = _traffic(size, settings, shards, max(settings.orders))
    work_bytes = _work_bytes(size, settings, shards, rounds)
    return Plan(
        samples, shards, threads, rounds, task_bytes, traffic.written, traffic.read, work_bytes
    )


def _merges(size: Size, shards: int) -> int:
    """More shards drift further apart. In a large graph, where a merge is dear, few shards get few."""
    merges = min(round(12 * math.log2(shards)), 64)
    return merges if size.vertices <= SMALL_GRAPH else min(merges, 8 * (shards - 1))


def _useful_threads(vertices: int, samples: float) -> int:
    """T threads share the samples, but run Python under the GIL for each of 2T^2 slots a sweep."""
    by_samples = round((samples / _SAMPLES_WORTH_A_THREAD) ** (1 / 3))
    return min(_MOST_THREADS, vertices // _VERTICES_WORTH_A_THREAD, by_samples)


def gigabytes(count: float) -> str:
    return f"{count / 2**30:.2f} GB"


def _at_once(cluster: Cluster, shards: int) -> int:
    return max(1, min(shards, cluster.cores // cluster.task_cpus))


def _budget(settings: Settings, cluster: Cluster, shards: int) -> int:
    return settings.task_memory or cluster.memory // (
        _at_once(cluster, shards) if cluster.local else 1
    )


def _fits(size: Size, settings: Settings, cluster: Cluster, shards: int) -> bool:
    return _task_bytes(size, settings, shards) <= _budget(settings, cluster, shards)


def _rows(size: Size, shards: int, order: int) -> tuple[float, float]:
    """The expected private and shared rows of a shard. Each arc into a vertex may bring it in."""
    if shards == 1:
        return order * size.vertices, 0
    small = size.vertices <= SMALL_GRAPH
    shared = size.vertices if small else _reaching(size, shards, order == 1)
    return (order - 1) * size.vertices / shards, shared


def _reaching(size: Size, groups: int, own: int) -> float:
    """The vertices that reach one of some random groups, by an arc or by `own` more chances."""
    degrees, often = np.array(list(size.degrees.items()), float).T
    arcs = degrees * size.arcs / (degrees @ often) + own
    return float((1 - (1 - 1 / groups) ** arcs) @ often)


def _task_bytes(size: Size, settings: Settings, shards: int) -> int:
    """The largest of training a shard, building one, and working on a part."""
    width, code = 4 * padded(settings.dim), settings.dim + 1
    private, shared = _rows(size, shards, max(settings.orders))
    part_rows, part_arcs = size.vertices / size.parts, size.arcs / size.parts
    arcs = size.arcs / shards
    training = (private + shared) * width + shared * (code + _ALIAS_BYTES) + arcs * _ALIAS_BYTES
    training += private / size.parts * 2 * code
    finishing = part_rows * width * (2 + 2 * len(settings.orders)) + part_arcs * _LIST_BYTES * 2
    return round(
        _PROCESS_BYTES + max(training, arcs * _BUILD_BYTES, finishing, part_arcs * _BUILD_BYTES)
    )


def one_copy_pays(vertices: int, shards: int, held: float) -> bool:
    """Whether all shards should read one copy of the shared rows, and not each a copy of its own."""
    return vertices * (shards + _READS_A_WRITE) < held * (1 + _READS_A_WRITE)


class _Traffic(NamedTuple):
    """The bytes of one round."""

    model: float
    changes: float
    copies: float  # of the shared rows, as written
    copies_read: float

    @property
    def written(self) -> int:
        return round(self.model + self.changes + self.copies)

    @property
    def read(self) -> int:
        return round(self.model + self.changes + self.copies_read)


def _traffic(size: Size, settings: Settings, shards: int, order: int) -> _Traffic:
    code, held = settings.dim + 1, shards * _rows(size, shards, order)[1]
    copies = (held, held)
    if one_copy_pays(size.vertices, shards, held):
        copies = (size.vertices, shards * size.vertices)
    return _Traffic(*(code * rows for rows in (2 * order * size.vertices, held, *copies)))


def _work_bytes(size: Size, settings: Settings, shards: int, rounds: int) -> int:
    """A round or a smoothing step is deleted only once the next is safe, so two exist at the peak."""
    code = settings.dim + 1
    *earlier, last = (_traffic(size, settings, shards, order) for order in settings.orders)
    kept = last.model + last.copies
    training = last.written + (kept if rounds > 1 else last.copies)
    training += size.arcs * _ALIAS_BYTES + last.changes / code * (_ALIAS_BYTES + 4)
    told = size.parts * _reaching(size, size.parts, 0)  # rows that one smoothing step sends
    step = (size.vertices * code + told * (code + 8)) * (settings.smooth != "off")
    finishing = kept + step * (len(settings.orders) + 1)
    graph = size.arcs * _LIST_BYTES + size.vertices * 40 + told * 8
    return round(
        graph + sum(each.model + each.copies for each in earlier) + max(training, finishing)
    )
