"""The paths that a large graph takes, with the thresholds lowered so that a small one takes them."""

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings
from line_spark.demo import planted
from line_spark.kernels.sparse import unit
from line_spark.train import average
from tests.helpers import fit, lower_thresholds, purity

GROUPS = 4
GRAPH = planted(600, 7000, GROUPS)
GRAPH.loc[::12, "dst"] = 0  # a hub
SHARDED = {"shards": 3, "rounds": 4, "threads": 1, "order": "both"}


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
def test_train_refresh_infer_and_recommend(spark, cli, tmp_path, monkeypatch, kind):
    """With three partitions and blocks, a hub in segments, shard-local negatives and reused rows."""
    lower_thresholds(monkeypatch, partition_vertices=400 if kind == "bipartite" else 200)
    monkeypatch.setattr(average, "_DRIVER_BYTES", 0)
    store, edges, options = tmp_path / "store", tmp_path / "edges.parquet", SHARDED | {kind: True}
    cold = fit(spark, GRAPH[GRAPH.src < 580], store, samples="1500K", **options)
    GRAPH.to_parquet(edges)
    warm = fit(spark, None, store, edges=edges, samples="400K", **options)
    assert (cold.version.parts, warm.version.manifest.parent) == (3, cold.version.name)
    assert warm.version.manifest.gate.drift < 0.05
    if kind == "directed":
        clusters = warm.column("cluster", "model")[warm.rows(cold.ids)]
        assert (clusters == cold.column("cluster", "model")).mean() > 0.95
        assert len(np.unique(clusters)) > 48
    sources = warm.sides == 0
    groups, vectors = warm.ids[sources] % GROUPS, warm.vectors[sources]
    for half in np.hsplit(vectors, 2):
        assert purity(half, groups) > 0.95
        assert purity(half, groups, among=warm.ids[sources] >= 580) > 0.9

    new = [(1000 + group, group + GROUPS * n) for group in range(GROUPS) for n in range(1, 9)]
    pd.DataFrame([*new, (5000, 5001)], columns=["src", "dst"]).to_parquet(tmp_path / "new.parquet")
    cli(
        "infer", "--model", store, "--edges", tmp_path / "new.parquet", "--output", tmp_path / "new"
    )
    inferred = np.stack(pd.read_parquet(tmp_path / "new").sort_values("id").vector)
    centres = unit(np.array([vectors[groups == group].mean(axis=0) for group in range(GROUPS)]))
    assert (inferred @ centres.T).argmax(axis=1).tolist() == [*range(GROUPS)]

    if kind == "directed":  # link vectors rule out the locality that was tested above
        fit(spark, None, store, edges=edges, link_vectors=True, samples="2M", **options)
    cli("recommend", store, "-k", 5, "--output", tmp_path / "links")
    links = pd.read_parquet(tmp_path / "links").query("recommended != 0")
    assert (links.id % GROUPS == links.recommended % GROUPS).mean() > 0.9
    assert links.merge(GRAPH, left_on=["id", "recommended"], right_on=["src", "dst"]).empty


def test_cutting_hubs_into_segments_changes_no_signature(spark, tmp_path, monkeypatch):
    options = {"order": 1, "shards": 2, "rounds": 1, "threads": 1, "samples": "300K", "gate": "off"}
    lower_thresholds(monkeypatch, partition_vertices=300, hub_pairs=10**6)
    whole = fit(spark, GRAPH, tmp_path / "whole", **options)
    lower_thresholds(monkeypatch, partition_vertices=300)
    cut = fit(spark, GRAPH, tmp_path / "cut", **options)
    for name in ("degree", "count", "neighbours", "sketch"):
        assert whole.column(name, "model").tobytes() == cut.column(name, "model").tobytes()
    assert purity(cut.vectors, cut.ids % GROUPS) > 0.95
    assert Embeddings.open(tmp_path / "cut").version.manifest.orders[1].smoothing_steps > 2
