"""Training a shard's rows on several threads, with the same result every time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from line_spark.kernels import sgd
from line_spark.kernels.average import apply_deltas
from line_spark.kernels.hashing import stream
from line_spark.kernels.quantize import dequantize, empty_quantized, quantize
from line_spark.kernels.sampling import Sampler, copies_of_hot_row
from line_spark.kernels.threads import NegativeMask, Neighbours, ThreadScheduler

_LEAST_RATE = 1e-4  # of the starting rate, as in the original
# Each sweep hashes the blocks anew, lowers the rate and merges the hot rows.
_FEWEST_SWEEPS = 256  # in a whole run
_SHORTEST_SWEEP = 128
_LONGEST_SWEEP = 2**19  # samples for each thread


@dataclass(frozen=True)
class RoundSpec:
    """One shard's part in one round."""

    samples: int
    progress: tuple[float, float]  # the share of the whole run done before and after
    learning_rate: float
    negatives: int
    key: tuple[int, ...]
    weight_decay: float = 0.0
    threads: int = 1
    frozen_targets: bool = False
    reuse_rows: bool = False  # draw arcs in runs of one source, and share negatives more widely


def train(
    model: np.ndarray,
    samplers: Sequence[Sampler],
    hot: np.ndarray,
    spec: RoundSpec,
    neighbours: Neighbours | None = None,
) -> list[float]:
    """Train the model in place, and return the mean loss of each sweep.

    The model ends with room for the copies of its hot rows. With `neighbours`, a sample leaves out
    those negatives that are true targets of its source.
    """
    before, after = spec.progress
    sweeps = max(
        1,
        round(_FEWEST_SWEEPS * (4 if len(hot) else 1) * (after - before)),
        -(-spec.samples // (_LONGEST_SWEEP * spec.threads)),
    )
    sweeps = min(sweeps, max(1, spec.samples // _SHORTEST_SWEEP))
    copies = _HotCopies(model, hot, spec.threads)
    losses = []
    with ThreadPoolExecutor(spec.threads) as pool:
        mask = NegativeMask(neighbours, copies.originals) if neighbours else None
        longest = -(-spec.samples // sweeps)
        scheduler = ThreadScheduler(
            model, spec.negatives, spec.threads, longest, pool.map, mask, spec.reuse_rows
        )
        for sweep, size in enumerate(split(spec.samples, np.ones(sweeps))):
            done = before + (after - before) * (sweep + 0.5) / sweeps
            rate = spec.learning_rate * max(1 - done, _LEAST_RATE)
            step = sgd.Step(
                np.float32(rate),
                np.float32(not spec.frozen_targets),
                np.float32(spec.weight_decay),
                scheduler.sharing,
            )
            copies.spread()
            loss = np.zeros(2)
            for group, count in enumerate(split(size, [sampler.share for sampler in samplers])):
                loss += scheduler.sweep(
                    samplers[group], count, step, stream(*spec.key, sweep, group)
                )
            copies.merge()
            if loss[1]:
                losses.append(float(loss[0] / loss[1]))
    return losses


def split(total: int, shares: Sequence[float] | np.ndarray) -> list[int]:
    """Whole numbers in proportion to the shares, with this total."""
    ends = np.cumsum(shares)
    return np.diff(np.rint(ends / ends[-1] * total), prepend=0).astype(np.int64).tolist()


class _HotCopies:
    """The copies of hot rows, which are merged after each sweep as shards' deltas are."""

    def __init__(self, model: np.ndarray, hot: np.ndarray, threads: int) -> None:
        self.model, self.hot, self.each = model, hot, copies_of_hot_row(threads)
        self.originals = np.repeat(hot, self.each)
        self.rows = model[len(model) - len(self.originals) :]

    def spread(self) -> None:
        self.rows[:] = self.model[self.originals]

    def merge(self) -> None:
        if not len(self.hot):
            return
        deltas = quantize(self.rows - self.model[self.originals])
        merged = quantize(self.model[self.hot], np.int16)
        row_of = np.repeat(np.arange(len(merged), dtype=np.int32), self.each)
        unused = empty_quantized(len(merged), self.model.shape[1])
        apply_deltas(merged, deltas, row_of, np.array([0, len(deltas)]), unused)
        self.model[self.hot] = dequantize(merged)
