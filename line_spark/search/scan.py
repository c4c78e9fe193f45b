"""Scoring askers against a stream of candidates, and keeping the k best of each.

An exact search scores every pair. An approximate one has its candidates sorted into the lists of
an inverted file, and scores each list against only the askers that probe it. Both are matrix
products, so every score is exact.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.store.tables import row_groups

# A tile of scores stays in the processor's cache until the heaps have seen it.
_TILE_SCORES, _TILE_COLUMNS = 2**20, 2**11
_FEW_ASKERS = 4
LEFT_OUT = -np.inf  # as a bonus


@dataclass(frozen=True)
class Block:
    """Some candidates."""

    ids: pa.Array
    vectors: np.ndarray
    lists: np.ndarray | None = None  # in an index: each one's list, ascending


@dataclass(frozen=True)
class Links:
    """Pairs with a bonus on their score, which may be LEFT_OUT. A pair may be there many times."""

    askers: np.ndarray  # positions
    ids: pa.Array  # of candidates
    bonuses: np.ndarray

    def renumbered(self, askers: np.ndarray) -> "Links":
        """With a new position for each link's asker. Those with a negative one are dropped."""
        kept = askers >= 0
        return Links(askers[kept], pc.filter(self.ids, kept), self.bonuses[kept])


@dataclass(frozen=True)
class Askers:
    ids: pa.Array
    queries: np.ndarray
    links: Links

    def __len__(self) -> int:
        return len(self.ids)

    def subset(self, positions: np.ndarray) -> "Askers":
        renumbered = np.full(len(self), -1)
        renumbered[positions] = np.arange(len(positions))
        links = self.links.renumbered(renumbered[self.links.askers])
        return Askers(self.ids.take(positions), self.queries[positions], links)

    @classmethod
    def concat(cls, parts: list["Askers"]) -> "Askers":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)])
        links = Links(
            np.concatenate([part.links.askers + starts[at] for at, part in enumerate(parts)]),
            pa.concat_arrays([part.links.ids for part in parts]),
            np.concatenate([part.links.bonuses for part in parts]),
        )
        queries = np.concatenate([part.queries for part in parts])
        return cls(pa.concat_arrays([part.ids for part in parts]), queries, links)


@dataclass(frozen=True)
class Best:
    """[askers, k] arrays, best first. Where an asker has fewer than k, the rest score -inf."""

    scores: np.ndarray
    found: np.ndarray  # rows of `ids` and `lists`
    ids: pa.Array
    lists: np.ndarray

    def of(self, askers: slice) -> "Best":
        return Best(self.scores[askers], self.found[askers], self.ids, self.lists)

    def table(self, askers: pa.Array) -> pa.Table:
        asker, rank = np.nonzero(self.scores > -np.inf)
        return pa.table(
            {
                "id": askers.take(asker),
                "rank": (rank + 1).astype(np.int32),
                "found": self.ids.take(self.found[asker, rank]),
                "score": self.scores[asker, rank],
            }
        )


@contextlib.contextmanager
def serial_faiss() -> Iterator[None]:
    """For work that takes turns with numpy's products. Each pool's idle threads spin, and two
    pools would take the cores from each other."""
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


@serial_faiss()
def scan(askers: Askers, blocks: Iterable[Block], k: int, probes: np.ndarray | None = None) -> Best:
    """`probes` has a row of lists for each asker. Without it, the search is exact."""
    import faiss

    heaps = faiss.ResultHeap(len(askers), k, keep_max=True)
    everyone, probing = np.arange(len(askers)), None if probes is None else _Probing(probes)
    # Only the candidates that reached a heap are remembered, so memory does not grow with them all.
    numbers, ids, lists = [np.empty(0, np.int64)], [askers.ids[:0]], [np.empty(0, np.int32)]
    offset = 0
    for block in blocks:
        own_lists = np.zeros(len(block.ids), np.int32) if block.lists is None else block.lists
        masked_askers, masked_rows, bonuses = _masked(askers.links, block)
        # Pairs with a bonus are scored apart, so that they are found in lists that are not probed.
        if (bonuses > LEFT_OUT).any():
            pairs = summed_bonuses(masked_askers, masked_rows, bonuses)
            owners, scores, rows = _best_pairs(askers.queries, block.vectors, *pairs, k)
            if len(owners):
                heaps.add_result_subset(owners, scores, rows + offset)
        for first, end in _spans(own_lists, len(askers), by_list=probing is not None):
            chosen = probing.askers_of(own_lists[first]) if probing else everyone
            masks = slice(*np.searchsorted(masked_rows, [first, end]))
            height = max(1, _TILE_SCORES // (end - first))
            for top in range(0, len(chosen), height):
                tile = chosen[top : top + height]
                queries = askers.queries[tile if probing else slice(top, top + height)]
                scores = _products(queries, block.vectors[first:end])
                _hide(scores, tile, masked_askers[masks], masked_rows[masks] - first)
                heaps.add_result_subset(tile, scores, np.arange(offset + first, offset + end))
        reached = np.zeros(len(block.ids), bool)
        reached[heaps.I[offset <= heaps.I] - offset] = True
        numbers.append(np.flatnonzero(reached) + offset)
        ids.append(pc.filter(block.ids, reached))
        lists.append(own_lists[reached])
        offset += len(block.ids)
    heaps.finalize()
    scores = np.where(heaps.I >= 0, heaps.D, np.float32(-np.inf))
    found = np.searchsorted(np.concatenate(numbers), heaps.I)
    return Best(scores, found, pa.concat_arrays(ids), np.concatenate(lists))


def merge(parts: list[Best]) -> Best:
    """The best of several searches by the same askers, among different candidates."""
    starts = np.cumsum([0, *(len(part.ids) for part in parts)])
    scores = np.hstack([part.scores for part in parts])
    found = np.hstack([part.found + starts[at] for at, part in enumerate(parts)])
    order = np.argsort(-scores, axis=1, kind="stable")[:, : parts[0].scores.shape[1]]
    return Best(
        np.take_along_axis(scores, order, 1),
        np.take_along_axis(found, order, 1),
        pa.concat_arrays([part.ids for part in parts]),
        np.concatenate([part.lists for part in parts]),
    )


class _Probing:
    """The askers that probe each list, ascending."""

    def __init__(self, probes: np.ndarray) -> None:
        order = np.argsort(probes, axis=None, kind="stable")
        self._lists, self._askers = probes.ravel()[order], order // probes.shape[1]

    def askers_of(self, number: int) -> np.ndarray:
        bounds = np.array([number, number + 1], self._lists.dtype)
        return self._askers[slice(*np.searchsorted(self._lists, bounds))]


def _spans(lists: np.ndarray, askers: int, by_list: bool) -> Iterable[tuple[int, int]]:
    """Runs of candidates that are scored together."""
    width = max(_TILE_COLUMNS, _TILE_SCORES // max(1, askers))
    bounds = [0, *(np.flatnonzero(np.diff(lists)) + 1 if by_list else []), len(lists)]
    for start, stop in pairwise(bounds):
        yield from ((first, min(first + width, stop)) for first in range(start, stop, width))


def _products(queries: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if len(queries) > _FEW_ASKERS:
        return queries @ vectors.T
    # BLAS's threads would spin between calls, on the cores that are decoding the next block.
    return np.einsum("ij,kj->ik", queries, vectors, order="C")


def summed_bonuses(
    askers: np.ndarray, rows: np.ndarray, bonuses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair that is not left out, by asker, with the sum of its distinct bonuses."""
    keys = askers.astype(np.int64) << 32 | rows
    order = np.lexsort((bonuses, keys))
    keys, bonuses = keys[order], bonuses[order]
    is_first = np.diff(keys, prepend=-1) > 0
    is_distinct = is_first | (bonuses != np.roll(bonuses, 1))
    sums = np.bincount(np.cumsum(is_first) - 1, np.where(is_distinct, bonuses, 0))
    kept = order[is_first][sums > LEFT_OUT]
    return askers[kept], rows[kept], sums[sums > LEFT_OUT].astype(np.float32)


def _best_pairs(
    queries: np.ndarray,
    vectors: np.ndarray,
    askers: np.ndarray,
    rows: np.ndarray,
    bonuses: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct askers of some pairs, and [askers, k] arrays of their best scores and rows."""
    scores = bonuses.copy()
    for some in row_groups(len(rows)):
        scores[some] += np.einsum("ij,ij->i", queries[askers[some]], vectors[rows[some]])
    order = np.lexsort((-scores, askers))
    owners, starts, lines = np.unique(askers[order], return_index=True, return_inverse=True)
    places = np.arange(len(order)) - starts[lines]
    cells, kept = (lines[places < k], places[places < k]), order[places < k]
    best = np.full((len(owners), k), -np.inf, np.float32)
    found = np.zeros(best.shape, np.int64)
    best[cells], found[cells] = scores[kept], rows[kept]
    return owners.astype(np.int64), best, found


def _masked(links: Links, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The links into a block, as askers, its rows and bonuses, in the order of the rows."""
    # Hashing is what costs, so the block's ids are first narrowed to those that are linked.
    linked = np.flatnonzero(pc.is_in(block.ids, links.ids).to_numpy(zero_copy_only=False))
    places = pc.index_in(links.ids, block.ids.take(linked)).fill_null(-1).to_numpy()
    inside = np.flatnonzero(places >= 0)
    inside = inside[np.argsort(places[inside])]
    return links.askers[inside], linked[places[inside]], links.bonuses[inside]


def _hide(scores: np.ndarray, tile: np.ndarray, askers: np.ndarray, columns: np.ndarray) -> None:
    near = (askers >= tile[0]) & (askers <= tile[-1])
    askers, columns = askers[near], columns[near]
    rows = np.searchsorted(tile, askers)
    present = tile[rows] == askers
    scores[rows[present], columns[present]] = -np.inf
