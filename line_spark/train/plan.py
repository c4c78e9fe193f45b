"""Choosing samples, the learning rate, shards, threads and rounds."""

import math
from dataclasses import dataclass, replace

from line_spark import thresholds
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.spark.resources import Resources
from line_spark.train.cost import (
    Cost,
    GraphSize,
    block_count,
    has_global_negatives,
    predict,
    task_bytes,
)

_REFRESH_SAMPLES, _REFRESH_RATE = 0.2, 0.4  # of a cold run's, when little has changed
_SAMPLES_WORTH_A_SHARD = 250_000_000
_VERTICES_WORTH_A_THREAD, _SAMPLES_WORTH_A_THREAD = 1000, 700_000
_MOST_THREADS = 16
_SAMPLES_A_CHECKPOINT = 500_000_000  # for each thread
_MOST_SHARDS = 4096


@dataclass(frozen=True)
class Effort:
    samples: int  # for each order
    learning_rate: float


@dataclass(frozen=True)
class Plan(Effort):
    shards: int
    blocks: int
    threads: int
    rounds: int
    global_negatives: bool
    cached_rows: int
    cost: Cost


def choose_effort(vertices: int, arcs: int, settings: Settings, restarted: int | None) -> Effort:
    """`restarted` counts a refresh's vertices that start anew, and is None in a cold run."""
    # A vertex needs more samples the more neighbours it has, but far from in proportion. Small
    # graphs get a floor, and ranking links keeps gaining after classification has stopped.
    floor = min(10_000_000, 20_000 * vertices)
    cold = round(
        max(550 * math.sqrt(vertices * arcs), 10 * arcs, floor) * (3 if settings.links else 1)
    )
    if restarted is None:
        return Effort(settings.samples or cold, settings.learning_rate)
    share = restarted / vertices
    samples = settings.samples or int(cold * min(1, max(_REFRESH_SAMPLES, 1.5 * share)))
    # Beyond a cold run's samples, steps shrink, or the vectors would wander out of their space.
    return Effort(
        samples, settings.learning_rate * max(_REFRESH_RATE, share) / max(1, samples / cold)
    )


def make_plan(size: GraphSize, settings: Settings, resources: Resources, effort: Effort) -> Plan:
    if not resources.local:
        settings = replace(settings, task_memory=settings.task_memory or resources.memory)
    samples, shards = effort.samples, _choose_shards(size, settings, resources, effort.samples)
    cores = (
        resources.cores // min(shards, resources.slots) if resources.local else resources.task_cpus
    )
    threads = settings.threads or max(
        1, min(cores, _useful_threads(size.vertices, samples / shards))
    )
    checkpoints = -(-samples // (_SAMPLES_A_CHECKPOINT * threads * shards))
    rounds = min(settings.rounds or max(checkpoints, _merges(size, shards)), samples)
    return Plan(
        samples=samples,
        learning_rate=effort.learning_rate,
        shards=shards,
        blocks=block_count(size, settings, shards),
        threads=threads,
        rounds=rounds,
        global_negatives=has_global_negatives(size, shards),
        cached_rows=thresholds.CACHED_ROWS,
        cost=predict(size, settings, shards, rounds),
    )


def gigabytes(count: float) -> str:
    return f"{count / 2**30:.2f} GB"


def _choose_shards(size: GraphSize, settings: Settings, resources: Resources, samples: int) -> int:
    def budget(shards: int) -> int:
        return settings.task_memory or resources.memory // min(shards, resources.slots)

    def fits(shards: int) -> bool:
        return task_bytes(size, settings, shards) <= budget(shards)

    fewest = next(filter(fits, range(1, _MOST_SHARDS)), None)
    shards, slots = settings.shards or fewest or _MOST_SHARDS, resources.slots
    if not settings.shards and not resources.local:
        shards = max(shards, min(slots, samples // _SAMPLES_WORTH_A_SHARD))
        if shards > slots:
            shards = min(_MOST_SHARDS, -(-shards // slots) * slots)  # whole waves of tasks
    if not fits(shards):
        raise InputError(
            f"With {shards} shard(s) a task needs {gigabytes(task_bytes(size, settings, shards))}, "
            f"but it has {gigabytes(budget(shards))}.\n"
            + (f"Use --shards {fewest} or more, or raise" if fewest else "Lower --dim, or raise")
            + " --task-memory together with spark.executor.memoryOverhead."
        )
    return shards


def _merges(size: GraphSize, shards: int) -> int:
    """More shards drift further apart. In a large graph, where a merge is dear, few shards get few."""
    merges = min(round(12 * math.log2(shards)), 64)
    return (
        merges
        if size.vertices <= thresholds.CHEAP_MERGE_VERTICES
        else min(merges, 8 * (shards - 1))
    )


def _useful_threads(vertices: int, samples: float) -> int:
    """T threads share the samples, but run Python under the GIL for each of 2T^2 strata a sweep."""
    by_samples = round((samples / _SAMPLES_WORTH_A_THREAD) ** (1 / 3))
    return min(_MOST_THREADS, vertices // _VERTICES_WORTH_A_THREAD, by_samples)
