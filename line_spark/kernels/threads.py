"""Running all the sweeps of a round on several threads, with no Python in between.

The work is one list of items. For each sweep it has T draws, and then the strata, step after step.
A thread claims the next item and waits until the items that it depends on are done. So each row
sees the same updates in the same order, whichever thread makes them and however many there are.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from line_spark.kernels import schedule, sgd, softmax
from line_spark.kernels.atomics import increment, new_counters, wait_for
from line_spark.kernels.hashing import mix
from line_spark.kernels.hot_rows import merge_copies
from line_spark.kernels.jit import jit_without_allocation
from line_spark.kernels.sampling import Sampler
from line_spark.kernels.schedule import Draw, SampleBuffer, Tournament

_PAIRS_AT_ONCE = 4096  # a multiple of any `sharing`
_CLAIMED, _DONE, _FIRST_GROUP = 0, 1, 2  # counters: of items, and of the steps done on each group

Kernel = sgd.Shape | softmax.Softmax


class Neighbours(NamedTuple):
    """Row r's true targets are targets[indptr[r]:indptr[r + 1]], ascending. Empty for no masking."""

    indptr: np.ndarray
    targets: np.ndarray


class Sweeps(NamedTuple):
    """For each sweep."""

    sides: np.ndarray  # which of the sampler's tables it draws from
    samples: np.ndarray
    rates: np.ndarray
    keys: np.ndarray


class Round(NamedTuple):
    """What all the threads share."""

    model: np.ndarray  # the bits of float16 rows
    sampler: Sampler
    neighbours: Neighbours
    sweeps: Sweeps
    step: sgd.Step  # at a rate of one
    run: int  # as in `alias.draw`
    tournament: Tournament
    pairs: SampleBuffer
    negatives: SampleBuffer
    counters: np.ndarray
    losses: np.ndarray  # (sweeps, groups, 2): a sum of losses, and the number of samples in it


class Workspace(NamedTuple):
    """One thread's own memory."""

    pairs: np.ndarray
    negatives: np.ndarray
    masked: np.ndarray
    scratch: np.ndarray


def new_round(
    model: np.ndarray,
    sampler: Sampler,
    neighbours: Neighbours,
    sweeps: Sweeps,
    step: sgd.Step,
    run: int,
) -> Round:
    threads = sampler.threads
    most = int(sweeps.samples.max()) // threads + 1
    return Round(
        *(model, sampler, neighbours, sweeps, step, run),
        tournament=schedule.tournament(threads),
        pairs=schedule.sample_buffer(threads, most),
        negatives=schedule.sample_buffer(
            threads, step.negatives * _negative_sets(most, step.sharing, threads)
        ),
        counters=new_counters(_FIRST_GROUP + 2 * threads),
        losses=np.zeros((len(sweeps.samples), 2 * threads, 2)),
    )


def new_workspace(scratch: np.ndarray, step: sgd.Step) -> Workspace:
    return Workspace(
        pairs=np.empty(_PAIRS_AT_ONCE, np.uint64),
        negatives=np.empty(_PAIRS_AT_ONCE // step.sharing * step.negatives, np.uint64),
        masked=np.empty((_PAIRS_AT_ONCE, step.negatives), np.bool_),
        scratch=scratch,
    )


@jit_without_allocation
def work(shared: Round, own: Workspace, kernel: Kernel) -> None:
    """Do items until none is left. Any number of threads may call this."""
    threads, counters = shared.sampler.threads, shared.counters
    steps = 2 * threads - 1
    in_a_sweep = threads + steps * threads
    while True:
        claimed = increment(counters, _CLAIMED)
        if claimed >= len(shared.losses) * in_a_sweep:
            return
        sweep, place = claimed // in_a_sweep, claimed % in_a_sweep
        if place < threads:
            wait_for(counters, _DONE, sweep * in_a_sweep)
            merge_copies(shared.model, shared.sampler, place, threads, own.scratch)
            _draw(shared, sweep, place)
        else:
            stratum = place - threads
            first, second = shared.tournament.groups[stratum]
            wait_for(counters, _DONE, sweep * in_a_sweep + threads)
            for group in (first, second):
                wait_for(counters, _FIRST_GROUP + group, sweep * steps + stratum // threads)
            loss, measured = _train_stratum(shared, sweep, stratum, own, kernel)
            shared.losses[sweep, first, 0] += loss
            shared.losses[sweep, first, 1] += measured
            for group in (first, second):
                increment(counters, _FIRST_GROUP + group)
        increment(counters, _DONE)


@register_jitable
def _negative_sets(samples: int, sharing: int, threads: int) -> int:
    """A few more than needed, since strata differ in size."""
    return (samples + samples // 10) // sharing + 2 * threads


@register_jitable
def _draw(shared: Round, sweep: int, thread: int) -> None:
    sampler, side, layout = shared.sampler, shared.sweeps.sides[sweep], shared.sweeps.keys[sweep]
    count = (shared.sweeps.samples[sweep] + thread) // sampler.threads
    key = mix(layout ^ np.uint64(thread))
    arcs = sampler.arcs[sampler.arc_indptr[side] : sampler.arc_indptr[side + 1]]
    what = Draw(thread, count, shared.run, key, layout)
    schedule.fill(shared.pairs, arcs, shared.tournament.strata, what)
    rows = sampler.negatives[sampler.negative_indptr[side] : sampler.negative_indptr[side + 1]]
    count = shared.step.negatives * _negative_sets(count, shared.step.sharing, sampler.threads)
    what = Draw(thread, count, shared.run, mix(mix(key)), layout)
    schedule.fill(shared.negatives, rows, shared.tournament.strata, what)


@register_jitable
def _train_stratum(
    shared: Round, sweep: int, stratum: int, own: Workspace, kernel: Kernel
) -> tuple[float, int]:
    k, sharing = shared.step.negatives, shared.step.sharing
    step = sgd.Step(
        shared.sweeps.rates[sweep], shared.step.target_share, shared.step.decay, k, sharing
    )
    size = schedule.size_of(shared.pairs, stratum)
    # If no negative fell to this stratum, its targets stand in.
    pool = shared.negatives if schedule.size_of(shared.negatives, stratum) else shared.pairs
    loss, measured = 0.0, 0
    for first in range(0, size, _PAIRS_AT_ONCE):
        pairs = own.pairs[: min(_PAIRS_AT_ONCE, size - first)]
        negatives = own.negatives[: -(-len(pairs) // sharing) * k]
        masked = own.masked[: len(pairs) if len(shared.neighbours.indptr) else 0]
        schedule.gather(shared.pairs, stratum, first, pairs)
        schedule.gather(pool, stratum, first // sharing * k, negatives)
        _mask_neighbours(shared, pairs, negatives, masked)
        more, count = _steps(shared.model, pairs, negatives, masked, step, own.scratch, kernel)
        loss, measured = loss + more, measured + count
    return loss, measured


def _steps(*arguments: Any) -> tuple[float, int]:
    """`sgd_steps` or `softmax_steps`, by the type of the last argument."""
    raise TypeError("Only compiled code can call this.")


@overload(_steps, strict=False)
def _choose_steps(*arguments: Any) -> Any:
    if arguments[-1].instance_class is sgd.Shape:
        return lambda *arguments: sgd.sgd_steps(*arguments)
    return lambda *arguments: softmax.softmax_steps(*arguments)


@register_jitable
def _mask_neighbours(
    shared: Round, pairs: np.ndarray, negatives: np.ndarray, masked: np.ndarray
) -> None:
    indptr, k = shared.neighbours.indptr, masked.shape[1]
    for at in range(len(masked)):
        source = _original(shared.sampler, sgd.source_of(pairs, at))
        known = shared.neighbours.targets[indptr[source] : indptr[source + 1]]
        for n in range(k):
            row = sgd.target_of(negatives, at // shared.step.sharing * k + n)
            masked[at, n] = _contains(known, _original(shared.sampler, row))


@register_jitable
def _original(sampler: Sampler, row: int) -> int:
    """The row itself, or the hot row that it is a copy of."""
    return row if row < sampler.rows else sampler.hot[(row - sampler.rows) // sampler.copies]


@register_jitable
def _contains(ascending: np.ndarray, value: int) -> bool:
    """np.searchsorted takes seconds to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low < len(ascending) and ascending[low] == value
