"""Recommenders that need no training. Each fills its list up with the most popular candidates."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from line_spark.analysis.catalogue import Catalogue
from line_spark.analysis.rank_counts import ItemLists, RankCounts, user_blocks
from line_spark.kernels.jit import jit
from line_spark.kernels.sparse import pair_keys

# These bound the work for one user, however large the hubs are.
BEAM = 256  # the vertices of each hop that paths go on from: those with the most weight
MOST_NEIGHBOURS = 1_024  # followed from one vertex. They are numbered by a hash, so it is a sample.
_TIE_BREAK = 1e-4  # the most that popularity moves a weight, as a share of it


def most_popular(catalogue: Catalogue) -> RankCounts:
    return _rank(catalogue, lambda block, users: None)


def own_history(catalogue: Catalogue) -> RankCounts:
    """The user's earlier items, those with the most rows first."""
    history, users = catalogue.sample.history, catalogue.sample.users
    items = catalogue.candidates.get_indexer(history.dst)
    pairs = pair_keys(users.get_indexer(history.src), items)[items >= 0]
    lists, rows = catalogue.lists(history), np.unique(pairs, return_counts=True)[1]
    owners = lists.users
    weights = rows * (1 + _TIE_BREAK * catalogue.popularity[lists.items])

    def raise_own(block: np.ndarray, some: slice) -> None:
        mine = slice(lists.indptr[some.start], lists.indptr[some.stop])
        block[owners[mine] - some.start, lists.items[mine]] = weights[mine]

    return _rank(catalogue, raise_own)


def common_neighbours(catalogue: Catalogue) -> RankCounts:
    """Paths of two hops, or of three between two sides.

    Each vertex on the way divides a path's weight by its number of neighbours, as in the resource
    allocation index, so that paths through hubs do not drown the rest.
    """
    sample, arcs = catalogue.sample, catalogue.sample.graph
    others = pd.Index(pd.unique(np.concatenate([sample.users, arcs.src, arcs.dst])))
    vertices = catalogue.candidates.append(others.difference(catalogue.candidates).sort_values())
    src, dst = (vertices.get_indexer(end).astype(np.int32) for end in (arcs.src, arcs.dst))
    if sample.two_sided:
        src, dst = np.concatenate([src, dst]), np.concatenate([dst, src])
    graph, starts = ItemLists.of(src, dst, len(vertices)), vertices.get_indexer(sample.users)
    hops, weights = 2 + sample.two_sided, np.zeros(len(vertices), np.float32)
    reached = np.empty(len(vertices) + 1, np.int32)

    def raise_reached(block: np.ndarray, some: slice) -> None:
        _score_paths(graph, starts[some], hops, weights, reached, block)

    return _rank(catalogue, raise_reached)


def _rank(catalogue: Catalogue, raise_some: Callable[[np.ndarray, slice], None]) -> RankCounts:
    """`raise_some` gives positive scores to what it prefers, in a block of these users' rows."""
    task, counts = catalogue.task, RankCounts.empty(catalogue.task)
    blocks = user_blocks(task.users, task.candidates)
    buffer = np.empty((blocks[0].stop, task.candidates), np.float32)
    for some in blocks:
        block = buffer[: some.stop - some.start]
        block[:] = catalogue.popularity
        raise_some(block, some)
        counts.add_whole_rows(task, block, some.start)
    return counts


@jit
def _score_paths(
    graph: ItemLists,
    starts: np.ndarray,
    hops: int,
    weights: np.ndarray,
    reached: np.ndarray,
    block: np.ndarray,
) -> None:
    """`weights` is zero before and after. It and `reached` have room for every vertex."""
    for row in range(len(starts)):
        start = starts[row]
        weights[start], reached[0], count = 1, start, 1
        for hop in range(hops):
            frontier, shares = reached[:count].copy(), np.zeros(count, np.float32)
            for at, vertex in enumerate(frontier):
                degree = graph.indptr[vertex + 1] - graph.indptr[vertex]
                if degree and (vertex != start or not hop):
                    shares[at] = weights[vertex] / degree
                weights[vertex] = 0
            count = _spread(graph, frontier, shares, weights, reached)
        for vertex in reached[:count]:
            if vertex < block.shape[1]:
                block[row, vertex] = weights[vertex] * (1 + _TIE_BREAK * block[row, vertex])
            weights[vertex] = 0


@jit
def _spread(
    graph: ItemLists,
    frontier: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    reached: np.ndarray,
) -> int:
    """Add the largest shares to their vertices' neighbours, and say how many those are."""
    least = np.partition(shares, -BEAM)[-BEAM] if len(shares) > BEAM else np.float32(0)
    ties, count = BEAM - (shares > least).sum(), 0
    for at, vertex in enumerate(frontier):
        ties -= shares[at] == least
        if shares[at] > least or (shares[at] == least > 0 and ties >= 0):
            first, end = graph.indptr[vertex], graph.indptr[vertex + 1]
            for neighbour in graph.items[first : min(end, first + MOST_NEIGHBOURS)]:
                reached[count] = neighbour
                count += weights[neighbour] == 0
                weights[neighbour] += shares[at]
    return count
