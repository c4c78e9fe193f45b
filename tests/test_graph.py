from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from line_spark import thresholds
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.inputs.relations import Edges
from line_spark.preprocess import aggregate
from line_spark.preprocess.densify import DensifyRule, choose_rule, densify
from line_spark.preprocess.pagerank import pagerank
from line_spark.preprocess.prepare import prepare_graph
from line_spark.store import blocklist
from line_spark.store.figures import Totals
from tests.fake_training import id_list
from tests.helpers import arcs_of, graph_of, ids_of, lower_thresholds, vertex_column


@pytest.fixture
def small_partitions(monkeypatch):
    """Several buckets and partitions even in a small graph, and some hubs, as in a large one."""
    lower_thresholds(monkeypatch, partition_vertices=40, hub_pairs=8)
    monkeypatch.setattr(aggregate, "_BUCKET_PAIRS", 150)


INTEGERS = st.sampled_from([-(2**63), 2**63 - 1, -1, 0, 7, None])
TEXTS = st.sampled_from(["007", "7", "", " ", "é", "e\u0301", "贾母", "a'`\"", None])
WEIGHTS = st.sampled_from([0.0, 1e-6, 1.0, 2.5, 1e6, None])


@pytest.mark.parametrize(("kind", "ids"), [("long", INTEGERS), ("string", TEXTS)])
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), directed=st.booleans())
def test_cleaning_matches_a_plain_loop(tasks, kind, ids, data, directed):
    anchor = (1, 2, 1.0) if kind == "long" else ("x", "y", 1.0)
    rows = [anchor, *data.draw(st.lists(st.tuples(ids, ids, WEIGHTS), min_size=15, max_size=60))]
    expected = Counter()
    for source, target, weight in rows:
        if source not in (None, "") and target not in (None, "") and weight and source != target:
            expected[source, target] += weight
            expected[target, source] += 0 if directed else weight
    table = tasks.spark.createDataFrame(rows, f"src {kind}, dst {kind}, weight double")
    options = Settings(directed=directed, max_null_share=1)
    graph, stats = prepare_graph(tasks, Edges.plain(table, options), options)
    assert arcs_of(graph) == pytest.approx(dict(+expected), rel=1e-6)
    assert stats.rows == len(rows)
    named = {end for row in rows for end in row[:2]} - {None, ""}
    assert stats.without_edges == len(named - set(ids_of(graph)))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            "(1, 2, -3.0), (2, 3, 1.0)",
            {},
            "'weight' is negative.* 1 of 2 rows, such as 1 -> 2 with weight -3",
        ),
        ("(1, 2, double('nan'))", {}, "with weight NaN"),
        ("(1, 2, double('inf'))", {}, "with weight Infinity"),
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
def test_bad_tables_name_the_cause(tasks, rows, options, message):
    with pytest.raises(InputError, match=message):
        graph_of(
            tasks, tasks.spark.sql(f"select * from values {rows} as t(src, dst, weight)"), **options
        )


def test_weights_are_summed_and_then_transformed(tasks):
    table = pd.DataFrame({"src": [1, 2, 1], "dst": [2, 1, 3], "amount": [-3.0, 4.0, 0.0]})
    graph = graph_of(tasks, table, weight_expr="abs(amount)", weight_transform="log1p")
    assert arcs_of(graph) == pytest.approx({(1, 2): np.log(8), (2, 1): np.log(8)})


def test_repeats_in_different_partitions_are_one_pair(tasks, small_partitions):
    table = planted(100, 400, 1).assign(weight=0.1)
    summed = table.assign(weight=3 * float(np.float32(0.1)))
    repeated = tasks.spark.createDataFrame(pd.concat([table] * 3)).repartition(7)
    options = Settings(weight_transform="log1p")
    (one, first), (other, second) = (
        prepare_graph(tasks, Edges.plain(rows, options), options)
        for rows in (tasks.spark.createDataFrame(summed), repeated)
    )
    assert arcs_of(one) == pytest.approx(arcs_of(other))
    assert first.totals.edges == second.totals.edges == len(arcs_of(one)) // 2
    assert second.rows == 3 * first.rows


def test_exclusions_come_before_the_least_degree(tasks):
    table = pd.DataFrame(
        [(1, 2), (2, 3), (3, 1), (3, 4), (4, 3), (4, 9), (1, 9)], columns=["src", "dst"]
    )
    graph = graph_of(tasks, table, blocklist.of_ids(id_list(9)), directed=True, min_degree=2)
    assert arcs_of(graph).keys() == {(1, 2), (2, 3), (3, 1)}


@pytest.mark.parametrize("directed", [False, True])
def test_densifying_matches_brute_force(tasks, small_partitions, directed):
    table = planted(100, 160, 1)
    table["weight"] = np.random.default_rng(0).uniform(1, 9, len(table))
    graph, below = graph_of(tasks, table, directed=directed), 6
    before, after = arcs_of(graph), arcs_of(densify(tasks, graph, DensifyRule(below)))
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


def test_a_hubs_leaves_gain_evenly_and_auto_ignores_the_hub(tasks):
    leaves = np.arange(1, 20_001)
    graph = graph_of(tasks, pd.DataFrame({"src": 0, "dst": leaves, "weight": leaves**2.0}))
    added = [pair for pair in arcs_of(densify(tasks, graph, DensifyRule(5))) if 0 not in pair]
    assert len(added) > 3.9 * len(leaves)
    assert max(Counter(target for _, target in added).values()) <= 20
    assert densify(tasks, graph, DensifyRule(8, largest_middle=256)).arcs == graph.arcs


def test_auto_densifies_sparse_graphs_and_large_ones_less():
    def below(vertices, mean_degree):
        rule = choose_rule(Settings(), Totals(vertices, vertices * mean_degree // 2, 1), None)
        return rule and rule.below

    assert [below(10**4, 7), below(10**4, 9)] == [32, None]
    assert [below(2**power, 3) for power in range(15, 19)] == [32, 16, 8, None]


def test_no_segment_holds_a_hubs_whole_list(tasks, monkeypatch):
    monkeypatch.setattr(aggregate, "_PAIRS_TO_SPLIT", 0)
    monkeypatch.setattr(thresholds, "PARTITION_ENTRIES", 1500)
    monkeypatch.setattr(thresholds, "HUB_PAIRS", 500)
    leaves = np.arange(1, 3201)
    graph = graph_of(tasks, pd.DataFrame({"src": 0, "dst": leaves, "weight": leaves}))
    assert max(len(graph.segment(number).neighbours) for number in graph.stored_segments) < 1200
    assert arcs_of(graph) == {pair: leaf for leaf in leaves for pair in [(0, leaf), (leaf, 0)]}
    assert (vertex_column(graph, "counts").max(), vertex_column(graph, "degrees").max()) == (
        3200,
        leaves.sum(),
    )
    gains = Counter(
        source for source, _ in arcs_of(densify(tasks, graph, DensifyRule(3))) if source
    )
    assert np.mean(list(gains.values())) > 2.8


def test_no_vertex_gains_more_than_four_n_arcs(tasks):
    table = pd.DataFrame([(0, 1), *((leaf, 0) for leaf in range(2, 200))], columns=["src", "dst"])
    arcs = arcs_of(densify(tasks, graph_of(tasks, table, directed=True), DensifyRule(3)))
    winners = sorted(source for source, target in arcs if target == 1 and source)
    assert len(winners) == 12
    assert winners[-1] - winners[0] > 50, "ties are not broken by id"


def test_pagerank_matches_networkx(tasks, small_partitions):
    table = planted(60, 200, 1).query("src % 7 != 0").drop_duplicates()
    table["weight"] = np.random.default_rng(0).uniform(1, 9, len(table))
    graph = graph_of(tasks, table, directed=True)
    ranks = np.concatenate([each.read() for each in pagerank(tasks, graph)])
    expected = nx.pagerank(
        nx.from_pandas_edgelist(table, "src", "dst", "weight", nx.DiGraph), tol=1e-10
    )
    assert dict(zip(ids_of(graph), ranks, strict=True)) == pytest.approx(expected, rel=0.01)
