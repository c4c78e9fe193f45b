"""Where test links rank among all candidates, counted one block of scores at a time.

A rank is a count of the candidates that score higher, so blocks may come in any order, and no
ranking is ever sorted or held whole.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from line_spark.kernels.jit import jit
from line_spark.kernels.sparse import indptr_of, owners, pair_ends, pair_keys

SCORES_AT_ONCE = 2**21
_CACHED = 4096  # scores that stay in the nearest cache while each link is compared with them
_SKIPPED = 128  # scores that are passed over at once if none is among the best


class ItemLists(NamedTuple):
    """For each user, some candidates' numbers, ascending."""

    indptr: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, count: int) -> "ItemLists":
        """From pairs, which may repeat."""
        keys = np.sort(pair_keys(users, items))  # many times quicker than np.unique
        users, items = pair_ends(keys[np.diff(keys, prepend=-1) > 0])
        return cls(indptr_of(users, count), items)

    @property
    def users(self) -> np.ndarray:
        return owners(self.indptr)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)


@dataclass(frozen=True)
class RankingTask:
    candidates: int
    tested: ItemLists  # the test links that can be ranked
    left_out: ItemLists  # which has none of those
    wanted: np.ndarray  # each user's number of test links, whether they can be ranked or not
    k: int

    @property
    def users(self) -> int:
        return len(self.wanted)


class RankCounts(NamedTuple):
    """The first four have an entry for each of `RankingTask.tested`. A rival is a non-link."""

    scores: np.ndarray
    tolerances: np.ndarray  # within which a rival's score is a tie
    higher: np.ndarray  # rivals
    not_lower: np.ndarray
    best: np.ndarray  # users x k: each user's recommendations, or -1
    best_scores: np.ndarray

    @classmethod
    def empty(cls, task: RankingTask) -> "RankCounts":
        pairs, lists = len(task.tested.items), (task.users, task.k)
        return cls(
            scores=np.zeros(pairs, np.float32),
            tolerances=np.zeros(pairs, np.float32),
            higher=np.zeros(pairs, np.int64),
            not_lower=np.zeros(pairs, np.int64),
            best=np.full(lists, -1, np.int32),
            best_scores=np.full(lists, -np.inf, np.float32),
        )

    @property
    def rivals_above(self) -> np.ndarray:
        """Ties count half."""
        return (self.higher + self.not_lower) / 2

    def add(self, task: RankingTask, block: np.ndarray, first_user: int, first_item: int) -> None:
        """Count a block of users x candidates, whose links' `scores` are set. It is overwritten."""
        _count(self, task.tested, task.left_out, block, first_user, first_item)

    def add_whole_rows(self, task: RankingTask, block: np.ndarray, first_user: int) -> None:
        """The same for a block with every candidate, which so holds the links' own scores."""
        indptr = task.tested.indptr[first_user : first_user + len(block) + 1]
        pairs = slice(indptr[0], indptr[-1])
        self.scores[pairs] = block[owners(indptr), task.tested.items[pairs]]
        self.add(task, block, first_user, 0)


def user_blocks(users: int, width: int) -> list[slice]:
    size = max(1, SCORES_AT_ONCE // width)
    return [slice(first, min(first + size, users)) for first in range(0, users, size)]


@jit
def _count(
    counts: RankCounts,
    tested: ItemLists,
    left_out: ItemLists,
    block: np.ndarray,
    first_user: int,
    first_item: int,
) -> None:
    for row in range(len(block)):
        user, scores = first_user + row, block[row]
        _hide(scores, first_item, left_out, user)
        _keep_best(scores, first_item, counts.best[user], counts.best_scores[user])
        _hide(scores, first_item, tested, user)
        for start in range(0, len(scores), _CACHED):
            run = scores[start : start + _CACHED]
            for pair in range(tested.indptr[user], tested.indptr[user + 1]):
                own, tolerance = counts.scores[pair], counts.tolerances[pair]
                high, low = own + tolerance, own - tolerance
                higher, not_lower = np.int32(0), np.int32(0)  # 32 bits fill a SIMD register
                for at in range(len(run)):
                    higher = np.int32(higher + (run[at] > high))
                    not_lower = np.int32(not_lower + (run[at] >= low))
                counts.higher[pair] += higher
                counts.not_lower[pair] += not_lower


@jit
def _hide(scores: np.ndarray, first_item: int, lists: ItemLists, user: int) -> None:
    items = lists.items[lists.indptr[user] : lists.indptr[user + 1]]
    start, end = (
        np.searchsorted(items, first_item),
        np.searchsorted(items, first_item + len(scores)),
    )
    for item in items[start:end]:
        scores[item - first_item] = -np.inf


@jit
def _keep_best(
    scores: np.ndarray, first_item: int, best: np.ndarray, best_scores: np.ndarray
) -> None:
    """Insert into a list that is sorted, best first."""
    for start in range(0, len(scores), _SKIPPED):
        run, worst, any_better = scores[start : start + _SKIPPED], best_scores[-1], False
        for at in range(len(run)):
            any_better |= run[at] > worst
        for at in range(len(run) if any_better else 0):
            if run[at] > best_scores[-1]:
                place = len(best) - 1
                while place and best_scores[place - 1] < run[at]:
                    best[place], best_scores[place] = best[place - 1], best_scores[place - 1]
                    place -= 1
                best[place], best_scores[place] = first_item + start + at, run[at]
