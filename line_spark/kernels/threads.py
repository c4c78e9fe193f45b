"""One sweep, on several threads: draw its samples, sort them into slots, and train step by step."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from line_spark.kernels import schedule, sgd
from line_spark.kernels.alias import draw
from line_spark.kernels.hashing import stream
from line_spark.kernels.jit import jit
from line_spark.kernels.sampling import Sampler

_CACHED_ROWS = 2**18  # more than this, and memory is the limit


class Neighbours(NamedTuple):
    """Row r's true targets are targets[bounds[r]:bounds[r + 1]], ascending."""

    bounds: np.ndarray
    targets: np.ndarray


class Barring(NamedTuple):
    neighbours: Neighbours
    originals: np.ndarray  # of the hot rows' copies


class _Pile:
    """What each thread has drawn from one alias table, sorted by slot."""

    def __init__(self, threads: int, most: int) -> None:
        self.slots = schedule.slots_by_blocks(threads)
        self.drawn, self.sorted = np.empty((2, threads, most, 2), np.uint32)
        self.bounds = np.zeros((threads, threads * (2 * threads - 1) + 1), np.int64)

    def fill(
        self, thread: int, table: np.ndarray, count: int, run: int, layout: np.uint64, name: int
    ) -> None:
        drawn, by_slot = self.drawn[thread, :count], self.sorted[thread, :count]
        alone = len(self.bounds) == 1
        draw(table, stream(int(layout), thread, name), run, by_slot if alone else drawn)
        self.bounds[thread] = (
            (0, count) if alone else schedule.sort_into_slots(drawn, self.slots, layout, by_slot)
        )

    def slot(self, slot: int) -> np.ndarray:
        return schedule.gather_slot(self.sorted, self.bounds, slot)


class Team:
    """The threads and their buffers. Python runs for each slot, holding the GIL, so keep that short."""

    def __init__(
        self,
        model: np.ndarray,
        negatives: int,
        threads: int,
        longest_sweep: int,
        spread: Callable[..., Iterable[Any]],
        barring: Barring | None,
    ) -> None:
        self.model, self.k, self.threads = model, negatives, threads
        self.map, self.barring = spread if threads > 1 else map, barring
        # Reusing rows costs a little accuracy, so it is done only where it buys much speed.
        large = len(model) > _CACHED_ROWS
        self.run, self.sharing = (64, 2 * sgd.BATCH) if large else (1, sgd.BATCH)
        self.shape = sgd.shape_for(model.shape[1], negatives)
        self.scratch = [sgd.scratch_for(model.shape[1], negatives) for _ in range(threads)]
        most = longest_sweep // threads + 2
        self.pairs = _Pile(threads, most)
        self.negatives = _Pile(threads, self._negatives_for(most))

    def _negatives_for(self, samples: int) -> int:
        """A few more than needed, since slots differ in size."""
        return (round(1.1 * samples / self.sharing) + 2 * self.threads) * self.k

    def sweep(
        self, sampler: Sampler, samples: int, step: sgd.Step, layout: np.uint64
    ) -> np.ndarray:
        """Returns `descend`'s sums."""
        threads = range(self.threads)
        counts = [(samples + thread) // self.threads for thread in threads]
        list(self.map(partial(self._draw, sampler, layout), threads, counts))
        losses: list[tuple[float, int]] = []
        for turn in range(2 * self.threads - 1):
            losses += self.map(partial(self._descend, step, turn), threads)
        return np.sum(losses, axis=0)

    def _draw(self, sampler: Sampler, layout: np.uint64, thread: int, count: int) -> None:
        self.pairs.fill(thread, sampler.arcs, count, self.run, layout, 0)
        self.negatives.fill(
            thread, sampler.negatives, self._negatives_for(count), self.run, layout, 1
        )

    def _descend(self, step: sgd.Step, turn: int, thread: int) -> tuple[float, int]:
        pairs = self.pairs.slot(turn * self.threads + thread)
        if not len(pairs):
            return 0.0, 0
        usable = self.negatives.slot(turn * self.threads + thread)
        negatives = np.empty((-(-len(pairs) // self.sharing), self.k), np.uint32)
        negatives.flat[:] = (usable if len(usable) else pairs)[:, 1]  # repeated if too few
        barred = np.zeros((len(pairs) if self.barring else 0, self.k), np.bool_)
        if self.barring:
            _bar_neighbours(pairs, negatives.repeat(self.sharing, axis=0), *self.barring, barred)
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
