"""The Python model, as a notebook uses it."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from line_spark import LINE, Embeddings, LINEModel
from line_spark.demo import planted
from line_spark.errors import GateError, InputError

EDGES = planted(150, 1500, 3)
GROUPS = {vertex: vertex % 3 for vertex in range(150)}
GRAPH = nx.from_pandas_edgelist(EDGES[:1300], "src", "dst")


@pytest.fixture(scope="module")
def model(spark):
    return LINE(dim=16, order=2).fit(GRAPH)


def test_scores(model):
    on_labels = model.evaluate(GROUPS, shares=[0.5])
    assert on_labels.shares[0].scores[0].micro_f1.value > 0.95
    assert "Micro-F1" in str(on_labels)
    on_links = model.evaluate(
        test=nx.from_pandas_edgelist(EDGES[1300:], "src", "dst"), max_users=50
    )
    assert on_links.scores[0].auc.value > 0.7
    assert "(see max_users)" in str(on_links)
    assert "<iframe" in model.report(GROUPS)._repr_html_()


def test_held_out_edges_are_scored_by_default(clubs):
    model = LINEModel.open(clubs / "store")
    held_out = model.trained.manifest.gate.orders[2].held_out_auc
    assert f"order 2  {held_out.value:.4f} ({held_out.error:.4f})" in str(model.evaluate())


def test_back_to_pandas(model):
    table = model.to_pandas()
    assert (table.shape, table.index.name, table.columns[15]) == ((150, 16), "id", "vector_15")
    assert table.loc[7].tolist() == model.vectors.where("id = 7").first().vector
    assert model.to_pandas("degree").degree.to_dict() == dict(GRAPH.degree)
    assert set(model.to_pandas("made_from").made_from) == {"trained"}
    assert pickle.loads(pickle.dumps(model)).similar(7) == model.similar(7)
    with pytest.raises(InputError, match="k must be"):
        model.similar(7, -1)


def test_recommendations_leave_out_the_graphs_edges(model):
    found = model.recommend(7, 150)
    assert set(found.recommended) == set(nx.non_neighbors(GRAPH, 7))
    cosines = dict(model.similar(7, 150))
    np.testing.assert_allclose(found.score, found.recommended.map(cosines), atol=1e-5)
    assert len(model.recommend([7], 150, edges=nx.Graph([(8, 7)]))) == 148


def test_a_saved_model_is_a_store(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which Spark's JVM does not follow
    model.save(saved := "saved")
    np.testing.assert_array_equal(Embeddings.open(saved).vectors, model.embeddings.vectors)
    assert cli("similar", saved, 7, "-k", 1).startswith(f"{model.similar(7)[0].id}\t")
    assert model.trained.name in cli("versions", saved)
    with pytest.raises(InputError, match=r"trained on a DataFrame\. Give edges"):
        LINEModel.load(saved).recommend(7)


def test_a_table_in_memory_trains_as_its_file_does(spark, tmp_path, monkeypatch):
    """With the types that pandas and Polars have and Spark lacks, and rows chosen by SQL."""
    rows = EDGES.assign(at=pd.Timestamp("2026-01-01 00:00:00.000000001"), wait=pd.Timedelta(1))
    rows = rows.astype({"src": str, "dst": "uint32"}).astype({"src": "category"})
    rows[["src", "dst"]].astype({"src": str}).to_parquet(tmp_path / "edges.parquet")
    line = LINE(dim=8, order=2, bipartite=True, samples="200K", gate="off", where="dst != 9")
    monkeypatch.chdir(tmp_path)
    from_file = line.fit("edges.parquet")
    in_memory = line.setTimeCol("at").fit(pl.from_pandas(rows))
    pd.testing.assert_frame_equal(in_memory.to_pandas(), from_file.to_pandas())
    assert (in_memory.to_pandas().index.names, len(in_memory.to_pandas(side="src"))) == (
        ["side", "id"],
        150,
    )
    bought = set(EDGES.dst[EDGES.src == 3].astype(str))
    for model in (in_memory, from_file):
        recommended = {str(each) for each in model.recommend("3", 150).recommended}
        assert recommended == set(EDGES.dst.astype(str)) - bought - {"9"}
    with pytest.raises(InputError, match="Name the right one with srcCol"):
        LINE().fit(rows.rename(columns={"src": "user"}))


def test_relations_features_and_exclusions_in_memory(spark):
    buys, views = EDGES[:700], EDGES[700:]
    features = pd.DataFrame({"id": range(153), "feature": [f"f{id_ % 3}" for id_ in range(153)]})
    model = LINE(
        dim=8,
        order=2,
        relations=[{"name": "buy"}, {"name": "view", "edges": views}],
        features=spark.createDataFrame(features),
        excludeIds=pd.DataFrame({"id": [5]}),
    ).fit(spark.createDataFrame(buys))
    assert set(model.to_pandas().index) == set(range(153)) - {5}
    bought = {*buys.dst[buys.src == 3], *buys.src[buys.dst == 3]}
    found = set(model.recommend(3, 200, relation="buy").recommended)
    assert found == set(range(153)) - bought - {3, 5}
    new = model.infer(features={"id": [900], "feature": ["f1"]})
    assert [row.id for row in new.collect()] == [900]


def test_tuning_in_pythons_terms(spark):
    line = LINE(dim=1, order=2, samples="100K", excludeIds=[5])
    keep = ["order", "smooth", "densify", "samples", "weightTransform"]
    found = line.tune(GRAPH, labels=GROUPS, max_trials=2, keep=keep)
    assert found.config.keys() == {"dim", "order", "samples", "directed"}
    assert line.setParams(**found.params).getDim() > 1
    assert "dim=" in str(found) and "--" not in str(found)


def test_tuples_as_nodes_and_a_model_that_the_gate_rejects(spark):
    line, grid = LINE(dim=4, order=2, samples=10), nx.grid_2d_graph(9, 9)
    with pytest.raises(GateError, match=r"\(raise samples\).*\n.* set gate='off'\.$"):
        line.fit(grid)
    assert line.setGate("off").fit(grid).recommend((1, 1), 2).id.tolist() == ["(1, 1)"] * 2
