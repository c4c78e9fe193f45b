"""The paths i -> k -> j that densifying chooses from.

The targets of a middle vertex k are cut into hashed groups of about 2N, and a path i -> k goes on
to only one group. That bounds the work for a vertex, and spreads a hub's leaves over one another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import compact, group_by, indptr_of
from line_spark.preprocess.graph import Adjacency, Graph, PartitionLists
from line_spark.preprocess.neighbours import with_neighbours_values
from line_spark.records import concat
from line_spark.spark.shuffle import Inbox, Message


@dataclass(frozen=True)
class TwoHopPaths:
    # For each first hop i -> k:
    sources: np.ndarray
    weights: np.ndarray  # w_ik
    groups: np.ndarray  # the group of k's targets that it goes on to
    # For each group, and then for each of their second hops k -> j, in order:
    group_sizes: np.ndarray
    targets: np.ndarray
    shares: np.ndarray  # w_kj / d_k


@dataclass(frozen=True)
class _Groups:
    """The outgoing arcs of a segment, in groups."""

    of_entry: np.ndarray  # for an incoming arc too: the group that it goes on to
    indptr: np.ndarray
    targets: np.ndarray
    shares: np.ndarray


def send_paths(
    partition: int, graph: Graph, low_degrees: Inbox, below: int, largest_middle: int
) -> Iterator[Message]:
    """As the middle vertices: send each partition the paths that start at its low-degree vertices."""
    lists = graph.lists(partition)
    may_be_middle = graph.vertices(partition).counts <= largest_middle
    for segment, is_low in with_neighbours_values(lists, low_degrees):
        groups = _group_targets(lists, segment, 2 * below)
        first_hops = np.flatnonzero((segment.incoming > 0) & is_low & may_be_middle[segment.owners])
        for receiver, hops in group_by(segment.neighbours[first_hops] // graph.partitioning.size):
            yield Message(receiver, _paths_from(segment, first_hops[hops], groups))


def join_paths(pieces: list[TwoHopPaths]) -> TwoHopPaths:
    starts = np.cumsum([0, *(len(piece.group_sizes) for piece in pieces)]).astype(np.int32)
    return concat(
        [replace(each, groups=each.groups + starts[at]) for at, each in enumerate(pieces)]
    )


def _group_targets(lists: PartitionLists, segment: Adjacency, group_size: int) -> _Groups:
    middles, is_outgoing = segment.owners, segment.outgoing > 0
    group_counts = np.maximum(1, np.ceil(segment.total(is_outgoing) / group_size)).astype(np.int64)
    first_groups = np.cumsum(group_counts) - group_counts
    draws = (hashed(lists.span[middles], segment.neighbours) >> np.uint64(1)).astype(np.int64)
    of_entry = first_groups[middles] + draws % group_counts[middles]
    members = np.flatnonzero(is_outgoing)
    members = members[np.argsort(of_entry[members], kind="stable")]
    return _Groups(
        of_entry=of_entry.astype(np.int32),
        indptr=indptr_of(of_entry[members], int(group_counts.sum())),
        targets=segment.neighbours[members],
        shares=(segment.outgoing[members] / lists.out_weights[middles[members]]).astype(np.float32),
    )


def _paths_from(segment: Adjacency, first_hops: np.ndarray, groups: _Groups) -> TwoHopPaths:
    """These entries, with one copy of each group that they go on to."""
    used, renumbered = compact(groups.of_entry[first_hops])
    sizes = groups.indptr[used + 1] - groups.indptr[used]
    new_starts = np.cumsum(sizes) - sizes
    members = np.arange(sizes.sum()) + np.repeat(groups.indptr[used] - new_starts, sizes)
    return TwoHopPaths(
        sources=segment.neighbours[first_hops],
        weights=segment.incoming[first_hops],
        groups=renumbered,
        group_sizes=sizes,
        targets=groups.targets[members],
        shares=groups.shares[members],
    )
