"""Training a shard's rows on several threads, with the same result every time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from line_spark.kernels import quantize, sgd
from line_spark.kernels.hashing import stream
from line_spark.kernels.sampling import Sampler, copies_of_hot_row
from line_spark.kernels.threads import Barring, Neighbours, Team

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
        barring = Barring(neighbours, copies.originals) if neighbours else None
        longest = -(-stint.samples // sweeps)
        team = Team(model, stint.negatives, stint.threads, longest, pool.map, barring)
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
                loss += team.sweep(samplers[group], count, step, stream(*stint.key, sweep, group))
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
        codes = quantize.encoded(self.rows - self.model[self.originals])
        merged = quantize.encoded(self.model[self.hot], quantize.FINE)
        row_of = np.repeat(np.arange(len(merged), dtype=np.int32), self.each)
        unused = quantize.empty_codes(len(merged), self.model.shape[1])
        quantize.merge_changes(merged, codes, row_of, np.array([0, len(codes)]), unused)
        self.model[self.hot] = quantize.decoded(merged)
