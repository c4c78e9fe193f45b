"""What a run will cost in memory, traffic and requests. docs/scaling.md explains the terms."""

import math
from dataclasses import dataclass

import numpy as np

from line_spark import thresholds
from line_spark.config import Settings
from line_spark.kernels.simd import padded

_PROCESS_BYTES = 330 * 2**20  # Python with numpy, Arrow, pandas and numba
_ALIAS_BYTES = 20
_BUILD_BYTES = 110  # for each arc, while a shard or a partition is being built
_ENTRY_BYTES, _VERTEX_BYTES = 12, 40
_ROUTING_BYTES = 8
_MOST_DELTA_BYTES = 2**30  # that one block merges
_READS_A_WRITE = 3  # about what a written byte costs, in bytes read
_SMOOTHING_STEPS = 3  # at most
# An object store's requests:
_TO_WRITE, _TO_READ = 3, 2
_FOR_A_RUN, _FOR_A_ROUND = 400, 25  # the driver's: its lease, deleting, and publishing
_FOR_A_PARTITION = 100  # in all stages but smoothing


@dataclass(frozen=True)
class GraphSize:
    vertices: int
    arcs: int
    partitions: int
    degrees: dict[int, int]  # vertices by their number of neighbours


@dataclass(frozen=True)
class Cost:
    task_bytes: int
    written_bytes: int  # in a round
    read_bytes: int
    work_bytes: int  # the work folder at its peak
    requests: int  # in the whole run, if the work folder and the store are on an object store


def predict(size: GraphSize, settings: Settings, shards: int, rounds: int) -> Cost:
    traffic = _traffic(size, settings, shards, max(settings.orders))
    return Cost(
        task_bytes=task_bytes(size, settings, shards),
        written_bytes=round(traffic.written),
        read_bytes=round(traffic.model + traffic.deltas + traffic.copies_read),
        work_bytes=_work_bytes(size, settings, shards, rounds),
        requests=_requests(size, settings, shards, rounds),
    )


def block_count(size: GraphSize, settings: Settings, shards: int) -> int:
    """Up to one for each shard, to share the merging; but each pair of the two costs requests."""
    by_rows = size.vertices * (settings.dim + 1) / thresholds.BLOCK_BYTES
    room = min(_MOST_DELTA_BYTES, (settings.task_memory or math.inf) / 3)
    by_deltas = _bytes_to_merge(size, settings, shards) / room
    return min(shards, size.partitions, math.ceil(max(by_rows, by_deltas)))


def _bytes_to_merge(size: GraphSize, settings: Settings, shards: int) -> float:
    """Every shard's deltas, with their routing."""
    held = shards * _rows_of_a_shard(size, shards, min(settings.orders))[1]
    return held * (settings.dim + 1 + _ROUTING_BYTES)


def has_global_negatives(size: GraphSize, shards: int) -> bool:
    return shards == 1 or size.vertices <= thresholds.GLOBAL_NEGATIVES_VERTICES


def one_copy_pays(vertices: int, shards: int, held: float) -> bool:
    """Whether all shards should read one copy of the shared rows, and not each a copy of its own."""
    return vertices * (shards + _READS_A_WRITE) < held * (1 + _READS_A_WRITE)


def task_bytes(size: GraphSize, settings: Settings, shards: int) -> int:
    """The largest of what a task needs for a shard, for a block and for a partition."""
    floats, quantized, order = 4 * padded(settings.dim), settings.dim + 1, max(settings.orders)
    private, shared = _rows_of_a_shard(size, shards, order)
    arcs, blocks = size.arcs / shards, block_count(size, settings, shards)
    partition_rows, partition_arcs = size.vertices / size.partitions, size.arcs / size.partitions
    block_rows = partition_rows * -(-size.partitions // blocks)
    needs = {
        "training": (private + shared) * floats
        + shared * (quantized + _ALIAS_BYTES)
        + arcs * _ALIAS_BYTES,
        "building a shard": arcs * _BUILD_BYTES,
        "merging": 7 * block_rows * quantized * (shards > 1)
        + _bytes_to_merge(size, settings, shards) * block_rows / size.vertices,
        "smoothing": (3 * block_rows + 2 * _neighbours_elsewhere(size, blocks)) * quantized,
        "building a partition": partition_arcs * _BUILD_BYTES,
        "writing": partition_rows * floats * (2 + 2 * len(settings.orders))
        + partition_arcs * 2 * _ENTRY_BYTES,
    }
    return round(_PROCESS_BYTES + max(needs.values()))


def _rows_of_a_shard(size: GraphSize, shards: int, order: int) -> tuple[float, float]:
    """The expected private and shared rows. Each arc into a vertex may bring its row in."""
    if shards == 1:
        return order * size.vertices, 0
    is_global = has_global_negatives(size, shards)
    shared = size.vertices if is_global else _reaching(size, shards, more_arcs=order == 1)
    return (order - 1) * size.vertices / shards, shared


def _reaching(size: GraphSize, groups: int, more_arcs: int = 0) -> float:
    """The vertices that have an arc into one given group, of some random ones."""
    degrees, often = np.array(list(size.degrees.items()), float).T
    arcs = degrees * size.arcs / (degrees @ often) + more_arcs
    return float((1 - (1 - 1 / groups) ** arcs) @ often)


def _neighbours_elsewhere(size: GraphSize, blocks: int) -> float:
    """The rows that one block needs from the others, for its neighbours' means."""
    return _reaching(size, blocks) * (1 - 1 / blocks)


@dataclass(frozen=True)
class _Traffic:
    """The bytes of one round."""

    model: float
    deltas: float
    copies: float  # of the shared rows, as written
    copies_read: float

    @property
    def written(self) -> float:
        return self.model + self.deltas + self.copies


def _traffic(size: GraphSize, settings: Settings, shards: int, order: int) -> _Traffic:
    quantized, held = settings.dim + 1, shards * _rows_of_a_shard(size, shards, order)[1]
    written = read = held
    if one_copy_pays(size.vertices, shards, held):
        written, read = size.vertices, shards * size.vertices
    return _Traffic(
        *(quantized * rows for rows in (2 * order * size.vertices, held, written, read))
    )


def _work_bytes(size: GraphSize, settings: Settings, shards: int, rounds: int) -> int:
    """A round or a smoothing step is deleted only once the next is safe, so two exist at the peak."""
    quantized, blocks = settings.dim + 1, block_count(size, settings, shards)
    *earlier, last = (_traffic(size, settings, shards, order) for order in settings.orders)
    shard_files = size.arcs * _ALIAS_BYTES + last.deltas / quantized * (_ALIAS_BYTES + 8)
    training = (
        shard_files + last.written + (last.written if rounds > 1 else last.model * (shards > 1))
    )
    step = size.vertices * quantized + blocks * _neighbours_elsewhere(size, blocks) * (
        quantized + 12
    )
    smoothed = 2 * quantized * size.vertices * len(earlier)
    smoothing = last.model + (2 * step + smoothed) * (settings.smooth != "off")
    graph = size.arcs * _ENTRY_BYTES + size.vertices * _VERTEX_BYTES
    return round(graph + sum(each.model for each in earlier) + max(training, smoothing))


def _requests(size: GraphSize, settings: Settings, shards: int, rounds: int) -> int:
    blocks = block_count(size, settings, shards)
    exchange = 2 * shards * blocks * (shards > 1)  # deltas one way, and copies back
    files = shards + blocks * (shards > 1)
    a_round = exchange * _TO_READ + files * (2 * _TO_READ + _TO_WRITE) + _FOR_A_ROUND
    a_step = blocks * (blocks * _TO_READ + _TO_WRITE) + 4 * _TO_READ * size.partitions
    steps = (1 + _SMOOTHING_STEPS) * (settings.smooth != "off")
    # Routing the rows before the rounds and gathering them after cost about two more.
    an_order = (rounds + 2) * a_round + steps * a_step
    return _FOR_A_RUN + _FOR_A_PARTITION * size.partitions + len(settings.orders) * an_order
