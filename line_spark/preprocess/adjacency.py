"""Building each partition's adjacency lists from the distinct pairs."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark import thresholds
from line_spark.array_files import Stored, writing
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.weights import HEAVIEST, LIGHTEST
from line_spark.kernels.sparse import group_by, pair_keys
from line_spark.preprocess.aggregate import Arcs, PairBucket, find_hubs
from line_spark.preprocess.graph import (
    Adjacency,
    Entries,
    Graph,
    Partitioning,
    RelationArcs,
    Vertices,
)
from line_spark.preprocess.vertex_index import VertexIndex
from line_spark.records import concat, fields_of, take
from line_spark.schema import Schema
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

MOST_VERTICES = 2**30  # so that the 2V rows of second order have 32-bit numbers
_MOST_PARTITIONS = 2**16 - 1


@dataclass(frozen=True)
class _Built:
    vertices: Stored[Vertices]
    segments: dict[int, Stored[Adjacency]]
    degrees: Counter[int]
    arcs: int
    weight: float
    relations: Stored[RelationArcs] | None


def build_lists(
    tasks: TaskRunner,
    index: VertexIndex,
    buckets: list[PairBucket],
    schema: Schema,
    scales: np.ndarray,
    dim: int,
) -> tuple[Graph, dict[int, int]]:
    """The graph, and the count of its vertices by their number of neighbours.

    Each relation's weights are multiplied by its scale.
    """
    edges = int(sum(bucket.counts.sum() for bucket in buckets))
    width = dim + len(schema.relations) - 1  # each relation adds a number to a vertex
    partitioning = _partitioning(index.count, edges, width, find_hubs(tasks, buckets))
    stored = [bucket.pairs for bucket in buckets]
    entries = Shuffle(len(buckets), _send_bucket, stored, partitioning, schema, scales)
    built = tasks.map(
        "build the adjacency lists",
        partitioning.count,
        _build_partition,
        *(tasks.folder, partitioning, index, entries, schema),
    )
    graph = Graph(
        partitioning,
        stored_vertices=[each.vertices for each in built],
        stored_segments={
            number: lists for each in built for number, lists in each.segments.items()
        },
        schema=schema,
        directed=schema.directed,
        arcs=sum(each.arcs for each in built),
        weight=sum(each.weight for each in built),
        relations=[each.relations for each in built if each.relations] or None,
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


def entries_of(arcs: Arcs, back: np.ndarray) -> Entries:
    """Each arc's entry at its source, and then those at the targets. `back` weighs the arcs back."""
    weights = np.concatenate([arcs.weights, back, arcs.weights])
    return Entries(
        vertices=np.concatenate([arcs.sources, arcs.targets]),
        neighbours=np.concatenate([arcs.targets, arcs.sources]),
        outgoing=weights[: 2 * len(back)],
        reverse=weights[len(back) :],
    )


def send_entries(partitioning: Partitioning, entries: Entries) -> Iterator[Message]:
    segments = partitioning.segment_of(entries.vertices, entries.neighbours)
    for segment, positions in group_by(segments):
        yield Message(partitioning.partition_of(segment), take(entries, positions), key=segment)


def _send_bucket(
    bucket: int,
    stored: list[Stored[Arcs]],
    partitioning: Partitioning,
    schema: Schema,
    scales: np.ndarray,
) -> Iterator[Message]:
    arcs = stored[bucket].read()
    if (scales != 1).any():
        weights = np.clip(arcs.weights * scales[arcs.relations], LIGHTEST, HEAVIEST)
        arcs = replace(arcs, weights=weights.astype(np.float32))
    if schema.directed:
        goes_back = np.array([not each.one_way for each in schema.relations])
        entries = entries_of(arcs, arcs.weights * goes_back[arcs.relations])
    else:
        entries = replace(entries_of(arcs, arcs.weights), reverse=None)
    if len(schema.relations) > 1:
        assert arcs.relations is not None
        at_target = np.repeat([False, True], len(arcs.relations))
        entries = replace(entries, relations=np.tile(arcs.relations, 2), at_target=at_target)
    return send_entries(partitioning, entries)


def _build_partition(
    partition: int,
    folder: Location,
    partitioning: Partitioning,
    index: VertexIndex,
    inbox: Inbox,
    schema: Schema,
) -> _Built:
    span, segments, arcs, by_relation = partitioning.span(partition), {}, 0, None
    out_weights, in_weights = np.zeros((2, len(span)))
    counts = np.zeros(len(span), np.int32)
    no_numbers, no_weights = np.empty(0, np.int32), np.empty(0, np.float32)
    nothing = Entries(no_numbers, no_numbers, no_weights, no_weights if schema.directed else None)
    nothing = replace(nothing, relations=np.empty(0, np.uint8), at_target=np.empty(0, bool))
    with writing(folder, "partition", partition) as writer:
        for number in partitioning.segments(partition):
            entries = concat(inbox.records(number) or [nothing])
            lists = Adjacency.of(span, entries)
            segments[number] = writer.add_record(lists)
            counts += lists.counts
            arcs += int(np.count_nonzero(lists.outgoing))
            out_weights += lists.total(lists.outgoing)
            in_weights += lists.total(lists.incoming) if schema.directed else 0
            if len(schema.relations) > 1:
                by_relation = _relation_arcs(span, entries, schema, by_relation)
        ids = fields_of(index.ids_of(span))
        vertices = writer.add_record(
            Vertices(**ids, degrees=out_weights + in_weights, counts=counts)
        )
        relations = writer.add_record(by_relation) if by_relation else None
    sizes, often = np.unique(counts, return_counts=True)
    degrees = Counter(dict(zip(sizes.tolist(), often.tolist(), strict=True)))
    return _Built(vertices, segments, degrees, arcs, float(out_weights.sum()), relations)


def _relation_arcs(
    span: np.ndarray, entries: Entries, schema: Schema, first: RelationArcs | None
) -> RelationArcs:
    """Of the first segment, or that with the weights of a hub's segment added."""
    relations, at_target, count = entries.relations, entries.at_target, len(schema.relations)
    assert relations is not None and at_target is not None
    is_symmetric = np.array([each.symmetric for each in schema.relations])[relations]
    owners, others = entries.vertices - span[0], entries.neighbours - span[0]
    incoming = entries.outgoing if entries.reverse is None else entries.reverse
    places = owners.astype(np.int64) * count + relations
    totals = np.bincount(places, incoming * (at_target | is_symmetric), len(span) * count)
    in_weights = totals.astype(np.float32).reshape(-1, count)
    if first:
        return replace(first, in_weights=first.in_weights + in_weights)
    inner = np.flatnonzero((others >= 0) & (others < len(span)) & (~at_target | is_symmetric))
    inner = inner[np.lexsort((relations[inner], pair_keys(owners[inner], others[inner])))]
    return RelationArcs(in_weights, owners[inner], others[inner], relations[inner])
