"""Bringing each vertex its neighbours' rows, for smoothing and for a warm start.

Like a round, it goes through one file for each block: the block's own rows, and a copy of those
that each other block needs. With one block and no hubs, nothing is exchanged.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import ArrayWriter, Stored
from line_spark.fs import parallel_map
from line_spark.kernels.quantize import empty_quantized, quantize
from line_spark.kernels.smoothing import WeightedLists, add_weighted_rows
from line_spark.kernels.sparse import RankedSet, index_in
from line_spark.preprocess.graph import Adjacency, Graph, PartitionLists
from line_spark.preprocess.neighbours import mirror_segments, owners_by_reader
from line_spark.records import concat, take
from line_spark.train.blocks import ParameterBlocks


@dataclass(frozen=True)
class VertexRows:
    vertices: np.ndarray
    degrees: np.ndarray
    rows: np.ndarray  # quantized; a row of zeros stands for none


Copies = dict[
    int, Stored[VertexRows]
]  # what one block wrote, by reader: a block or a hub's segment


def needs_exchange(blocks: ParameterBlocks) -> bool:
    return blocks.count > 1 or len(blocks.partitioning.hubs) > 0


def share_rows(
    writer: ArrayWriter, graph: Graph, blocks: ParameterBlocks, block: int, rows: np.ndarray
) -> Copies:
    """Write those of a block's quantized rows that others need."""
    wanted = defaultdict(list)
    for partition in blocks.partitions(block) if needs_exchange(blocks) else []:
        lists, offset = graph.lists(partition), blocks.locate(partition)[1].start
        for _, segment in lists:
            mirrors = mirror_segments(lists, segment)
            readers = np.where(mirrors < graph.partitions, blocks.of_partitions(mirrors), mirrors)
            for reader, owners in owners_by_reader(segment.owners, readers):
                wanted[reader].append(owners + offset)
    wanted.pop(block, None)
    own = _own_rows(graph, blocks, block, rows)
    return {
        reader: writer.add_record(take(own, np.concatenate(each)))
        for reader, each in wanted.items()
    }


class Neighbourhood:
    """A block's rows, then those of its neighbours, and then the mean for each of its hubs."""

    def __init__(
        self,
        graph: Graph,
        blocks: ParameterBlocks,
        block: int,
        rows: np.ndarray,
        copies: list[Copies],
    ) -> None:
        self._graph, self._blocks, self._copies = graph, blocks, copies
        own = _own_rows(graph, blocks, block, rows)
        self._hubs = np.intersect1d(graph.partitioning.hubs, own.vertices, assume_unique=True)
        count = len(self._hubs)
        room = VertexRows(
            np.full(count, graph.partitioning.vertices, np.int32),
            np.ones(count),
            empty_quantized(count, rows.shape[1] - 1),
        )
        self._known = concat([own, *self._copies_for(block), *([room] if count else [])])
        if blocks.count > 1:
            self._present = RankedSet(self._known.vertices)
            self._by_rank = np.empty(len(self._present), np.int32)
            self._by_rank[self._present.ranks(self._known.vertices)] = np.arange(
                len(self.rows), dtype=np.int32
            )

    @property
    def rows(self) -> np.ndarray:
        return self._known.rows

    def lists(self, partition: int) -> WeightedLists:
        """With positions in `rows`. A hub's list has one entry, its mean."""
        lists = self._graph.lists(partition)
        positions = lists.first.neighbours
        if self._blocks.count > 1:
            positions = self._by_rank[self._present.ranks(positions)]
        weighted = weighted_lists(lists.first, positions, self._known.degrees)
        own_hubs = np.flatnonzero(np.isin(self._hubs, lists.span))
        if not len(own_hubs):
            return weighted
        hubs, places = self._hubs[own_hubs] - lists.span[0], own_hubs - len(self._hubs)
        self.rows[places] = quantize(self._hubs_means(lists, hubs))
        starts = weighted.indptr[hubs]
        return WeightedLists(
            weighted.indptr + np.searchsorted(hubs, np.arange(len(weighted.indptr))),
            np.insert(weighted.positions, starts, len(self.rows) + places),
            np.insert(weighted.weights, starts, 1),
        )

    def _hubs_means(self, lists: PartitionLists, hubs: np.ndarray) -> np.ndarray:
        """Summed a segment at a time."""
        sums = np.zeros((len(hubs), self.rows.shape[1] - 1), np.float32)
        totals = np.zeros(len(hubs))
        for number, segment in lists:
            if number != lists.partition and len(segment.neighbours):
                known = concat(self._copies_for(number))
                positions = index_in(segment.neighbours, known.vertices)
                weighted = weighted_lists(segment, positions, known.degrees)
                # Only hubs have entries here, so each one's end is the next one's start.
                indptr = np.append(weighted.indptr[hubs], len(positions))
                add_weighted_rows(weighted._replace(indptr=indptr), known.rows, sums, totals)
        return _divided(sums, totals)

    def _copies_for(self, reader: int) -> list[VertexRows]:
        stored = [each[reader] for each in self._copies if reader in each]
        at_once = stored[0].arrays["rows"].file.requests_at_once if stored else 1
        return parallel_map(Stored.read, stored, at_once)


def weighted_lists(segment: Adjacency, positions: np.ndarray, degrees: np.ndarray) -> WeightedLists:
    """A neighbour weighs sqrt(edge weight / its degree), since a hub tells little about any one.

    `positions` has each entry's place in `degrees`.
    """
    shares = np.add(segment.outgoing, segment.incoming, dtype=np.float64) / degrees[positions]
    weights = np.sqrt(shares, out=shares).astype(np.float32)
    return WeightedLists(np.array(segment.indptr, np.int64), np.array(positions, np.int32), weights)


def means_of(lists: WeightedLists, known: np.ndarray) -> np.ndarray:
    """A mean is zero if no neighbour has a row."""
    count = len(lists.indptr) - 1
    sums, totals = np.zeros((count, known.shape[1] - 1), np.float32), np.zeros(count)
    add_weighted_rows(lists, known, sums, totals)
    return _divided(sums, totals)


def _divided(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    sums /= np.where(totals > 0, totals, 1).astype(np.float32)[:, None]
    return sums


def _own_rows(graph: Graph, blocks: ParameterBlocks, block: int, rows: np.ndarray) -> VertexRows:
    degrees = [graph.vertices(partition).degrees for partition in blocks.partitions(block)]
    return VertexRows(blocks.span(block), np.concatenate(degrees), rows)
