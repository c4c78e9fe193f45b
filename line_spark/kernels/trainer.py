"""Training a shard's rows on several threads, with the same result every time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from line_spark.fs import parallel_map
from line_spark.kernels import sgd, softmax, threads
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sampling import Draws, Sampler, build_sampler
from line_spark.kernels.simd import aligned_zeros, bits, padded
from line_spark.kernels.threads import Neighbours, Sweeps

_LEAST_RATE = 1e-4  # of the starting rate, as in the original
# Each sweep hashes the rows anew, lowers the rate and merges the hot rows.
_FEWEST_SWEEPS = 256  # in a whole run
_SHORTEST_SWEEP = 128
_LONGEST_SWEEP = 2**17  # samples for each thread; more would push the rows out of the cache
_FEWEST_STEPS, _MOST_STEPS = 50, 200_000  # beyond the latter, float16 would lose a row's steps
_LONGEST_MOVE = 0.15  # of a row in one batch, at a rate of one


@dataclass(frozen=True)
class SoftmaxSpec:
    temperature: float
    candidates: int  # that the negatives are a sample of
    samples: int  # in the whole run, on all shards


@dataclass(frozen=True)
class RoundSpec:
    """One shard's part in one round."""

    samples: int
    progress: tuple[float, float]  # the share of the whole run done before and after
    learning_rate: float
    negatives: int
    key: tuple[int, ...]
    weight_decay: float = 0.0
    frozen_targets: bool = False
    reuse_rows: bool = False  # draw arcs in runs of one source, and share negatives more widely
    softmax: SoftmaxSpec | None = None  # in the place of LINE's sigmoids


def empty_model(sampler: Sampler, dim: int) -> np.ndarray:
    """Zeros for the sampler's rows, followed by room for the copies of its hot rows."""
    return aligned_zeros(sampler.rows + len(sampler.hot) * sampler.copies, padded(dim), np.float16)


def train(
    model: np.ndarray, sampler: Sampler, spec: RoundSpec, neighbours: Neighbours | None = None
) -> list[float]:
    """Train the model in place, and return the mean loss of each sweep.

    With `neighbours`, a sample leaves out those negatives that are true targets of its source.
    """
    model[sampler.rows :] = model[np.repeat(sampler.hot, sampler.copies)]
    width, k = model.shape[1], spec.negatives
    kernel: threads.Kernel
    if spec.softmax:
        run, sharing, scratch_for = 1, softmax.BATCH, softmax.scratch_for
        temperature, candidates = spec.softmax.temperature, spec.softmax.candidates
        rates = _row_rates(sampler, spec.softmax.samples)
        kernel = softmax.softmax_for(width, k, temperature, candidates, rates)
    else:
        run, sharing = (64, 2 * sgd.BATCH) if spec.reuse_rows else (1, sgd.BATCH)
        kernel, scratch_for = sgd.shape_for(width, k), sgd.scratch_for
    target_share = np.float32(not spec.frozen_targets)
    step = sgd.Step(np.float32(1), target_share, np.float32(spec.weight_decay), k, sharing)
    known = _read_only(neighbours or Neighbours(np.empty(0, np.int64), np.empty(0, np.int32)))
    sweeps = _sweeps(sampler, spec)
    shared = threads.new_round(bits(model), _read_only(sampler), known, sweeps, step, run)
    # More threads than cores would only wait, and the result is the same.
    running = min(sampler.threads, os.cpu_count() or 1)
    workspaces = [threads.new_workspace(scratch_for(width, k), step) for _ in range(running)]
    parallel_map(lambda own: threads.work(shared, own, kernel), workspaces, running)
    totals = shared.losses.sum(axis=1)[:-1].reshape(-1, len(sampler.shares), 2).sum(axis=1)
    return [float(loss / measured) for loss, measured in totals if measured]


def compile_kernel(dim: int, negatives: int) -> None:
    """Put the orders' kernel into numba's cache, by training one arc."""
    row, weight = np.zeros(1, np.int32), np.ones(1, np.float32)
    sampler = build_sampler([Draws(row, row, weight, row, weight)], rows=1, threads=1)
    train(empty_model(sampler, dim), sampler, RoundSpec(1, (0, 1), 0.025, negatives, (0,)))


def _row_rates(sampler: Sampler, samples: int) -> np.ndarray:
    """One over the root of the steps that a row will take: Adagrad's rate, with no sums to keep."""
    shares = sampler.row_shares
    shares = np.concatenate([shares, np.repeat(shares[sampler.hot], sampler.copies)])
    divisors = np.sqrt(np.clip(shares * samples, _FEWEST_STEPS, _MOST_STEPS))
    # A batch's steps all start from the same rows, so a row that has many would overshoot.
    return (1 / np.maximum(divisors, shares * softmax.BATCH / _LONGEST_MOVE)).astype(np.float32)


def _sweeps(sampler: Sampler, spec: RoundSpec) -> Sweeps:
    """Each is cut into one for each side. An empty one at the end merges the hot rows."""
    before, after = spec.progress
    count = max(
        1,
        round(_FEWEST_SWEEPS * (4 if len(sampler.hot) else 1) * (after - before)),
        -(-spec.samples // (_LONGEST_SWEEP * sampler.threads)),
    )
    count = min(count, max(1, spec.samples // _SHORTEST_SWEEP))
    samples = np.array([*split(spec.samples, np.tile(sampler.shares, count)), 0])
    sweeps, sides = np.divmod(np.arange(len(samples)), len(sampler.shares))
    done = before + (after - before) * (sweeps + 0.5) / count
    rates = spec.learning_rate * np.maximum(1 - done, _LEAST_RATE)
    return Sweeps(sides, samples, rates.astype(np.float32), hashed(*spec.key, sweeps, sides))


def split(total: int, shares: Sequence[float] | np.ndarray) -> list[int]:
    """Whole numbers in proportion to the shares, with this total."""
    ends = np.cumsum(shares)
    return np.diff(np.rint(ends / ends[-1] * total), prepend=0).astype(np.int64).tolist()


def _read_only(record: Any) -> Any:
    """Arrays read from a file are read-only, and numba would compile once for each kind."""
    fields = [each.view() if isinstance(each, np.ndarray) else each for each in record]
    for each in fields:
        if isinstance(each, np.ndarray):
            each.setflags(write=False)
    return type(record)(*fields)
