"""Building each partition's adjacency lists from the distinct pairs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark import thresholds
from line_spark.array_files import Stored, writing
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.sparse import group_by
from line_spark.preprocess.aggregate import Arcs, PairBucket, find_hubs
from line_spark.preprocess.graph import Adjacency, Entries, Graph, Partitioning, Vertices
from line_spark.preprocess.vertex_index import VertexIndex
from line_spark.records import concat, fields_of, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

MOST_VERTICES = 2**30  # so that the 2V rows of second order have 32-bit numbers
_MOST_PARTITIONS = 2**16 - 1


@dataclass(frozen=True)
class _Built:
    vertices: Stored[Vertices]
    segments: dict[int, Stored[Adjacency]]
    degrees: Counter[int]
    weight: float


def build_lists(
    tasks: TaskRunner, index: VertexIndex, buckets: list[PairBucket], settings: Settings
) -> tuple[Graph, dict[int, int]]:
    """The graph, and the count of its vertices by their number of neighbours."""
    edges, directed = sum(bucket.count for bucket in buckets), settings.one_way
    partitioning = _partitioning(index.count, edges, settings.dim, find_hubs(tasks, buckets))
    stored = [bucket.pairs for bucket in buckets]
    entries = Shuffle(len(buckets), _send_bucket, stored, partitioning, directed)
    built = tasks.map(
        "build the adjacency lists",
        partitioning.count,
        _build_partition,
        *(tasks.folder, partitioning, index, entries, directed),
    )
    graph = Graph(
        partitioning,
        stored_vertices=[each.vertices for each in built],
        stored_segments={
            number: lists for each in built for number, lists in each.segments.items()
        },
        two_sided=settings.bipartite,
        directed=directed,
        arcs=edges if directed else 2 * edges,
        weight=sum(each.weight for each in built),
    )
    return graph, dict(sorted(sum((each.degrees for each in built), Counter()).items()))


def require_at_most(count: int, most: float, what: str) -> None:
    if count > most:
        raise InputError(f"The graph has {count:,} {what}, and the limit is {int(most):,}.")


def _partitioning(vertices: int, edges: int, dim: int, hubs: dict[int, int]) -> Partitioning:
    """It depends on the graph and the dimension alone, so results do not depend on the cluster."""
    scale, most_entries = max(1, dim / 128), thresholds.PARTITION_ENTRIES
    require_at_most(
        edges, _MOST_PARTITIONS * most_entries / 2 / scale, f"edges at {dim} dimensions"
    )
    wanted = max(vertices / thresholds.PARTITION_VERTICES, 2 * edges / most_entries) * scale
    size = -(-vertices // math.ceil(wanted))
    numbers = np.array(list(hubs), np.int32)
    hub_entries = np.bincount(numbers // size, list(hubs.values()), -(-vertices // size))
    hub_segments = np.ceil(hub_entries / most_entries).astype(np.int64)
    return Partitioning(vertices, size, numbers, np.cumsum([0, *hub_segments]))


def send_entries(partitioning: Partitioning, arcs: Arcs, directed: bool) -> Iterator[Message]:
    """Send each arc to the segments of both its ends."""
    back = np.zeros_like(arcs.weights) if directed else arcs.weights
    entries = Entries(
        vertices=np.concatenate([arcs.sources, arcs.targets]),
        neighbours=np.concatenate([arcs.targets, arcs.sources]),
        outgoing=np.concatenate([arcs.weights, back]),
        reverse=np.concatenate([back, arcs.weights]) if directed else None,
    )
    for segment, positions in group_by(
        partitioning.segment_of(entries.vertices, entries.neighbours)
    ):
        yield Message(partitioning.partition_of(segment), take(entries, positions), key=segment)


def _send_bucket(
    bucket: int, stored: list[Stored[Arcs]], partitioning: Partitioning, directed: bool
) -> Iterator[Message]:
    return send_entries(partitioning, stored[bucket].read(), directed)


def _build_partition(
    partition: int,
    folder: Location,
    partitioning: Partitioning,
    index: VertexIndex,
    inbox: Inbox,
    directed: bool,
) -> _Built:
    span, segments = partitioning.span(partition), {}
    out_weights, in_weights = np.zeros((2, len(span)))
    counts = np.zeros(len(span), np.int32)
    no_numbers, no_weights = np.empty(0, np.int32), np.empty(0, np.float32)
    nothing = Entries(no_numbers, no_numbers, no_weights, no_weights if directed else None)
    with writing(folder, "partition", partition) as writer:
        for number in partitioning.segments(partition):
            lists = Adjacency.of(span, concat(inbox.records(number) or [nothing]))
            segments[number] = writer.add_record(lists)
            counts += lists.counts
            out_weights += lists.total(lists.outgoing)
            in_weights += lists.total(lists.incoming) if directed else 0
        ids = fields_of(index.ids_of(span))
        vertices = writer.add_record(
            Vertices(**ids, degrees=out_weights + in_weights, counts=counts)
        )
    sizes, often = np.unique(counts, return_counts=True)
    degrees = Counter(dict(zip(sizes.tolist(), often.tolist(), strict=True)))
    return _Built(vertices, segments, degrees, float(out_weights.sum()))
