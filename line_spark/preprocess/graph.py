"""The graph, as it lies in the work folder.

Vertices are numbered from zero and cut into equal ranges, the *partitions*. An edge has an *entry*
in the adjacency list of each of its ends. So a partition can compute its degrees alone, and knows
who needs its vertices' values without being asked.

A partition's lists are one *segment*, in CSR form. The lists of hubs are kept apart from it, and
cut by neighbour into further segments, so that code which takes a segment at a time never holds
a hub's whole list.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from line_spark.array_files import Stored, StoredArray
from line_spark.kernels.sparse import indptr_of, owners, pair_ends, pair_keys, sum_repeats
from line_spark.preprocess.ids import VertexIds
from line_spark.schema import Schema

WEIGHT_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.asarray,
    "log1p": np.log1p,
    "binary": np.sign,
}


@dataclass(frozen=True)
class Partitioning:
    vertices: int
    size: int  # of each partition but the last
    hubs: np.ndarray  # their vertex numbers, ascending
    hub_indptr: (
        np.ndarray
    )  # partition p has the hub segments from hub_indptr[p] to hub_indptr[p + 1]

    @property
    def count(self) -> int:
        return -(-self.vertices // self.size)

    def first(self, partition: int) -> int:
        return min(partition * self.size, self.vertices)

    def span(self, partition: int) -> np.ndarray:
        """The numbers of a partition's vertices."""
        return np.arange(self.first(partition), self.first(partition + 1), dtype=np.int32)

    def segments(self, partition: int) -> list[int]:
        """The first has the partition's own number. Those of hubs are numbered after all such."""
        first, end = self.count + self.hub_indptr[partition : partition + 2]
        return [partition, *range(first, end)]

    def segment_of(self, vertices: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """The segment that holds each entry."""
        segments = vertices // self.size
        if len(self.hubs):
            of_hubs = np.flatnonzero(np.isin(vertices, self.hubs))
            partitions = segments[of_hubs]
            pieces = np.diff(self.hub_indptr)[partitions]
            piece = neighbours[of_hubs] * pieces // self.vertices
            segments[of_hubs] = self.count + self.hub_indptr[partitions] + piece
        return segments

    def partition_of(self, segment: int) -> int:
        if segment < self.count:
            return segment
        return int(np.searchsorted(self.hub_indptr, segment - self.count, "right")) - 1


@dataclass(frozen=True)
class Vertices(VertexIds):
    """A partition's vertices, as the user's table gave them."""

    degrees: np.ndarray  # the summed weight of the edges
    counts: np.ndarray  # of neighbours


@dataclass(frozen=True)
class Entries:
    """Entries of adjacency lists, in no order."""

    vertices: np.ndarray
    neighbours: np.ndarray
    outgoing: np.ndarray
    reverse: np.ndarray | None  # as in Adjacency
    relations: np.ndarray | None = None  # if there are several
    at_target: np.ndarray | None = None  # with those: whether the vertex is the row's target


@dataclass(frozen=True)
class RelationArcs:
    """What a partition knows of the relations, which its adjacency lists add together."""

    in_weights: np.ndarray  # (vertices, relations): of the arcs that end at each vertex
    # The arcs with both ends in the partition, which are a random sample of all:
    sources: np.ndarray  # indexes in the partition
    targets: np.ndarray
    relations: np.ndarray


@dataclass(frozen=True)
class Adjacency:
    """One segment. The partition's vertex v has the ascending neighbours[indptr[v]:indptr[v + 1]]."""

    indptr: np.ndarray
    neighbours: np.ndarray
    outgoing: np.ndarray  # the weight of the arc to the neighbour, or zero
    reverse: np.ndarray | None  # that of the arc back; None where it is always the same

    @classmethod
    def of(cls, span: np.ndarray, entries: Entries) -> "Adjacency":
        """The weights of entries for the same pair are added."""
        keys = pair_keys(entries.vertices - span[0], entries.neighbours)
        if entries.reverse is None:
            (keys, outgoing), reverse = sum_repeats(keys, entries.outgoing), None
        else:
            keys, outgoing, reverse = sum_repeats(keys, entries.outgoing, entries.reverse)
        vertices, neighbours = pair_ends(keys)
        return cls(indptr_of(vertices, len(span)), neighbours, outgoing, reverse)

    @property
    def incoming(self) -> np.ndarray:
        return self.outgoing if self.reverse is None else self.reverse

    @cached_property
    def owners(self) -> np.ndarray:
        """For each entry, the index in the partition of the vertex whose list it is in."""
        return owners(self.indptr)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.indptr)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each vertex, the sum of a value over its entries."""
        return np.bincount(self.owners, values, len(self.indptr) - 1)

    def without(self, entries: np.ndarray) -> "Adjacency":
        """With no weight on these entries."""
        kept = np.ones(len(self.neighbours), np.float32)
        kept[entries] = 0
        reverse = None if self.reverse is None else self.reverse * kept
        return replace(self, outgoing=self.outgoing * kept, reverse=reverse)


@dataclass(frozen=True)
class Graph:
    partitioning: Partitioning
    stored_vertices: list[Stored[Vertices]]  # by partition
    stored_segments: dict[int, Stored[Adjacency]]
    schema: Schema
    directed: bool  # whether an arc and the arc back may differ
    arcs: int  # an undirected edge is two
    weight: float  # of all arcs
    held_out: list[StoredArray] | None = (
        None  # the entries of each first segment that have no weight
    )
    relations: list[Stored[RelationArcs]] | None = None  # by partition, if there are several

    @property
    def partitions(self) -> int:
        return self.partitioning.count

    def vertices(self, partition: int) -> Vertices:
        return self.stored_vertices[partition].read()

    def segment(self, number: int) -> Adjacency:
        lists = self.stored_segments[number].read()
        if self.held_out and number < self.partitions:
            return lists.without(self.held_out[number].read())
        return lists

    def relation_arcs(self, partition: int) -> RelationArcs:
        """Only with several relations."""
        assert self.relations
        return self.relations[partition].read()

    def in_weights(self, partition: int) -> np.ndarray:
        """(vertices, relations): the weight of the arcs that end at each."""
        if self.relations:
            return self.relation_arcs(partition).in_weights
        is_target = self.vertices(partition).sides == self.schema.relations[0].target
        return (self.lists(partition).in_weights * is_target)[:, None]

    def lists(self, partition: int) -> "PartitionLists":
        return PartitionLists(self, partition)


class PartitionLists:
    """A partition's segments, as (number, Adjacency). Only the first stays in memory."""

    def __init__(self, graph: Graph, partition: int) -> None:
        self.graph, self.partition = graph, partition
        self.span = graph.partitioning.span(partition)
        self.first = graph.segment(partition)

    def __iter__(self) -> Iterator[tuple[int, Adjacency]]:
        yield self.partition, self.first
        for number in self.graph.partitioning.segments(self.partition)[1:]:
            yield number, self.graph.segment(number)

    @cached_property
    def out_weights(self) -> np.ndarray:
        return sum(lists.total(lists.outgoing) for _, lists in self)  # type: ignore[return-value]

    @cached_property
    def in_weights(self) -> np.ndarray:
        if not self.graph.directed:
            return self.out_weights
        return sum(lists.total(lists.incoming) for _, lists in self)  # type: ignore[return-value]

    @cached_property
    def out_arcs(self) -> np.ndarray:
        return sum(lists.total(lists.outgoing > 0) for _, lists in self)  # type: ignore[return-value]
