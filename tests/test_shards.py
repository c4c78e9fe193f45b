from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from line_spark.array_files import writing
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.kernels.quantize import dequantize, quantize
from line_spark.kernels.sparse import unit
from line_spark.models import ORDERS
from line_spark.store.transform import diffusion_step
from line_spark.train import smoother
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.edge_weights import Objective
from line_spark.train.locality import find_clusters
from line_spark.train.neighbour_means import Neighbourhood, means_of, share_rows
from line_spark.train.shards import build_shards
from tests.helpers import arcs_of, graph_of, ids_of, lower_thresholds, plan_for, vertex_column


def shards_of(tasks, graph, order, count, settings=None, **changes):
    plan = replace(plan_for(1000, shards=count), **changes)
    clusters = find_clusters(tasks.within("clusters"), tasks.within("temporary"), graph, plan, None)
    objective = Objective(graph, ORDERS[order], settings or Settings(sampling_floor=0))
    return build_shards(tasks, objective, plan, clusters)


@pytest.fixture
def graph(tasks, monkeypatch):
    """Sparse and directed, with a hub, and a vertex that no arc reaches."""
    lower_thresholds(monkeypatch, partition_vertices=100, hub_pairs=100)
    table = planted(300, 1500, 1).query("dst != 5")
    table.loc[::4, "src"] = 0
    return graph_of(tasks, table, directed=True)


@pytest.mark.parametrize("is_global", [True, False])
def test_shards_balance_and_their_negatives_add_up_to_the_global_distribution(
    tasks, graph, is_global
):
    shards = shards_of(tasks, graph, 2, 4, blocks=2, global_negatives=is_global)
    weights = np.array([shard.weight for shard in shards])
    assert weights.max() < 1.3 * weights.mean()
    expected = vertex_column(graph, "degrees") ** 0.75
    drawn = np.zeros((len(shards), 600))
    for shard, chances in zip(shards, drawn, strict=True):
        rows = np.concatenate([shard.private.numbers.read(), shard.shared.numbers.read()])
        alias = shard.sampler.read().negatives
        own = alias[:, 0] / 2**32
        np.add.at(chances, rows[alias[:, 1]], own / len(alias))
        np.add.at(chances, rows[alias[:, 3]], (1 - own) / len(alias))
    assert not drawn[:, ::2].any(), "negatives are contexts"
    np.testing.assert_allclose(
        weights @ drawn[:, 1::2] / weights.sum(), expected / expected.sum(), rtol=0.12
    )
    held = (drawn[:, 1::2] > 0).mean(axis=1)
    assert held.min() == 1 if is_global else held.max() < 0.8


@pytest.mark.parametrize("shards", [1, 2])
def test_neighbours_means_match_a_matrix_product(tasks, graph, shards):
    blocks, number = (
        ParameterBlocks(graph.partitioning, shards),
        {id_: n for n, id_ in enumerate(ids_of(graph))},
    )
    rows = quantize(np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32))
    rows[::7] = 0
    shared, means = [], np.zeros((300, 5))
    for block in range(blocks.count):
        with writing(tasks.folder, "block", block) as writer:
            shared.append(share_rows(writer, graph, blocks, block, rows[blocks.span(block)]))
    for block in range(blocks.count):
        known = Neighbourhood(graph, blocks, block, rows[blocks.span(block)], shared)
        for partition in blocks.partitions(block):
            means[graph.partitioning.span(partition)] = means_of(known.lists(partition), known.rows)
    weights = np.zeros((300, 300))
    for (source, target), weight in arcs_of(graph).items():
        weights[number[source], number[target]] = weight
    weights = np.sqrt((weights + weights.T) / vertex_column(graph, "degrees")) * rows.any(axis=1)
    expected = weights @ dequantize(rows) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    (hub,) = graph.partitioning.hubs
    np.testing.assert_allclose(means[hub], expected[hub], atol=2e-3)  # it is quantized
    np.testing.assert_allclose(*(np.delete(each, hub, 0) for each in (means, expected)), atol=1e-5)


def test_smoothing_in_one_task_and_by_block_give_the_same_rows(tasks, monkeypatch):
    lower_thresholds(monkeypatch, partition_vertices=100)
    graph = graph_of(tasks, planted(300, 900, 3))
    first = unit(np.random.default_rng(0).normal(size=(graph.partitioning.vertices, 8))).astype(
        "f4"
    )
    start = smoother.Start(graph, 8, lambda each: quantize(first[graph.partitioning.span(each)]))

    def steps(rows):
        saved = []
        for number in range(1, 5):
            roughness = rows.step(diffusion_step(number, rows.sample(50).mean(axis=0)))
            saved += rows.save() if number in (1, 4) else []
        return roughness, np.concatenate([each.read() for each in saved])

    plan = replace(plan_for(300), blocks=2)
    alone, by_block = (
        smoother.run(
            tasks.within(f"{widest}"), replace(plan, widest_in_one_task=widest), start, steps
        )
        for widest in (8, 7)
    )
    assert 0 < alone[0] == by_block[0] < 0.5
    np.testing.assert_array_equal(alone[1], by_block[1])
    assert [(tasks.folder / name / "step-4").exists() for name in "87"] == [False, True]


@pytest.mark.parametrize("order", [1, 2])
def test_shards_follow_locality_and_stay_balanced_beside_a_star(tasks, order):
    """Cliques of six, and a star with over a quarter of all edges."""
    members, leaves = np.repeat(np.arange(6000), 6), np.arange(6000, 12_000)
    mates = members // 6 * 6 + np.tile(np.arange(6), 6000)
    sources, targets = (
        np.r_[members[members < mates], 0 * leaves],
        np.r_[mates[members < mates], leaves],
    )
    graph = graph_of(tasks, pd.DataFrame({"src": sources, "dst": targets}))
    shards = shards_of(tasks, graph, order, 4, global_negatives=False)
    weights = np.array([shard.weight for shard in shards])
    assert weights.max() < 1.1 * weights.mean()
    # By hash, the members of cliques alone would make three times as many.
    assert sum(len(shard.shared) for shard in shards) < 6000
    private = np.concatenate([shard.private.numbers.read() for shard in shards])
    shared = np.concatenate([shard.shared.numbers.read() for shard in shards])
    assert np.array_equal(np.sort(np.r_[private, np.unique(shared)]), np.arange(order * 12_000))
