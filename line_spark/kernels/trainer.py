"""Training a shard's rows on several threads, with the same result every time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from line_spark.kernels import blocks, merge, sgd
from line_spark.kernels.alias import draw
from line_spark.kernels.hashing import stream
from line_spark.kernels.jit import jit
from line_spark.kernels.sampling import Sampler, copies_of_hot_row

_CACHED_ROWS = 2**18  # more than this, and memory is the limit: see _Team
_LEAST_RATE = 1e-4  # of the starting rate, as in the original
# Each sweep hashes the blocks anew, lowers the rate and merges the hot rows.
_FEWEST_SWEEPS = 256  # in a whole run
_SHORTEST_SWEEP = 128
_LONGEST_SWEEP = 2**19  # samples for each thread


@dataclass(frozen=True)
class Stint:
    """One shard's part in one round."""

    samples: int
    progress: tuple[float, float]  # the share of the whole run done before and after
    learning_rate: float
    negatives: int
    key: tuple[int, ...]
    weight_decay: float = 0.0
    threads: int = 1
    frozen_targets: bool = False


class Neighbours(NamedTuple):
    """Row r's true targets are targets[bounds[r]:bounds[r + 1]], ascending."""

    bounds: np.ndarray
    targets: np.ndarray


def train(
    model: np.ndarray,
    samplers: Sequence[Sampler],
    hot: np.ndarray,
    stint: Stint,
    neighbours: Neighbours | None = None,
) -> list[float]:
    """Train the model in place, and return the mean loss of each sweep.

    The model ends with room for the copies of its hot rows. With `neighbours`, a sample leaves out
    those negatives that are true targets of its source.
    """
    before, after = stint.progress
    sweeps = max(
        1,
        round(_FEWEST_SWEEPS * (4 if len(hot) else 1) * (after - before)),
        -(-stint.samples // (_LONGEST_SWEEP * stint.threads)),
    )
    sweeps = min(sweeps, max(1, stint.samples // _SHORTEST_SWEEP))
    copies = _HotCopies(model, hot, stint.threads)
    losses = []
    with ThreadPoolExecutor(stint.threads) as pool:
        team = _Team(
            model, samplers, stint, -(-stint.samples // sweeps), pool, neighbours, copies.originals
        )
        for sweep, size in enumerate(split(stint.samples, np.ones(sweeps))):
            done = before + (after - before) * (sweep + 0.5) / sweeps
            rate = stint.learning_rate * max(1 - done, _LEAST_RATE)
            step = sgd.Step(
                np.float32(rate),
                np.float32(not stint.frozen_targets),
                np.float32(stint.weight_decay),
                team.sharing,
            )
            copies.spread()
            loss = np.zeros(2)
            for group, count in enumerate(split(size, [sampler.share for sampler in samplers])):
                loss += team.sweep(group, count, step, stream(*stint.key, sweep, group))
            copies.merge()
            if loss[1]:
                losses.append(float(loss[0] / loss[1]))
    return losses


def split(total: int, shares: Sequence[float] | np.ndarray) -> list[int]:
    """Whole numbers in proportion to the shares, with this total."""
    ends = np.cumsum(shares)
    return np.diff(np.rint(ends / ends[-1] * total), prepend=0).astype(np.int64).tolist()


class _HotCopies:
    """The copies of hot rows, which are merged after each sweep as shards' changes are."""

    def __init__(self, model: np.ndarray, hot: np.ndarray, threads: int) -> None:
        self.model, self.hot, self.each = model, hot, copies_of_hot_row(threads)
        self.originals = np.repeat(hot, self.each)
        self.rows = model[len(model) - len(self.originals) :]

    def spread(self) -> None:
        self.rows[:] = self.model[self.originals]

    def merge(self) -> None:
        if not len(self.hot):
            return
        codes = merge.encoded(self.rows - self.model[self.originals])
        merged = merge.encoded(self.model[self.hot], merge.FINE)
        row_of = np.repeat(np.arange(len(merged), dtype=np.int32), self.each)
        unused = merge.empty_codes(len(merged), self.model.shape[1])
        merge.merge_changes(merged, codes, row_of, np.array([0, len(codes)]), unused)
        self.model[self.hot] = merge.decoded(merged)


class _Drawn(NamedTuple):
    pairs: np.ndarray
    negatives: np.ndarray  # each as a pair of the same row


class _Team:
    """The threads and their buffers."""

    def __init__(
        self,
        model: np.ndarray,
        samplers: Sequence[Sampler],
        stint: Stint,
        longest_sweep: int,
        pool: ThreadPoolExecutor,
        neighbours: Neighbours | None,
        originals: np.ndarray,
    ) -> None:
        self.model, self.neighbours, self.originals = model, neighbours, originals
        self.threads, self.negatives = stint.threads, stint.negatives
        self.samplers = samplers
        # Reusing rows costs a little accuracy, so it is done only where it buys much speed.
        self.run, self.sharing = (
            (64, 2 * sgd.BATCH) if len(model) > _CACHED_ROWS else (1, sgd.BATCH)
        )
        self.map = pool.map if self.threads > 1 else map
        self.slots = blocks.slots_by_blocks(self.threads)
        self.shape = sgd.shape_for(model.shape[1], self.negatives)
        self.scratch = [
            sgd.scratch_for(model.shape[1], self.negatives) for _ in range(self.threads)
        ]
        self.buffers = np.empty((self.threads, 2, longest_sweep // self.threads + 2, 2), np.uint32)

    def sweep(self, group: int, samples: int, step: sgd.Step, layout: np.uint64) -> np.ndarray:
        """Draw the samples, then train them step by step. Returns `descend`'s sums."""
        threads = range(self.threads)
        counts = split(samples, np.ones(self.threads))
        drawn = list(self.map(partial(self._draw, group, layout), threads, counts))
        loss = np.zeros(2)
        for turn in range(2 * self.threads - 1):
            work = partial(self._descend, drawn, step, turn)
            loss += np.sum(list(self.map(work, threads)), axis=0)
        return loss

    def _draw(self, group: int, layout: np.uint64, thread: int, count: int) -> list[_Drawn]:
        """A thread's share of each slot."""
        sampler = self.samplers[group]
        # A few more negatives than needed, since slots differ in size.
        sets = round(1.1 * count / self.sharing) + 2 * self.threads
        pairs, negatives = (
            self._by_slot(table, stream(int(layout), thread, kind), layout, room)
            for kind, table, room in [
                (0, sampler.arcs, self.buffers[thread, :, :count]),
                (1, sampler.negatives, np.empty((2, sets * self.negatives, 2), np.uint32)),
            ]
        )
        return [*map(_Drawn, pairs, negatives)]

    def _by_slot(
        self, table: np.ndarray, key: np.uint64, layout: np.uint64, room: np.ndarray
    ) -> list[np.ndarray]:
        drawn, by_slot = room
        draw(table, key, self.run, drawn)
        if self.threads == 1:
            return [drawn]
        return np.split(by_slot, blocks.sort_into_slots(drawn, self.slots, layout, by_slot)[1:-1])

    def _descend(
        self, drawn: list[list[_Drawn]], step: sgd.Step, turn: int, thread: int
    ) -> tuple[float, int]:
        shares = [slots[turn * self.threads + thread] for slots in drawn]
        pairs = np.concatenate([share.pairs for share in shares])
        if not len(pairs):
            return 0.0, 0
        usable = np.concatenate([share.negatives[:, 0] for share in shares])
        sets = -(-len(pairs) // self.sharing)
        negatives = np.resize(usable if len(usable) else pairs[:, 1], (sets, self.negatives))
        barred = np.zeros((len(pairs) if self.neighbours else 0, self.negatives), np.bool_)
        if self.neighbours:
            _bar_neighbours(
                pairs,
                negatives.repeat(self.sharing, axis=0),
                self.neighbours,
                self.originals,
                barred,
            )
        return sgd.descend(
            self.model, pairs, negatives, barred, step, self.scratch[thread], self.shape
        )


@jit
def _bar_neighbours(
    pairs: np.ndarray,
    negatives: np.ndarray,
    neighbours: Neighbours,
    originals: np.ndarray,
    barred: np.ndarray,
) -> None:
    rows = len(neighbours.bounds) - 1
    for at in range(len(pairs)):
        source = np.intp(pairs[at, 0])
        source = source if source < rows else originals[source - rows]
        known = neighbours.targets[neighbours.bounds[source] : neighbours.bounds[source + 1]]
        for n in range(negatives.shape[1]):
            row = np.intp(negatives[at, n])
            row = row if row < rows else originals[row - rows]
            place = np.searchsorted(known, row)
            barred[at, n] = place < len(known) and known[place] == row
