"""The weighted mean of each vertex's neighbours' rows, for smoothing and for a warm start.

Like a round, it goes through one file for each block: the block's own rows, and a copy of those
that each other block needs. With one block, nothing is exchanged.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from line_spark.array_files import ArrayWriter, Stored, StoredArray
from line_spark.fs import parallel_map
from line_spark.kernels.sparse import add_weighted_rows, index_in
from line_spark.preprocess.graph import Adjacency, Graph, PartitionLists
from line_spark.preprocess.neighbours import mirror_segments, owners_by_reader
from line_spark.records import concat, take
from line_spark.train.blocks import ParameterBlocks

_VERTICES_AT_ONCE = 2048  # so that their sums stay in the cache


@dataclass(frozen=True)
class VertexRows:
    vertices: np.ndarray
    degrees: np.ndarray
    rows: np.ndarray  # int8; a row of zeros stands for none


@dataclass(frozen=True)
class SharedRows:
    """What one block wrote. A reader is another block, or a hub's segment."""

    own: StoredArray
    copies: dict[int, Stored[VertexRows]]  # by reader


def share_rows(
    writer: ArrayWriter, graph: Graph, blocks: ParameterBlocks, block: int, rows: np.ndarray
) -> SharedRows:
    """Write a block's int8 rows for `NeighbourMeans` to read."""
    wanted = defaultdict(list)
    if blocks.count > 1 or len(graph.partitioning.hubs):
        for partition in blocks.partitions(block):
            lists, offset = graph.lists(partition), blocks.locate(partition)[1].start
            for _, segment in lists:
                mirrors = mirror_segments(lists, segment)
                readers = np.where(
                    mirrors < graph.partitions, blocks.of_partitions(mirrors), mirrors
                )
                for reader, owners in owners_by_reader(segment.owners, readers):
                    wanted[reader].append(owners + offset)
    wanted.pop(block, None)
    copies = {}
    if wanted:
        own = _own_rows(graph, blocks, block, rows)
        copies = {
            reader: writer.add_record(take(own, np.concatenate(each)))
            for reader, each in wanted.items()
        }
    return SharedRows(writer.add(rows), copies)


class NeighbourMeans:
    """For one block. It holds the block's rows and those of its neighbours, hubs' aside."""

    def __init__(
        self, graph: Graph, blocks: ParameterBlocks, block: int, shared: list[SharedRows]
    ) -> None:
        self._graph, self._blocks, self._block, self._shared = graph, blocks, block, shared
        own = _own_rows(graph, blocks, block, shared[block].own.read())
        self._known = concat([own, *self._copies_for(block)])
        self.own_rows = self._known.rows[: len(own.rows)]

    def for_each(self, use: Callable[[slice, np.ndarray], None], threads: int) -> None:
        """use(some vertices of the block, their means). A mean is zero if no neighbour has a row."""
        for partition in self._blocks.partitions(self._block):
            lists = self._graph.lists(partition)
            positions = lists.first.neighbours
            if self._blocks.count > 1:
                positions = index_in(positions, self._known.vertices)
            use_some = partial(self._use_some, use, lists, positions, self._hubs_means(lists))
            parallel_map(use_some, range(0, len(lists.span), _VERTICES_AT_ONCE), threads)

    def _use_some(
        self,
        use: Callable[[slice, np.ndarray], None],
        lists: PartitionLists,
        positions: np.ndarray,
        hubs_means: dict[int, np.ndarray],
        first: int,
    ) -> None:
        end = min(first + _VERTICES_AT_ONCE, len(lists.span))
        means = _means(*weighted_sums(lists.first, slice(first, end), positions, self._known))
        for hub, mean in hubs_means.items():
            if first <= hub < end:
                means[hub - first] = mean
        offset = self._blocks.locate(lists.partition)[1].start
        use(slice(offset + first, offset + end), means)

    def _hubs_means(self, lists: PartitionLists) -> dict[int, np.ndarray]:
        """By index in the partition, summed a segment at a time."""
        hubs = np.flatnonzero(np.isin(lists.span, self._graph.partitioning.hubs)).tolist()
        sums, totals = (
            np.zeros((len(hubs), self.own_rows.shape[1] - 1), np.float32),
            np.zeros(len(hubs)),
        )
        for number, segment in lists:
            if number != lists.partition and len(segment.neighbours):
                known = concat(self._copies_for(number))
                positions = index_in(segment.neighbours, known.vertices)
                for at, hub in enumerate(hubs):
                    more, weight = weighted_sums(segment, slice(hub, hub + 1), positions, known)
                    sums[at] += more[0]
                    totals[at] += weight[0]
        return dict(zip(hubs, _means(sums, totals), strict=True))

    def _copies_for(self, reader: int) -> list[VertexRows]:
        stored = [each.copies[reader] for each in self._shared if reader in each.copies]
        return parallel_map(Stored.read, stored, self._shared[0].own.file.requests_at_once)


def weighted_sums(
    segment: Adjacency, vertices: slice, positions: np.ndarray, known: VertexRows
) -> tuple[np.ndarray, np.ndarray]:
    """For some vertices, the weighted sum of their neighbours' rows, and the sum of the weights.

    `positions` has each entry's place in `known`. A neighbour weighs sqrt(edge weight / its
    degree), since a hub tells little about any one of its neighbours.
    """
    indptr = segment.indptr[vertices.start : vertices.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    neighbours = positions[entries]
    weights = np.sqrt(
        (segment.outgoing[entries] + segment.incoming[entries]) / known.degrees[neighbours]
    )
    sums, totals = (
        np.zeros((len(indptr) - 1, known.rows.shape[1] - 1), np.float32),
        np.zeros(len(indptr) - 1),
    )
    add_weighted_rows(indptr - indptr[0], neighbours, weights, known.rows, sums, totals)
    return sums, totals


def means_of(lists: Adjacency, degrees: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For lists whose neighbours are positions in `degrees` and `rows`."""
    known = VertexRows(np.arange(len(rows)), degrees, rows)
    return _means(*weighted_sums(lists, slice(0, len(lists.counts)), lists.neighbours, known))


def _means(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    sums /= np.where(totals > 0, totals, 1).astype(np.float32)[:, None]
    return sums


def _own_rows(graph: Graph, blocks: ParameterBlocks, block: int, rows: np.ndarray) -> VertexRows:
    degrees = [graph.vertices(partition).degrees for partition in blocks.partitions(block)]
    return VertexRows(blocks.span(block), np.concatenate(degrees), rows)
