import numpy as np
import pandas as pd
import pytest

from line_spark.demo import planted
from line_spark.kernels.quantize import dequantize, quantize
from line_spark.kernels.smoothing import Blend, WeightedLists, smooth_rows
from line_spark.kernels.sparse import unit
from line_spark.postprocess.smooth import whitening_of
from line_spark.store.transform import Transform, transforms_of
from tests.helpers import fit, purity


def test_a_step_matches_its_formula():
    random = np.random.default_rng(0)
    rows, moved = (quantize(unit(random.normal(size=(40, 20))).astype("f4")) for _ in range(2))
    rows[3] = 0
    positions, weights = random.integers(0, 40, (40, 3), np.int32), random.random((40, 3), "f4")
    blend, now = (
        Blend(np.float32(2), random.normal(0, 0.05, 20).astype("f4"), np.float32(0.5)),
        dequantize(rows),
    )
    counted = weights * (positions != 3)
    means = np.einsum("ij,ijk->ik", counted / counted.sum(axis=1, keepdims=True), now[positions])
    expected = unit(1.5 * unit(now + 2 * means - blend.shift) - 0.5 * dequantize(moved))
    expected[3] = unit(means)[3]
    lists = WeightedLists(3 * np.arange(41), positions.ravel(), weights.ravel())
    assert smooth_rows(lists, rows, rows, blend, moved) == pytest.approx((means**2).sum(), rel=1e-4)
    np.testing.assert_allclose(dequantize(moved), expected, atol=0.005)


def test_whitening_evens_out_variances_and_can_be_undone():
    rows = np.random.default_rng(0).normal(size=(20_000, 4)) * [0.1, 0.8, 0.2, 0.2] + [0.5, 0, 0, 0]
    matrix = whitening_of(rows, 0.25)
    np.testing.assert_allclose((rows @ matrix).std(axis=0), [0.1, 0.69, 0.35, 0.35], atol=0.02)
    transform, rows = Transform(np.zeros((1, 4)), 2, 3, matrix, np.eye(4)[::-1]), unit(rows)
    np.testing.assert_allclose(transform.unpublished(transform.published(rows)), rows, atol=1e-6)


def test_a_graph_that_mixes_slowly_is_diffused_far_and_one_that_mixes_quickly_is_not(
    spark, tmp_path
):
    """Four trees, in which most of a vertex's group is many hops away."""
    children = np.arange(4, 6000)
    parents = np.random.default_rng(0).integers(children // 8, children // 4) * 4 + children % 4
    trees = fit(
        spark, pd.DataFrame({"src": children, "dst": parents}), tmp_path / "a", order=1, dim=32
    )
    assert transforms_of(trees.version)[1].diffusion > 10
    assert purity(trees.vectors, trees.ids % 4) > 0.75
    assert len(np.unique(trees.vectors, axis=0)) > 5990

    dense = fit(spark, planted(1000, 10_000, 4, mixing=0.5), tmp_path / "b", order=1, dim=32)
    assert transforms_of(dense.version)[1].diffusion <= 2
