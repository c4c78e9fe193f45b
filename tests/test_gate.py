"""Broken nights fail, and sound ones pass. benchmarks/gate.py tries the same on real graphs."""

import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.nights import BROKEN, SOUND
from line_spark import thresholds
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import GateError
from line_spark.store.catalog import Store
from line_spark.store.figures import Auc, GateReport, GraphFigures, OrderFigures, Totals
from line_spark.store.gate import judge
from tests.helpers import ROOT, fit

EVERYTHING = planted(1000, 12_000, 10).sample(frac=1, random_state=0, ignore_index=True)
GRAPH, FUTURE = EVERYTHING[:8000], EVERYTHING[8000:]


@pytest.fixture(scope="module")
def parent(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    fit(spark, GRAPH, folder, version="first", samples="3M")
    return folder


@pytest.fixture
def store(parent, tmp_path):
    return Store.at(shutil.copytree(parent, tmp_path / "store"))


@pytest.mark.parametrize("night", BROKEN)
def test_a_broken_night_is_stopped_before_training(spark, store, night):
    with pytest.raises(GateError, match="Nothing was trained"):
        fit(spark, BROKEN[night](GRAPH, FUTURE), store.root)
    assert [version.name for version in store.versions()] == ["first"]


@pytest.mark.parametrize(
    "night", ["a rolling window moves by a third", "a tenth turns over at random"]
)
def test_a_sound_night_is_published(spark, store, night, monkeypatch):
    monkeypatch.setattr(thresholds, "PARTITION_VERTICES", 500)
    report = fit(spark, SOUND[night](GRAPH, FUTURE), store.root).version.manifest.gate
    is_real = "rolling" in night
    assert report.graph.new_edges == pytest.approx(1 / 3 if is_real else 0.1, abs=0.04)
    assert report.graph.new_known_edges == pytest.approx(report.graph.new_edges, abs=0.03)
    assert report.graph.new_edge_auc.value == pytest.approx(0.87 if is_real else 0.5, abs=0.06)


def test_ids_off_by_one_are_caught_where_near_ids_are_related(spark, tmp_path):
    in_order = GRAPH % 10 * 100 + GRAPH // 10
    fit(spark, in_order, tmp_path, samples="2M")
    with pytest.raises(GateError, match="off by one"):
        fit(spark, BROKEN["dst off by one in a third of the rows"](in_order, FUTURE), tmp_path)


def test_held_out_edges_are_not_trained_on(spark, tmp_path):
    noise = planted(1000, 8000, 1)
    for _ in ("cold", "refresh"):
        figures = fit(spark, noise, tmp_path, dim=64).version.manifest.gate.orders[2]
        assert figures.trained_auc.value > 0.95
        assert figures.held_out_auc.value == pytest.approx(0.5, abs=0.12)
        assert 40 < figures.held_out_auc.edges < 110


def test_the_figures_are_told_on_success_and_on_failure(cli, store, tmp_path):
    edges, status = tmp_path / "edges.parquet", tmp_path / "status.json"
    options = ["--edges", edges, "--output", store.root, "--dim=16", "--order=2"]
    EVERYTHING[:8500].to_parquet(edges)
    log = cli("train", *options, "--status-file", status)
    report = store.open().manifest.gate
    assert json.loads(status.read_text())["gate"] == store.open().manifest_file.read_json()["gate"]
    for told in (log, cli("versions", store.root)):
        assert f"{report.held_out_auc.value:.3f}" in told
        assert f"{report.graph.new_edges:.1%}" in told
    BROKEN["a third of the rows shuffled"](GRAPH, FUTURE).to_parquet(edges)
    assert "look random" in cli("train", *options, "--status-file", status, expect=3)
    assert json.loads(status.read_text())["gate"]["graph"]["new_edge_auc"]["value"] < 0.55


def test_a_parent_of_format_1_is_asked_too(spark, tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    edges = planted(20, 90, 2, mixing=0).map("w{}".format)
    with pytest.raises(GateError, match="100% of the vertices were replaced"):
        fit(spark, edges, store, dim=4, order="both")


def test_more_samples_never_turn_a_pass_into_a_failure(spark, tmp_path):
    passed = []
    for samples in ("30K", "60K", "120K", "250K", "1M"):
        try:
            passed.append(bool(fit(spark, GRAPH, tmp_path / samples, samples=samples)))
        except GateError:
            passed.append(False)
    assert passed == sorted(passed)
    assert (passed[0], passed[-1]) == (False, True)


def test_a_refresh_stays_in_its_space_with_many_samples_but_not_with_huge_steps(spark, store):
    assert fit(spark, GRAPH, store.root, samples="60M").version.manifest.gate.drift < 0.05
    with pytest.raises(GateError, match="left the parent's space"):
        fit(spark, GRAPH, store.root, learning_rate=0.5, max_drift=0.002)


def tree(vertices):
    children = np.arange(1, vertices)
    return [*zip(children, np.random.default_rng(0).integers(0, children), strict=True)]


@pytest.mark.parametrize(
    ("edges", "options"),
    [
        ([(1, 2)], {"dim": 1, "shards": 3, "rounds": 2}),
        ([(0, 1), (0, 2), (1, 2)], {"dim": 128}),
        (list(itertools.combinations(range(30), 2)), {"skip_neighbour_negatives": True}),
        ([(0, leaf) for leaf in range(1, 501)], {"dim": 128}),
        (list(itertools.product(range(20), range(20))), {"bipartite": True}),
        (list(itertools.product(range(20), range(20, 40))), {}),
        (tree(1000), {"directed": True}),
    ],
    ids=["one edge", "triangle", "complete", "star", "two sides", "two sides unsaid", "tree"],
)
def test_odd_graphs_pass_the_gate_twice(spark, tmp_path, edges, options):
    for _ in ("cold", "refresh"):
        table = pd.DataFrame(edges, columns=["src", "dst"])
        result = fit(spark, table, tmp_path, order="both", **options)
        np.testing.assert_allclose(np.linalg.norm(result.vectors, axis=1), 2**0.5, rtol=1e-5)


GOOD, CHANCE = Auc(0.9, 0.01, 2000), Auc(0.5, 0.01, 2000)
SMALL = Totals(1000, 5000, 5000)
QUIET = GraphFigures(SMALL, SMALL, 0, 0, 0.5, 0, 0, 0, 0.2, 0, 0, 0, None, GOOD)
TRAINED = OrderFigures(1, 0.5, GOOD, GOOD, GOOD, 0.01)
SHUFFLED = {"new_edges": 0.3, "lost_edges": 0.3, "same_degree": 0.95, "expected_auc": None}


@pytest.mark.parametrize(
    ("passing", "failing", "message"),
    [
        ({"now": Totals(1000, 7400, 7400)}, {"now": Totals(1000, 7600, 7600)}, "edges went"),
        ({"now": Totals(1400, 12_000, 12_000)}, {"lost_edges": 0.3}, "edges went"),
        (
            {"before": Totals(4, 2, 2)},
            {"before": Totals(200, 250, 250), "changed_vertices": 0},
            "went",
        ),
        (
            {"before": Totals(1000, 9000, 9000), "now": Totals(2000, 30_000, 30_000)},
            {"before": Totals(1000, 11_000, 11_000)},
            "vertices went",
        ),
        ({"new_edges": 0.6, "lost_edges": 0.4}, {"lost_edges": 0.6}, "edges were replaced"),
        ({"new_edge_auc": CHANCE, "new_known_edges": 0.14}, {"new_known_edges": 0.2}, "random"),
        (
            {"new_edge_auc": CHANCE, "new_known_edges": 0.4, "expected_auc": Auc(0.6, 0.04, 99)},
            {"expected_auc": GOOD},
            "random",
        ),
        (SHUFFLED | {"same_degree": 0.5}, {"same_degree": 0.95}, "shuffled"),
        (SHUFFLED | {"new_edge_auc": GOOD}, {"new_edge_auc": None}, "shuffled"),
        (
            {"new_known_edges": 0.3, "lost_edges": 0.3, "off_by_one": 0.5},
            {"off_by_one": 0.7},
            "off by one",
        ),
        ({"hub_gain": 0.1}, {"hub_gain": 0.2}, "placeholder"),
        (
            {"hub_gain": 0.2, "before": Totals(50, 150, 150), "now": Totals(50, 150, 150)},
            {"before": SMALL, "now": SMALL},
            "placeholder",
        ),
    ],
)
def test_each_side_of_the_graph_checks(passing, failing, message):
    figures = replace(QUIET, **passing)
    assert judge(GateReport(graph=figures), Settings()).failures == []
    report = GateReport(graph=replace(figures, **failing))
    assert message in judge(report, Settings()).failures[0]
    assert judge(report, Settings(gate="off")).failures == []


@pytest.mark.parametrize(
    ("passing", "failing", "message"),
    [
        ({"moved": 0.6}, {"moved": 0.4}, "untrained"),
        ({"trained_auc": None, "spread": 0}, {"trained_auc": GOOD}, "collapsed"),
        ({"held_out_auc": Auc(0.7, 0.01, 2000)}, {"held_out_auc": CHANCE}, "the parent had"),
        ({"held_out_auc": CHANCE, "parent_held_out_auc": CHANCE}, {"trained_auc": CHANCE}, "tell"),
        ({"drift": 0.2}, {"drift": 0.3}, "left the parent's space"),
    ],
)
def test_each_side_of_the_model_checks(passing, failing, message):
    figures = replace(TRAINED, **passing)
    assert judge(GateReport(orders={2: figures}), Settings()).failures == []
    report = judge(GateReport(orders={2: replace(figures, **failing)}), Settings())
    assert message in report.failures[0]
    assert report.breaks_space == ("drift" in failing)


def test_a_tiny_parent_has_no_space_to_keep():
    tiny = replace(QUIET, before=Totals(4, 2, 2))
    report = GateReport(graph=tiny, orders={2: replace(TRAINED, drift=0.6)})
    assert judge(report, Settings()).failures == []


def test_a_floor_for_held_out_edges():
    report = GateReport(orders={2: TRAINED})
    assert "--min-held-out-auc" in judge(report, Settings(min_held_out_auc=0.95)).failures[0]
