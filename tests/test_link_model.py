"""The link model: its kernel, its score, and its vectors through shards, refreshes and inference."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings
from line_spark.demo import planted
from line_spark.kernels import sgd, softmax
from line_spark.kernels.jit import jit
from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sampling import Draws, build_sampler
from line_spark.kernels.simd import LANES, aligned_zeros, padded
from line_spark.kernels.sparse import unit
from line_spark.kernels.trainer import RoundSpec, SoftmaxSpec, empty_model, train
from line_spark.postprocess.held_out_ranks import surely_best
from line_spark.train.link_plan import choose_temperature
from tests.helpers import ROOT, fit, purity

GROUPS = 4
GRAPH = planted(600, 7000, GROUPS)
softmax_steps = jit(softmax.softmax_steps)


def one_batch(model, pairs, negatives, rate, frozen=False):
    width, k = model.shape[1], len(negatives)
    kernel = softmax.softmax_for(width, k, 0.2, 500, np.ones(len(model), np.float32))
    step = sgd.Step(*np.float32([rate, not frozen, 0]), k, softmax.BATCH)
    words = (pairs[:, 0] | pairs[:, 1] << 32).astype(np.uint64), (negatives << 32).astype(np.uint64)
    masked, scratch = np.zeros((0, k), bool), softmax.scratch_for(width, k)
    loss, measured = softmax_steps(model, *words, masked, step, scratch, kernel)
    return loss / measured


def slow_gradient(model, pairs, negatives):
    """The mean loss, and the exact direction in which each row should move."""
    gradient, loss = np.zeros_like(model), 0
    for i, j in pairs:
        weights = np.exp(model[negatives] @ model[i] / 0.2) * ~np.isin(negatives, [i, j])
        shares = weights / (
            weights.sum() + np.exp(model[i] @ model[j] / 0.2) * len(negatives) / 500
        )
        gradient[i] += shares.sum() * model[j] - shares @ model[negatives]
        gradient[j] += shares.sum() * model[i]
        np.add.at(gradient, negatives, -shares[:, None] * model[i])
        loss -= np.log(1 - shares.sum()) / len(pairs)
    return loss, gradient - model * (gradient * model).sum(axis=1, keepdims=True)


def random_rows(dim, random):
    model = aligned_zeros(90, padded(dim))
    model[:, :dim] = unit(random.normal(size=(90, dim)).astype(np.float32))
    return model


def test_with_a_negative_in_each_lane_the_step_is_exact():
    random = np.random.default_rng(0)
    model, pairs = random_rows(100, random), random.integers(0, 90, (101, 2))
    negatives, before = random.integers(0, 90, LANES), model.astype(float)
    loss, gradient = slow_gradient(before, pairs, negatives)
    assert one_batch(model, pairs, negatives, 1e-3) == pytest.approx(loss, 1e-3)
    np.testing.assert_allclose((model - before) / 1e-3, gradient, atol=0.01)
    assert not model[:, 100:].any()


def test_with_more_negatives_the_step_is_right_on_average():
    random = np.random.default_rng(1)
    start, pairs = random_rows(16, random), random.integers(0, 90, (50, 2))
    negatives, steps = random.integers(0, 90, 128), []
    for _ in range(400):
        model = start.copy()
        one_batch(model, random.permutation(pairs), random.permutation(negatives), 1e-3)
        steps.append((model - start) / 1e-3)
    gradient = slow_gradient(start.astype(float), pairs, negatives)[1]
    assert np.abs(steps[0] - gradient).max() > 0.1
    np.testing.assert_allclose(np.mean(steps, axis=0), gradient, atol=0.03)


def test_narrow_registers_give_the_same_step_and_frozen_targets_stay(monkeypatch):
    random, results = np.random.default_rng(2), []
    start, pairs = random_rows(16, random), random.integers(0, 30, (50, 2)) + np.array([0, 30])
    for is_wide in (True, False):
        monkeypatch.setattr(softmax, "has_wide_registers", lambda is_wide=is_wide: is_wide)
        results.append(start.copy())
        one_batch(results[-1], pairs, np.arange(128) % 30 + 60, 0.1, frozen=True)
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(results[0][30:], start[30:])
    assert (results[0][:30] != start[:30]).any()


def test_eight_threads_are_reproducible_and_as_good_as_one(monkeypatch):
    edges = planted(1200, 9000, 6, mixing=0.3).to_numpy()
    edges[::10, 1] = 0  # a hub
    sources, targets = np.concatenate([edges, edges[:, ::-1]]).T
    degrees = np.bincount(targets, minlength=1200)

    def on(threads, cores):
        monkeypatch.setattr(os, "cpu_count", lambda: cores)
        draws = Draws(sources, targets, np.ones(len(sources)), np.arange(1200), degrees**0.5)
        sampler = build_sampler([draws], 1200, threads, degrees / len(edges))
        model = empty_model(sampler, 16)
        model[:1200] = np.random.default_rng(0).normal(size=(1200, 16))
        spec = RoundSpec(500_000, (0, 1), 4, 128, (1,), softmax=SoftmaxSpec(0.14, 1200, 500_000))
        train(model, sampler, spec)
        return as_floats(model[:1200])

    one, eight, groups = on(1, cores=1), on(8, cores=2), np.arange(1200) % 6
    np.testing.assert_array_equal(eight, on(8, cores=1))
    assert purity(eight, groups) > purity(one, groups) - 0.03 > 0.7


def test_the_default_score_gives_way_only_to_evidence():
    noise = np.random.default_rng(0).choice([-1, 1], 400) * 1.0
    noise -= noise.mean()
    assert surely_best(np.array([0 * noise, noise + 0.01, noise + 0.1])) == 2
    assert surely_best(np.array([0 * noise, noise + 0.01])) == 0
    assert surely_best(np.array([np.zeros(19), np.ones(19)])) == 0


def test_the_temperature_falls_with_edges_and_with_vertices():
    sizes = [(10, 20), (1000, 10**5), (50_000, 10**5), (50_000, 10**7), (10**9, 10**9)]
    assert [choose_temperature(*each) for each in sizes] == [0.3, 0.163, 0.139, 0.095, 0.095]


def in_own_group(model, queries, groups):
    """The share of each query's ten best targets that are in its group."""
    items = np.flatnonzero(model.sides == model.sides.max())
    best = np.argsort(-queries @ model.column("target", rows=items).T)[:, :10]
    return (model.ids[items][best] % GROUPS == np.asarray(groups)[:, None]).mean()


@pytest.mark.parametrize("kind", ["bipartite", "link_vectors"])
def test_shards_refreshes_and_new_vertices(spark, cli, tmp_path, kind):
    options = {kind: True, "shards": 2, "rounds": 4, "threads": 1}
    old = GRAPH[(GRAPH.src < 580) & (GRAPH.dst < 590)]
    cold, again = (fit(spark, old, tmp_path / name, samples="3M", **options) for name in "ab")
    np.testing.assert_array_equal(cold.column("query"), again.column("query"))
    warm = fit(spark, GRAPH, tmp_path / "a", **options)
    manifest = warm.version.manifest
    assert manifest.links.score == cold.version.manifest.links.score
    assert manifest.gate.links.drift < 0.1 and manifest.gate.links.trained_auc.value > 0.8
    for ids in (range(100), range(580, 600)):
        queries = warm.column("query", rows=warm.rows(ids))
        assert in_own_group(warm, queries, np.array(ids) % GROUPS) > 0.9

    rows = [(1000 + group, group + GROUPS * n) for group in range(GROUPS) for n in range(1, 9)]
    rows += [(target, source + 1000) for source, target in rows]
    pd.DataFrame(rows, columns=["src", "dst"]).to_parquet(tmp_path / "new.parquet")
    paths = "--model", tmp_path / "a", "--edges", tmp_path / "new.parquet"
    cli("infer", *paths, "--output", tmp_path / "new")
    new = pd.read_parquet(tmp_path / "new").set_index("id").sort_index()
    assert in_own_group(warm, np.stack(new["query"][:GROUPS]), range(GROUPS)) > 0.9
    scores = warm.column("query", rows=warm.rows(range(100))) @ np.stack(new.target[GROUPS:]).T
    assert (scores.argmax(axis=1) == np.arange(100) % GROUPS).mean() > 0.9
    query = warm.infer([5, 9, 13, 17, 21], column="query")
    assert in_own_group(warm, query[None], [1]) > 0.8


def test_a_refresh_of_a_released_store_gains_a_link_model(spark, cli, tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1-links", tmp_path / "store")
    old, table = Embeddings.open(store), planted(60, 500, GROUPS)
    assert old.column("query").shape == (len(old.ids), 2 * 8 + 1)
    assert old.infer([1, 5]).shape == (16,)
    new = fit(spark, table, store, dim=8, order="both", bipartite=True)
    assert new.version.manifest.space_id == old.version.manifest.space_id
    assert (new.column("drift") == 2).all(), "every link vector is new"
    assert in_own_group(new, new.column("query", rows=new.rows(range(40))), np.arange(40) % 4) > 0.8
