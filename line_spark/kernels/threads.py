"""One sweep, on several threads: draw its samples, sort them into strata, and train step by step."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from line_spark.kernels import schedule, sgd
from line_spark.kernels.alias import draw
from line_spark.kernels.hashing import stream
from line_spark.kernels.jit import jit
from line_spark.kernels.sampling import Sampler


class Neighbours(NamedTuple):
    """Row r's true targets are targets[indptr[r]:indptr[r + 1]], ascending."""

    indptr: np.ndarray
    targets: np.ndarray


class NegativeMask(NamedTuple):
    neighbours: Neighbours
    originals: np.ndarray  # of the hot rows' copies


class _SampleBuffer:
    """What each thread has drawn from one alias table, sorted by stratum."""

    def __init__(self, threads: int, most: int) -> None:
        self.strata = schedule.strata_by_blocks(threads)
        self.drawn, self.sorted = np.empty((2, threads, most, 2), np.uint32)
        self.indptr = np.zeros((threads, threads * (2 * threads - 1) + 1), np.int64)

    def fill(
        self, thread: int, table: np.ndarray, count: int, run: int, layout: np.uint64, name: int
    ) -> None:
        drawn, by_stratum = self.drawn[thread, :count], self.sorted[thread, :count]
        alone = len(self.indptr) == 1
        draw(table, stream(int(layout), thread, name), run, by_stratum if alone else drawn)
        self.indptr[thread] = (
            (0, count)
            if alone
            else schedule.sort_into_strata(drawn, self.strata, layout, by_stratum)
        )

    def stratum(self, stratum: int) -> np.ndarray:
        return schedule.gather_stratum(self.sorted, self.indptr, stratum)


class ThreadScheduler:
    """The threads and their buffers. Python runs for each stratum, holding the GIL, so keep that short."""

    def __init__(
        self,
        model: np.ndarray,
        negatives: int,
        threads: int,
        longest_sweep: int,
        thread_map: Callable[..., Iterable[Any]],
        mask: NegativeMask | None,
        reuse_rows: bool,
    ) -> None:
        self.model, self.k, self.threads = model, negatives, threads
        self.map, self.mask = thread_map if threads > 1 else map, mask
        self.run, self.sharing = (64, 2 * sgd.BATCH) if reuse_rows else (1, sgd.BATCH)
        self.shape = sgd.shape_for(model.shape[1], negatives)
        self.scratch = [sgd.scratch_for(model.shape[1], negatives) for _ in range(threads)]
        most = longest_sweep // threads + 2
        self.pairs = _SampleBuffer(threads, most)
        self.negatives = _SampleBuffer(threads, self._negatives_for(most))

    def _negatives_for(self, samples: int) -> int:
        """A few more than needed, since strata differ in size."""
        return (round(1.1 * samples / self.sharing) + 2 * self.threads) * self.k

    def sweep(
        self, sampler: Sampler, samples: int, step: sgd.Step, layout: np.uint64
    ) -> np.ndarray:
        """Returns `sgd_steps`'s sums."""
        threads = range(self.threads)
        counts = [(samples + thread) // self.threads for thread in threads]
        list(self.map(partial(self._draw, sampler, layout), threads, counts))
        losses: list[tuple[float, int]] = []
        for turn in range(2 * self.threads - 1):
            losses += self.map(partial(self._train_stratum, step, turn), threads)
        return np.sum(losses, axis=0)

    def _draw(self, sampler: Sampler, layout: np.uint64, thread: int, count: int) -> None:
        self.pairs.fill(thread, sampler.arcs, count, self.run, layout, 0)
        self.negatives.fill(
            thread, sampler.negatives, self._negatives_for(count), self.run, layout, 1
        )

    def _train_stratum(self, step: sgd.Step, turn: int, thread: int) -> tuple[float, int]:
        pairs = self.pairs.stratum(turn * self.threads + thread)
        if not len(pairs):
            return 0.0, 0
        usable = self.negatives.stratum(turn * self.threads + thread)
        negatives = np.empty((-(-len(pairs) // self.sharing), self.k), np.uint32)
        negatives.flat[:] = (usable if len(usable) else pairs)[:, 1]  # repeated if too few
        masked = np.zeros((len(pairs) if self.mask else 0, self.k), np.bool_)
        if self.mask:
            _mask_neighbours(pairs, negatives.repeat(self.sharing, axis=0), *self.mask, masked)
        return sgd.sgd_steps(
            self.model, pairs, negatives, masked, step, self.scratch[thread], self.shape
        )


@jit
def _mask_neighbours(
    pairs: np.ndarray,
    negatives: np.ndarray,
    neighbours: Neighbours,
    originals: np.ndarray,
    masked: np.ndarray,
) -> None:
    rows = len(neighbours.indptr) - 1
    for at in range(len(pairs)):
        source = np.intp(pairs[at, 0])
        source = source if source < rows else originals[source - rows]
        known = neighbours.targets[neighbours.indptr[source] : neighbours.indptr[source + 1]]
        for n in range(negatives.shape[1]):
            row = np.intp(negatives[at, n])
            row = row if row < rows else originals[row - rows]
            place = np.searchsorted(known, row)
            masked[at, n] = place < len(known) and known[place] == row
