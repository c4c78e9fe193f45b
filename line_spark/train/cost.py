"""What a run will cost in memory, traffic and requests. docs/scaling.md explains the terms.

Shared rows are counted as if the graph had no locality, so these are upper bounds.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from line_spark import thresholds
from line_spark.config import Settings
from line_spark.kernels.simd import padded
from line_spark.models import ModelKind

LOCALITY_DIM, LOCALITY_STEPS = 32, 16
_PROCESS_BYTES = 330 * 2**20  # Python with numpy, Arrow, pandas and numba
_ALIAS_BYTES = 20
_BUILD_BYTES = 110  # for each arc, while a shard or a partition is being built
_ENTRY_BYTES, _VERTEX_BYTES = 12, 40
_ROUTING_BYTES = 8
_COPY_BYTES = 12  # beside a row that is sent for smoothing: its vertex and its degree
_MOST_DELTA_BYTES = 2**30  # that one block merges
_READS_A_WRITE = 3  # about what a written byte costs, in bytes read
# An object store's requests:
_TO_WRITE, _TO_READ = 3, 2
_FOR_A_RUN, _FOR_A_ROUND = 400, 25  # the driver's: its lease, deleting, and publishing
_FOR_A_PARTITION = 100  # in all stages but smoothing


@dataclass(frozen=True)
class GraphSize:
    vertices: int
    arcs: int  # that are trained on
    partitions: int
    degrees: dict[int, int]  # vertices by their number of neighbours

    @cached_property
    def histogram(self) -> np.ndarray:
        """(2, n): the degrees, and how often each occurs."""
        return np.array(list(self.degrees.items()), float).T

    @property
    def entries(self) -> float:
        return float(self.histogram[0] @ self.histogram[1])

    def reaching(self, groups: int, more_arcs: int = 0) -> float:
        """The vertices that have an arc into one given group, of some random ones."""
        degrees, often = self.histogram
        arcs = degrees * self.arcs / self.entries + more_arcs
        return float((1 - (1 - 1 / groups) ** arcs) @ often)


@dataclass(frozen=True)
class Traffic:
    """The bytes of one round or one smoothing step."""

    written: float
    read: float


@dataclass(frozen=True)
class Layout:
    """One way to run a job."""

    size: GraphSize
    settings: Settings
    shards: int
    threads: int = 1
    rounds: int = 1

    @property
    def global_negatives(self) -> bool:
        most = thresholds.GLOBAL_NEGATIVES_VERTICES * (8 if self.settings.uses_raw_rows else 1)
        return self.shards == 1 or self.size.vertices <= most

    @property
    def largest_model(self) -> ModelKind:
        return max(self.settings.models, key=lambda kind: kind.tables)

    @cached_property
    def blocks(self) -> int:
        """Up to one for each shard, to share the merging; but each pair of the two costs requests."""
        by_rows = self.size.vertices * (self.settings.dim + 1) / thresholds.BLOCK_BYTES
        room = min(_MOST_DELTA_BYTES, (self.settings.task_memory or math.inf) / 3)
        by_deltas = self.bytes_to_merge / room
        return min(self.shards, self.size.partitions, math.ceil(max(by_rows, by_deltas)))

    @property
    def bytes_to_merge(self) -> float:
        """Every shard's deltas, with their routing."""
        held = self.shards * max(map(self.shared_rows, self.settings.models))
        return held * (self.settings.dim + 1 + _ROUTING_BYTES)

    def private_rows(self, kind: ModelKind) -> float:
        """Of a shard."""
        return self.size.vertices * (
            kind.tables if self.shards == 1 else (kind.tables - 1) / self.shards
        )

    def shared_rows(self, kind: ModelKind) -> float:
        """Of a shard. Each arc into a vertex may bring its row in."""
        if self.global_negatives:
            return self.size.vertices * (self.shards > 1)
        return self.size.reaching(self.shards, more_arcs=kind.tables == 1)

    @property
    def neighbours_elsewhere(self) -> float:
        """The rows that one block needs from the others, for its neighbours' means."""
        return self.size.reaching(self.blocks) * (1 - 1 / self.blocks)

    @cached_property
    def widest_in_one_task(self) -> int:
        """The most dimensions at which smoothing in one task takes no more memory than the rest."""
        if self.shards == 1:
            return self.settings.dim
        room = max(_needs(self).values()) - _smoothing_lists_bytes(self.size)
        return max(0, int(room / self.size.vertices / 2) - 1)

    @property
    def smoothing_steps(self) -> int:
        """A guess, from graphs of this mean degree: the vectors themselves decide."""
        guess = np.clip(150 * self.size.vertices / self.size.entries, 3, 42)
        return round(guess) * (self.settings.smooth != "off")

    def round_traffic(self, kind: ModelKind) -> Traffic:
        vertices, dim = self.size.vertices, self.settings.dim
        held = self.shards * self.shared_rows(kind)
        written = read = held
        if one_copy_pays(vertices, self.shards, held):
            written, read = vertices, self.shards * vertices
        model = 2 * dim * kind.tables * vertices
        return Traffic(model + (dim + 1) * (held + written), model + (dim + 1) * (held + read))

    def step_traffic(self, dim: int) -> Traffic:
        if dim <= self.widest_in_one_task:
            return Traffic(0, 0)
        own = self.size.vertices * (dim + 1)
        copies = self.blocks * self.neighbours_elsewhere * (dim + 1 + _COPY_BYTES)
        return Traffic(own + copies, 2 * own + copies + 2 * self.size.entries * _ENTRY_BYTES)


@dataclass(frozen=True)
class Cost:
    task_bytes: int
    written_bytes: int  # in a round
    read_bytes: int
    work_bytes: int  # the work folder at its peak
    requests: int  # in the whole run, if the work folder and the store are on an object store


def predict(layout: Layout) -> Cost:
    traffic = layout.round_traffic(layout.largest_model)
    return Cost(
        task_bytes=task_bytes(layout),
        written_bytes=round(traffic.written),
        read_bytes=round(traffic.read),
        work_bytes=_work_bytes(layout),
        requests=_requests(layout),
    )


def one_copy_pays(vertices: int, shards: int, held: float) -> bool:
    """Whether all shards should read one copy of the shared rows, and not each a copy of its own."""
    return vertices * (shards + _READS_A_WRITE) < held * (1 + _READS_A_WRITE)


def task_bytes(layout: Layout) -> int:
    return round(_PROCESS_BYTES + max(_needs(layout).values()))


def _needs(layout: Layout) -> dict[str, float]:
    """What a task holds for a shard, for a block and for a partition."""
    size, settings, is_sharded = layout.size, layout.settings, layout.shards > 1
    halves, quantized, kind = 2 * padded(settings.dim), settings.dim + 1, layout.largest_model
    private, shared = layout.private_rows(kind), layout.shared_rows(kind)
    arcs = size.arcs / layout.shards
    partition_rows, partition_arcs = size.vertices / size.partitions, size.arcs / size.partitions
    block_rows = partition_rows * -(-size.partitions // layout.blocks)
    smoothed = max(settings.dim, LOCALITY_DIM) + 1 + _COPY_BYTES
    return {
        "training": (private + shared) * halves
        + shared * (quantized + _ALIAS_BYTES)
        + arcs * _ALIAS_BYTES,
        "building a shard": arcs * _BUILD_BYTES,
        "starting a block": block_rows * (kind.tables * halves * (1 + is_sharded) + 3 * quantized)
        + 2 * layout.neighbours_elsewhere * smoothed
        + 4 * partition_rows * halves,
        "merging": is_sharded * 7 * block_rows * quantized
        + layout.bytes_to_merge * block_rows / size.vertices,
        "smoothing": (3 * block_rows + 2 * layout.neighbours_elsewhere) * smoothed
        if is_sharded
        else 2 * size.vertices * quantized + _smoothing_lists_bytes(size),
        "building a partition": partition_arcs * _BUILD_BYTES,
        "writing": partition_rows * halves * (4 + 4 * len(settings.models))
        + partition_arcs * 2 * _ENTRY_BYTES,
    }


def _smoothing_lists_bytes(size: GraphSize) -> float:
    return 8 * size.entries + (8 + _COPY_BYTES) * size.vertices


def _work_bytes(layout: Layout) -> int:
    """A round or a smoothing step is deleted only once the next is safe, so two exist at the peak."""
    size, dim, orders = layout.size, layout.settings.dim, layout.settings.orders
    models = [2 * dim * kind.tables * size.vertices for kind in layout.settings.models]
    held = layout.shards * layout.shared_rows(layout.largest_model)
    shard_files = size.arcs * _ALIAS_BYTES + held * (_ALIAS_BYTES + _ROUTING_BYTES)
    a_round = layout.round_traffic(layout.largest_model).written
    before = a_round if layout.rounds > 1 else models[-1] * (layout.shards > 1)
    training = sum(models[:-1]) + shard_files + a_round + before
    saved = 2 * (dim + 1) * size.vertices * len(orders)
    steps = saved + 2 * layout.step_traffic(dim).written
    smoothing = sum(models) + steps * (layout.smoothing_steps > 0)
    graph = size.arcs * _ENTRY_BYTES + size.vertices * _VERTEX_BYTES
    return round(graph + max(training, smoothing))


def _requests(layout: Layout) -> int:
    shards, blocks, partitions = layout.shards, layout.blocks, layout.size.partitions
    exchange = 2 * shards * blocks * (shards > 1)  # deltas one way, and copies back
    files = shards + blocks * (shards > 1)
    a_round = exchange * _TO_READ + files * (2 * _TO_READ + _TO_WRITE) + _FOR_A_ROUND
    a_step = blocks * (blocks * _TO_READ + 2 * _TO_WRITE) + 4 * _TO_READ * partitions

    def smoothing(dim: int, steps: int) -> int:
        return a_step * (min(1, steps) if dim <= layout.widest_in_one_task else 1 + steps)

    # Routing the rows before the rounds and gathering them after cost about two more.
    training = len(layout.settings.models) * (layout.rounds + 2) * a_round
    smoothed = len(layout.settings.orders) * smoothing(layout.settings.dim, layout.smoothing_steps)
    locality = smoothing(LOCALITY_DIM, LOCALITY_STEPS) * (shards > 1)
    return _FOR_A_RUN + _FOR_A_PARTITION * partitions + locality + training + smoothed
