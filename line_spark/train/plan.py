"""Choosing samples, the learning rate, shards, threads and rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from line_spark import thresholds
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.models import ModelKind
from line_spark.spark.resources import Resources
from line_spark.store.link_score import LinkScore
from line_spark.train.cost import Cost, GraphSize, Layout, predict, task_bytes
from line_spark.train.duration import Duration, estimate
from line_spark.train.link_plan import COLD_RATE, SHARE_OF_SAMPLES, LinkPlan, choose_temperature

_REFRESH_SAMPLES, _REFRESH_RATE = 0.2, 0.4  # of a cold run's, when little has changed
_SAMPLES_TO_GET_GOING = (
    1000  # for each vertex; with far fewer, second order barely leaves its start
)
_VERTICES_WORTH_A_THREAD, _SAMPLES_WORTH_A_STRATUM = 1000, 2**16
_MOST_THREADS, _MOST_SHARDS = 64, 4096
_SAMPLES_A_CHECKPOINT = 1_000_000_000  # for each thread
_CLUSTERS_IN_A_SHARD = 16
_MERGES_FOR_A_DOUBLING, _MERGES_UNSMOOTHED = 3.2, 12  # of the shards
_FEWEST_MERGES, _FEWEST_MERGES_IN_A_REFRESH, _MOST_MERGES = 4, 2, 64
_LEAST_SHARE_UNSMOOTHED = 0.25  # of a cold run's merges, in a refresh
_SLOW_STORAGE, _USUAL_STORAGE, _FAST_STORAGE = 2**24, 2**29, 2**32  # bytes a second, for one task


@dataclass(frozen=True)
class Effort:
    samples: int  # for each order
    learning_rate: float
    share_of_cold: float  # of the samples times the rate, which is how far the rows can move


@dataclass(frozen=True)
class Plan:
    samples: int
    learning_rate: float
    shards: int
    blocks: int
    clusters: int  # a power of two, or 0 with one shard
    by_locality: bool  # else the clusters are random
    threads: int
    threads_alone: int  # for a task that has no other beside it
    rounds: int
    global_negatives: bool
    cached_rows: int
    widest_in_one_task: int  # the most dimensions at which one task can smooth the whole graph
    cost: Cost
    duration: Duration
    links: LinkPlan | None = None

    def samples_for(self, kind: ModelKind) -> int:
        return self.links.samples if self.links and kind.is_softmax else self.samples

    @property
    def progress(self) -> np.ndarray:
        """The share of the samples done before each round, and then one.

        Shards agree on the graph's large-scale structure early or never, so early rounds are short.
        """
        return np.linspace(0, 1, self.rounds + 1) ** (2 if self.shards > 1 else 1)


def choose_effort(vertices: int, arcs: int, settings: Settings, restarted: int | None) -> Effort:
    """`restarted` counts a refresh's vertices that start anew, and is None in a cold run."""
    # A vertex needs more samples the more neighbours it has, but far from in proportion. Small
    # graphs get a floor.
    each = 550 * math.sqrt(arcs / vertices)
    if settings.smooth != "off" and not settings.has_types:
        # The larger the graph, the more of the work smoothing does.
        share = min(1, max(0.6, (2**17 / vertices) ** 0.25))
        each = max(each * share, min(each, _SAMPLES_TO_GET_GOING))
    floor = min(10_000_000, 20_000 * vertices)
    cold = round(max(each * vertices, 10 * arcs, floor))
    if restarted is None:
        return Effort(settings.samples or cold, settings.learning_rate, 1)
    share = restarted / vertices
    samples = settings.samples or int(cold * min(1, max(_REFRESH_SAMPLES, 1.5 * share)))
    # Beyond a cold run's samples, steps shrink, or the vectors would wander out of their space.
    rate = max(_REFRESH_RATE, share) / max(1, samples / cold)
    return Effort(samples, settings.learning_rate * rate, rate * samples / cold)


def plan_links(
    vertices: int, arcs: int, settings: Settings, effort: Effort, before: LinkScore | None
) -> LinkPlan:
    """`effort` is the orders', and `before` the score of the link model that a refresh continues."""
    cold = choose_effort(vertices, arcs, replace(settings, samples=None), None).samples
    if before:
        samples, cold = (math.ceil(each * SHARE_OF_SAMPLES) for each in (effort.samples, cold))
        rate = COLD_RATE * effort.learning_rate / settings.learning_rate
        return LinkPlan(samples, cold, rate, before.temperature)
    samples = math.ceil((settings.samples or cold) * SHARE_OF_SAMPLES)
    temperature = choose_temperature(vertices, arcs)
    return LinkPlan(samples, samples, COLD_RATE, temperature)


def make_plan(
    size: GraphSize,
    settings: Settings,
    resources: Resources,
    effort: Effort,
    measure_storage: Callable[[], float],
) -> Plan:
    """The quickest plan that fits in memory. The storage is measured only if it decides which."""
    if not resources.local:
        settings = replace(settings, task_memory=settings.task_memory or resources.memory)
    layouts = [
        _layout(size, settings, resources, effort, shards)
        for shards in _candidates(size, settings, resources)
    ]

    def duration(layout: Layout, storage: float) -> Duration:
        return estimate(layout, effort.samples, resources.slots, storage)

    def quickest(storage: float) -> Layout:
        return min(layouts, key=lambda layout: duration(layout, storage).total)

    storage = _USUAL_STORAGE
    if quickest(_SLOW_STORAGE) is not quickest(_FAST_STORAGE):
        storage = 2 ** round(math.log2(measure_storage()))  # so that noise seldom changes the plan
    layout = quickest(storage)
    shards = layout.shards
    alone = resources.cores if resources.local else resources.task_cpus
    return Plan(
        samples=effort.samples,
        learning_rate=effort.learning_rate,
        shards=shards,
        blocks=layout.blocks,
        clusters=2 ** math.ceil(math.log2(_CLUSTERS_IN_A_SHARD * shards)) if shards > 1 else 0,
        # A shard's negatives would lean towards its sources' own neighbourhoods, and so lower the
        # scores of just the links that should rank first. Only smoothing makes up for that.
        by_locality=not settings.uses_raw_rows,
        threads=layout.threads,
        threads_alone=settings.threads or alone,
        rounds=layout.rounds,
        global_negatives=layout.global_negatives,
        cached_rows=thresholds.CACHED_ROWS,
        widest_in_one_task=layout.widest_in_one_task,
        cost=predict(layout),
        duration=duration(layout, storage),
    )


def gigabytes(count: float) -> str:
    return f"{count / 2**30:.2f} GB"


def _candidates(size: GraphSize, settings: Settings, resources: Resources) -> list[int]:
    """The numbers of shards that are worth weighing, ascending."""

    def budget(shards: int) -> int:
        return settings.task_memory or resources.memory // min(shards, resources.slots)

    def need(shards: int) -> int:
        return task_bytes(Layout(size, settings, shards))

    def fits(shards: int) -> bool:
        return need(shards) <= budget(shards)

    fewest = next(filter(fits, range(1, _MOST_SHARDS)), None)
    shards, slots = settings.shards or fewest or _MOST_SHARDS, resources.slots
    if not fits(shards):
        raise InputError(
            f"With {shards} shard(s) a task needs {gigabytes(need(shards))}, "
            f"but it has {gigabytes(budget(shards))}.\n"
            + (f"Use --shards {fewest} or more, or raise" if fewest else "Lower --dim, or raise")
            + " --task-memory together with spark.executor.memoryOverhead."
        )
    if settings.shards or (resources.local and shards == 1):  # its threads use the whole machine
        return [shards]
    whole_waves = min(_MOST_SHARDS, -(-shards // slots) * slots)
    doublings = (2**power for power in range(whole_waves.bit_length()))
    more = {whole_waves, *(each for each in doublings if each > shards)}
    return sorted({shards, *filter(fits, more)})


def _layout(
    size: GraphSize, settings: Settings, resources: Resources, effort: Effort, shards: int
) -> Layout:
    cores = (
        resources.cores // min(shards, resources.slots) if resources.local else resources.task_cpus
    )
    samples = effort.samples / shards
    threads = settings.threads or max(1, min(cores, _useful_threads(size.vertices, samples)))
    checkpoints = math.ceil(samples / (_SAMPLES_A_CHECKPOINT * threads))
    rounds = settings.rounds or max(checkpoints, _merges(Layout(size, settings, shards), effort))
    return Layout(size, settings, shards, threads, min(rounds, effort.samples))


def _merges(layout: Layout, effort: Effort) -> int:
    """Replicas drift further apart the more there are, and the more rows they have in common."""
    size, shards = layout.size, layout.shards
    if shards == 1:
        return 1
    if layout.settings.uses_raw_rows:
        cold = _MERGES_UNSMOOTHED * math.log2(shards)
        share = max(_LEAST_SHARE_UNSMOOTHED, effort.share_of_cold)
    else:
        # A dense graph's rows take more steps between two merges, unless it gets few samples.
        steps = effort.samples / size.vertices / 1500
        density = np.clip(min(math.sqrt(size.entries / size.vertices / 10), steps), 1, 2.5)
        cold = max(_FEWEST_MERGES, _MERGES_FOR_A_DOUBLING * math.log2(shards)) * density
        share = effort.share_of_cold
    return max(_FEWEST_MERGES_IN_A_REFRESH, round(min(_MOST_MERGES, cold) * share))


def _useful_threads(vertices: int, samples: float) -> int:
    """T threads cut the samples into 2T^2 strata, and they wait for each other between two."""
    by_samples = round(math.sqrt(samples / _SAMPLES_WORTH_A_STRATUM / 2))
    return min(_MOST_THREADS, vertices // _VERTICES_WORTH_A_THREAD, by_samples)
