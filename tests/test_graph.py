from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.preprocess import adjacency, aggregate, vertex_index
from line_spark.preprocess.densify import Densifying, automatic, choose, densify
from line_spark.preprocess.graph import Layout
from line_spark.preprocess.ingest import stash_rows
from line_spark.preprocess.pagerank import pagerank
from line_spark.spark.packs import read_parcel
from line_spark.spark.session import Cluster
from line_spark.store import blocklist
from line_spark.train.plan import Plan, Size, make_plan
from line_spark.train.shards import Objective, build_shards, range_rows
from tests.fake_training import id_list
from tests.helpers import arcs_of, graph_of, ids_of


@pytest.fixture
def small_parts(monkeypatch):
    """Several buckets and parts even in a small graph, as in a large one."""
    monkeypatch.setattr(adjacency, "_PART_VERTICES", 40)
    monkeypatch.setattr(vertex_index, "_BUCKET_IDS", 60)
    monkeypatch.setattr(aggregate, "_BUCKET_PAIRS", 50)


INTEGERS = st.sampled_from([-(2**63), 2**63 - 1, -1, 0, 7, None])
TEXTS = st.sampled_from(["007", "7", "", " ", "é", "e\u0301", "贾母", "a'`\"", None])
WEIGHTS = st.sampled_from([0.0, 1e-6, 1.0, 2.5, 1e6, None])


@pytest.mark.parametrize(("kind", "ids"), [("long", INTEGERS), ("string", TEXTS)])
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), directed=st.booleans())
def test_cleaning_matches_a_plain_loop(crew, kind, ids, data, directed):
    anchor = (1, 2, 1.0) if kind == "long" else ("x", "y", 1.0)
    rows = [anchor, *data.draw(st.lists(st.tuples(ids, ids, WEIGHTS), min_size=15, max_size=60))]
    expected = Counter()
    for source, target, weight in rows:
        if source not in (None, "") and target not in (None, "") and weight and source != target:
            expected[source, target] += weight
            expected[target, source] += 0 if directed else weight
    table = crew.spark.createDataFrame(rows, f"src {kind}, dst {kind}, weight double")
    options = Settings(directed=directed, max_null_share=1)
    stash = stash_rows(crew, table, options)
    graph, census = adjacency.build_graph(crew, stash, options)
    assert arcs_of(graph) == pytest.approx(dict(+expected), rel=1e-6)
    assert census.rows == len(rows)
    named = {end for row in rows for end in row[:2]} - {None, ""}
    assert census.without_edges == len(named - set(ids_of(graph)))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            "(1, 2, -3.0), (2, 3, 1.0)",
            {},
            "'weight' is negative.* 1 of 2 rows, such as 1 -> 2 with weight -3",
        ),
        ("(1, 2, double('nan'))", {}, "with weight nan"),
        ("(1, 2, double('inf'))", {}, "with weight inf"),
        ("(1, 2, 'heavy')", {}, "not a number"),
        ("(1, 2, 1), (null, 3, 1)", {}, "50.0% of 2 rows.*'src' in 1, such as None -> 3"),
        ("(1, 1, 1)", {}, "1 self_loop"),
        ("(1, 2, 1)", {"where": "false"}, "empty after --where"),
        ("(1, 2, 1)", {"where": "nothing > 1"}, "nothing"),
        ("(1, 2, 1)", {"src_col": "user"}, "no column 'user'. The columns are: src, dst, weight"),
        ("(1, 'a', 1)", {}, "--bipartite"),
        ("(1.5, 2.5, 1)", {}, "integers or text"),
    ],
)
def test_bad_tables_name_the_cause(crew, rows, options, message):
    with pytest.raises(InputError, match=message):
        graph_of(
            crew, crew.spark.sql(f"select * from values {rows} as t(src, dst, weight)"), **options
        )


def test_weights_are_summed_and_then_transformed(crew):
    table = pd.DataFrame({"src": [1, 2, 1], "dst": [2, 1, 3], "amount": [-3.0, 4.0, 0.0]})
    graph = graph_of(crew, table, weight_expr="abs(amount)", weight_transform="log1p")
    assert arcs_of(graph) == pytest.approx({(1, 2): np.log(8), (2, 1): np.log(8)})


def test_repeats_in_different_partitions_are_one_pair(crew, small_parts):
    table = planted(100, 400, 1).assign(weight=0.1)
    summed = table.assign(weight=3 * float(np.float32(0.1)))
    repeated = crew.spark.createDataFrame(pd.concat([table] * 3)).repartition(7)
    options = Settings(weight_transform="log1p")
    (one, first), (other, second) = (
        adjacency.build_graph(crew, stash_rows(crew, rows, options), options)
        for rows in (crew.spark.createDataFrame(summed), repeated)
    )
    assert arcs_of(one) == pytest.approx(arcs_of(other))
    assert first.edges == second.edges == len(arcs_of(one)) // 2
    assert second.rows == 3 * first.rows


def test_exclusions_come_before_the_least_degree(crew):
    table = pd.DataFrame(
        [(1, 2), (2, 3), (3, 1), (3, 4), (4, 3), (4, 9), (1, 9)], columns=["src", "dst"]
    )
    graph = graph_of(crew, table, blocklist.of_ids(id_list(9)), directed=True, min_degree=2)
    assert arcs_of(graph).keys() == {(1, 2), (2, 3), (3, 1)}


@pytest.mark.parametrize("directed", [False, True])
def test_densifying_matches_brute_force(crew, small_parts, directed):
    table = planted(100, 160, 1)
    table["weight"] = np.random.default_rng(0).uniform(1, 9, len(table))
    graph, below = graph_of(crew, table, directed=directed), 6
    before, after = arcs_of(graph), arcs_of(densify(crew, graph, Densifying(below)))
    weights = np.zeros((100, 100))
    for pair, weight in before.items():
        weights[pair] = weight
    assert (weights > 0).sum(axis=1).max() <= 2 * below, "no list is cut"
    two_hop = weights @ (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9))
    two_hop[(weights > 0) | np.eye(100, dtype=bool)] = 0
    for i, row in enumerate(two_hop):
        room = max(0, below - (weights[i] > 0).sum())
        before |= {(i, j): row[j] for j in np.argsort(-row)[:room] if row[j]}
    assert after == pytest.approx(before, rel=1e-5)


def test_a_hubs_leaves_gain_evenly_and_auto_ignores_the_hub(crew):
    leaves = np.arange(1, 20_001)
    graph = graph_of(crew, pd.DataFrame({"src": 0, "dst": leaves, "weight": leaves**2.0}))
    added = [pair for pair in arcs_of(densify(crew, graph, Densifying(5))) if 0 not in pair]
    assert len(added) > 3.9 * len(leaves)
    assert max(Counter(target for _, target in added).values()) <= 20
    assert densify(crew, graph, automatic(8)).arcs == graph.arcs


def test_auto_densifies_sparse_graphs_and_large_ones_less(crew):
    graph = graph_of(crew, planted(20, 40, 1))

    def below(vertices, mean_degree):
        sized = replace(graph, layout=Layout(vertices, vertices))
        rule = choose("auto", sized, vertices * mean_degree // 2)
        return rule and rule.below

    assert [below(10**4, 5), below(10**4, 9), below(10**7, 2), below(10**7, 5)] == [
        32,
        None,
        8,
        None,
    ]


def test_no_vertex_gains_more_than_four_n_arcs(crew):
    table = pd.DataFrame([(0, 1), *((leaf, 0) for leaf in range(2, 200))], columns=["src", "dst"])
    arcs = arcs_of(densify(crew, graph_of(crew, table, directed=True), Densifying(3)))
    winners = sorted(source for source, target in arcs if target == 1 and source)
    assert len(winners) == 12
    assert winners[-1] - winners[0] > 50, "ties are not broken by id"


def test_pagerank_matches_networkx(crew, small_parts):
    table = planted(60, 200, 1).query("src % 7 != 0").drop_duplicates()
    table["weight"] = np.random.default_rng(0).uniform(1, 9, len(table))
    graph = graph_of(crew, table, directed=True)
    ranks = np.concatenate([read_parcel(pack)["rank"] for pack in pagerank(crew, graph)])
    expected = nx.pagerank(
        nx.from_pandas_edgelist(table, "src", "dst", "weight", nx.DiGraph), tol=1e-10
    )
    assert dict(zip(ids_of(graph), ranks, strict=True)) == pytest.approx(expected, rel=0.01)


def test_shards_balance_and_their_negatives_pool_to_the_global_distribution(crew, small_parts):
    table = planted(120, 3000, 1).query("dst != 5")
    table.loc[::4, "src"] = 0
    graph = graph_of(crew, table, directed=True)
    shards = build_shards(crew, Objective(graph, 2, Settings()), Plan(1, 4, 1, 1, 0, 0, 0, 0))
    weights = np.array([shard.weight for shard in shards])
    assert weights.max() < 1.3 * weights.mean()
    pooled = np.zeros(240)
    for shard, share in zip(shards, weights / weights.sum(), strict=True):
        ranges = range(2 * graph.layout.parts)
        rows = np.concatenate(
            [
                range_rows(graph.layout, r)[read_parcel(shard.rows, r)[kind]]
                for kind in ("private", "shared")
                for r in ranges
            ]
        )
        alias = read_parcel(shard.samplers[0])["negatives"]
        own = alias[:, 0] / 2**32
        np.add.at(pooled, rows[alias[:, 1]], share * own / len(alias))
        np.add.at(pooled, rows[alias[:, 3]], share * (1 - own) / len(alias))
    expected = (
        np.concatenate([graph.part(part)["degree"] for part in range(graph.layout.parts)]) ** 0.75
    )
    np.testing.assert_allclose(pooled, np.r_[np.zeros(120), expected / expected.sum()], rtol=0.05)


def test_a_short_run_gets_few_of_many_cores():
    size, machine = Size(10**6, 10**7, 4, {10: 10**6}), Cluster(True, 64, 1, 2**38)
    chosen = [make_plan(size, Settings(), machine, samples).threads for samples in (10**7, 10**10)]
    assert chosen == [2, 16]


def test_the_planner_fits_memory_or_names_the_way_out():
    size, cluster = Size(10**8, 4 * 10**9, 1400, {40: 10**8}), Cluster(False, 512, 8, 16 * 2**30)
    plan = make_plan(size, Settings(), cluster, 10**11)
    assert plan.task_bytes <= cluster.memory
    assert (plan.threads, plan.shards % 64) == (8, 0)
    with pytest.raises(InputError, match=r"Use --shards \d+ or more"):
        make_plan(size, Settings(shards=2), cluster, 10**11)
    with pytest.raises(InputError, match="--task-memory"):
        make_plan(size, Settings(task_memory=2**28), cluster, 10**11)
