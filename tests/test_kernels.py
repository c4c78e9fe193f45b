import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from line_spark.demo import planted
from line_spark.kernels import alias, schedule, sgd
from line_spark.kernels.alias import build_alias
from line_spark.kernels.average import apply_deltas
from line_spark.kernels.hashing import fill_uniform, stream
from line_spark.kernels.jit import jit
from line_spark.kernels.quantize import as_floats, as_halves, dequantize, empty_quantized, quantize
from line_spark.kernels.sampling import Draws, build_sampler
from line_spark.kernels.simd import aligned_zeros, bits, padded
from line_spark.kernels.sparse import compact
from line_spark.kernels.threads import Neighbours
from line_spark.kernels.trainer import RoundSpec, empty_model, split, train
from tests.helpers import purity, run

# The product calls these from its one compiled loop.
sgd_steps, draw, fill = map(jit, (sgd.sgd_steps, alias.draw, schedule.fill))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def take_steps(model, pairs, negatives, rate, decay=0.0, frozen=False):
    width, k = model.shape[1], negatives.shape[1]
    step = sgd.Step(*np.float32([rate, not frozen, decay]), k, 32)
    nothing_masked = np.zeros((0, k), bool)
    words = (pairs[:, 0] | pairs[:, 1] << 32), negatives.ravel() << 32
    arrays = *(each.astype(np.uint64) for each in words), nothing_masked
    rows = bits(model) if model.dtype == np.float16 else model
    return sgd_steps(rows, *arrays, step, sgd.scratch_for(width, k), sgd.shape_for(width, k))


def slow_take_steps(model, pairs, negatives, rate, decay):
    for first in range(0, len(pairs), sgd.BATCH):
        before, shared = model.copy(), negatives[first // 32]
        pushes = np.zeros_like(model)
        for i, j in pairs[first : first + sgd.BATCH]:
            pull, push = 1 - sigmoid(before[i] @ before[j]), -sigmoid(before[shared] @ before[i])
            np.add.at(pushes, shared, push[:, None] * before[i])
            u, c = model[i].copy(), model[j].copy()
            model[i] += rate * (pull * c + push @ before[shared] - decay * u)
            model[j] += rate * (pull * u - decay * c)
        model += rate * pushes


@pytest.mark.parametrize(
    ("dim", "k", "kind", "error"),
    [(1, 1, "f4", 1e-4), (16, 5, "f4", 1e-4), (100, 7, "f2", 3e-3), (300, 20, "f4", 1e-4)],
)
def test_kernel_matches_slow_version(dim, k, kind, error):
    random = np.random.default_rng(dim)
    model = aligned_zeros(90, padded(dim), kind)
    model[:, :dim] = random.normal(0, dim**-0.25, (90, dim))
    pairs, negatives = (
        random.integers(0, 30, (101, 2)) + np.array([0, 30]),
        random.integers(60, 90, (4, k)),
    )
    expected = model.astype(float)
    slow_take_steps(expected, pairs, negatives, 0.05, 0.1)
    take_steps(model, pairs, negatives, 0.05, 0.1)
    np.testing.assert_allclose(model, expected, atol=error)
    assert not model[:, dim:].any()


def test_processors_with_narrow_registers_get_the_same_result(monkeypatch):
    random, results = np.random.default_rng(0), []
    start = random.normal(0, 0.3, (50, 128)).astype(np.float16)
    pairs, negatives = random.integers(0, 50, (100, 2)), random.integers(0, 50, (4, 5))
    for wide in (True, False):
        monkeypatch.setattr(sgd, "has_wide_registers", lambda wide=wide: wide)
        results.append(start.copy())
        take_steps(results[-1], pairs, negatives, 0.05, 0.1)
    np.testing.assert_array_equal(*results)
    assert (results[0] != start).any()


def test_step_is_the_gradient_of_the_loss():
    start = np.random.default_rng(0).normal(0, 0.4, (7, 16))

    def loss(rows):
        return -np.log(sigmoid(rows[0] @ rows[1])) - np.log(sigmoid(-rows[2:] @ rows[0])).sum()

    nudges = 1e-5 * np.eye(start.size).reshape(-1, *start.shape)
    gradient = np.reshape([(loss(start + d) - loss(start - d)) / 2e-5 for d in nudges], start.shape)
    model = start.astype(np.float32)
    reported, count = take_steps(model, np.array([[0, 1]]), np.arange(2, 7)[None], 0.1)
    np.testing.assert_allclose((start - model) / 0.1, gradient, atol=1e-4)
    assert (reported, count) == (pytest.approx(loss(start), rel=1e-5), 1)


def test_frozen_targets_stay():
    start = np.random.default_rng(0).normal(0, 0.4, (7, 16)).astype(np.float32)
    model = start.copy()
    take_steps(model, np.array([[0, 1]]), np.arange(2, 7)[None], 0.1, decay=0.1, frozen=True)
    assert (model != start).any(axis=1).tolist() == [True] + [False] * 6


@pytest.mark.parametrize("run", [1, 64])
def test_alias_draws_follow_the_weights(run):
    weights = np.random.default_rng(0).lognormal(0, 1.5, 500)
    words = np.empty(2_000_000, np.uint64)
    draw(build_alias(np.arange(500), np.arange(500) + 7, weights), stream(1), run, words)
    drawn = words.view(np.uint32).reshape(-1, 2)
    assert (drawn[:, 1] == drawn[:, 0] + 7).all()
    counts = np.bincount(drawn[:, 0], minlength=500)
    expected = weights / weights.sum() * len(drawn)
    deviations = (counts - expected) / np.sqrt(expected)
    assert np.abs(deviations).max() < 4.5
    assert deviations.std() < 1.2  # one, were the draws of a run independent


@given(st.lists(st.floats(1e-9, 1e9), min_size=1, max_size=40))
def test_alias_table_holds_exactly_the_weights(weights):
    rows = np.arange(len(weights))
    table = build_alias(rows, rows, np.array(weights))
    own = table[:, 0] / 2**32
    chances = np.bincount(table[:, 1], own) + np.bincount(table[:, 3], 1 - own, len(rows))
    np.testing.assert_allclose(chances / len(rows), np.array(weights) / sum(weights), atol=1e-8)


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_no_two_threads_share_a_row_in_a_step(threads):
    table = build_alias(*np.random.default_rng(0).integers(0, 300, (2, 5000)), np.ones(5000))
    buffer, what = (
        schedule.sample_buffer(threads, 20_000),
        schedule.Draw(0, 20_000, 1, stream(4), stream(5)),
    )
    fill(buffer, table, schedule.tournament(threads).strata, what)
    assert sorted(buffer.by_stratum[0]) == sorted(buffer.drawn[0])
    strata = np.split(buffer.by_stratum[0].view(np.uint32).reshape(-1, 2), buffer.indptr[0, 1:-2])
    for step in range(2 * threads - 1):
        rows = [np.unique(strata[step * threads + thread]) for thread in range(threads)]
        assert len(np.unique(np.concatenate(rows))) == sum(map(len, rows))


def test_merge_averages_agreement_and_sums_the_rest():
    rows = np.zeros((3, 4), np.float16)
    changes = np.float32([[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 3, 0], [1, 0, 0, 0], [0, 1, 0, 0]])
    deltas, row_of = quantize(changes), np.int32([0, 1, 2, 0, 1])
    coarse = empty_quantized(3, 4)
    apply_deltas(bits(rows), deltas, row_of, np.array([0, 3, 5]), coarse)
    np.testing.assert_allclose(rows, [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 3, 0]], atol=0.02)
    np.testing.assert_allclose(dequantize(coarse), rows, atol=0.02)


@given(st.floats(1e-12, 1e12))
def test_quantized_rows_keep_their_digits_at_any_scale(scale):
    rows = (np.random.default_rng(0).normal(0, scale, (5, 33))).astype(np.float32)
    back = dequantize(quantize(rows))
    assert np.abs(back - rows).max() <= 1.01 * np.abs(rows).max() / 127


def test_float16_conversions_are_numpys():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 32)
    np.testing.assert_array_equal(as_floats(halves), halves.astype(np.float32))
    rows = np.random.default_rng(0).lognormal(-8, 4, (500, 33)).astype(np.float32)
    rows[0, :7] = [np.nan, -np.inf, 65_519, 65_520, -1 - 2**-11, 1 + 3 * 2**-11, 3 * 2**-25]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(as_halves(rows), rows.astype(np.float16))


def test_quantized_rows_do_not_hide_a_diverged_row():
    back = dequantize(quantize(np.float32([[1, np.nan], [np.inf, 1], [1, 0]])))
    assert np.isnan(back).all(axis=1).tolist() == [True, True, False]


@given(st.lists(st.integers(0, 100)) | st.lists(st.integers(0, 2**31 - 1)))
def test_compact_is_unique(values):
    values = np.array(values, np.int32)
    for mine, numpys in zip(compact(values), np.unique(values, return_inverse=True), strict=True):
        np.testing.assert_array_equal(mine, numpys)


def test_sample_counts_are_exact_past_32_bits():
    assert split(10**13 + 1, [1, 1, 2]) == [2_500_000_000_000, 2_500_000_000_000, 5_000_000_000_001]


def trained(sources, targets, rows, threads, neighbours=None, samples=2_000_000):
    everyone = np.unique(targets)
    draws = Draws(
        sources, targets, np.ones(len(sources)), everyone, np.bincount(targets)[everyone] ** 0.75
    )
    sampler = build_sampler([draws], rows, threads)
    model = empty_model(sampler, 16)
    fill_uniform(bits(model), np.arange(rows), 16, stream(1))
    train(model, sampler, RoundSpec(samples, (0, 1), 0.025, 5, (1,)), neighbours)
    return as_floats(model[:rows]), sampler.hot


@pytest.mark.parametrize("offset", [0, 1200], ids=["first order", "second order"])
def test_eight_threads_are_reproducible_and_as_good_as_one(offset, monkeypatch):
    edges = planted(1200, 9000, 6, mixing=0.3).to_numpy()
    edges[::10, 1] = 0  # a hub
    sources, targets = np.concatenate([edges, edges[:, ::-1]]).T

    def on(threads, cores):
        monkeypatch.setattr(os, "cpu_count", lambda: cores)
        return trained(sources, targets + offset, 1200 + offset, threads)

    (one, _), (eight, hot), (again, _) = on(1, cores=1), on(8, cores=8), on(8, cores=1)
    assert 0 in hot
    np.testing.assert_array_equal(eight, again)
    groups = np.arange(1200) % 6
    assert purity(eight[:1200], groups) > purity(one[:1200], groups) - 0.02 > 0.8


def test_masking_neighbours_on_a_complete_graph_leaves_no_negative():
    sources, targets = np.divmod(np.arange(25), 5)
    known = Neighbours(np.r_[np.arange(0, 30, 5), [25] * 5], (targets + 5).astype(np.int32))
    free, _ = trained(sources, targets + 5, 10, 2, samples=50_000)
    masked, _ = trained(sources, targets + 5, 10, 2, known, samples=50_000)
    assert (free[:5] @ free[5:].T).max() < 0 < 3 < (masked[:5] @ masked[5:].T).min()


def test_a_processor_with_no_float16_instructions_trains_too():
    code = """
from tests.test_kernels import np, test_float16_conversions_are_numpys, trained
test_float16_conversions_are_numpys()
rows, _ = trained(np.arange(8), np.arange(8) + 8, 16, 1, samples=50_000)
assert ((rows[:8] @ rows[8:].T).argmax(axis=1) == np.arange(8)).all()
"""
    run(sys.executable, "-c", code, env={"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""})
