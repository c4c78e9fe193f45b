import numpy as np
import pytest

from line_spark.array_files import writing
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.kernels.quantize import dequantize, quantize
from line_spark.spark.resources import Resources
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.cost import GraphSize, predict
from line_spark.train.edge_weights import Objective
from line_spark.train.neighbour_means import NeighbourMeans, share_rows
from line_spark.train.plan import Effort, Plan, make_plan
from line_spark.train.shards import build_shards
from tests.helpers import arcs_of, graph_of, ids_of, lower_thresholds, vertex_column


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
    plan = Plan(1, 0.025, 4, 2, 1, 1, is_global, 2**18, None)
    shards = build_shards(tasks, Objective(graph, 2, Settings(sampling_floor=0)), plan)
    weights = np.array([shard.weight for shard in shards])
    assert weights.max() < 1.3 * weights.mean()
    expected = vertex_column(graph, "degrees") ** 0.75
    drawn = np.zeros((len(shards), 600))
    for shard, chances in zip(shards, drawn, strict=True):
        rows = np.concatenate([shard.private.numbers.read(), shard.shared.numbers.read()])
        alias = shard.samplers[0].read().negatives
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
        own = means[blocks.span(block)[0] :]
        NeighbourMeans(graph, blocks, block, shared).for_each(own.__setitem__, threads=2)
    weights = np.zeros((300, 300))
    for (source, target), weight in arcs_of(graph).items():
        weights[number[source], number[target]] = weight
    weights = np.sqrt((weights + weights.T) / vertex_column(graph, "degrees")) * rows.any(axis=1)
    expected = weights @ dequantize(rows) / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    np.testing.assert_allclose(means, expected, atol=1e-5)
    assert len(graph.partitioning.hubs) == 1


def test_files_and_requests_follow_the_shards_and_not_the_graph():
    def requests_a_round(vertices):
        size = GraphSize(vertices, 10 * vertices, vertices // 2**18, {10: vertices})
        return predict(size, Settings(), 16, 2).requests - predict(size, Settings(), 16, 1).requests

    assert requests_a_round(10**8) == requests_a_round(10**9)


def test_a_dense_graphs_deltas_are_merged_in_blocks_that_fit():
    size, cluster = (
        GraphSize(500_000, 5 * 10**8, 170, {1000: 500_000}),
        Resources(False, 64, 1, 2 * 2**30),
    )
    plan = make_plan(size, Settings(shards=64), cluster, Effort(10**10, 0.025))
    assert 64 * 500_000 * 129 / plan.blocks < cluster.memory / 3


def test_a_short_run_gets_few_of_many_cores():
    size, machine = GraphSize(10**6, 10**7, 4, {10: 10**6}), Resources(True, 64, 1, 2**38)
    plans = [
        make_plan(size, Settings(), machine, Effort(samples, 0.025)) for samples in (10**7, 10**10)
    ]
    assert [plan.threads for plan in plans] == [2, 16]


def test_the_planner_fits_memory_or_names_the_way_out():
    size, cluster = (
        GraphSize(10**8, 4 * 10**9, 1400, {40: 10**8}),
        Resources(False, 512, 8, 16 * 2**30),
    )
    effort = Effort(10**11, 0.025)
    plan = make_plan(size, Settings(), cluster, effort)
    assert plan.cost.task_bytes <= cluster.memory
    assert (plan.threads, plan.shards % 64, plan.global_negatives) == (8, 0, False)
    with pytest.raises(InputError, match=r"Use --shards \d+ or more"):
        make_plan(size, Settings(shards=2), cluster, effort)
    with pytest.raises(InputError, match="--task-memory"):
        make_plan(size, Settings(task_memory=2**28), cluster, effort)
