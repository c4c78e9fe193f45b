import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from line_spark import Embeddings, thresholds
from line_spark.demo import planted
from line_spark.errors import LineError
from line_spark.preprocess import aggregate
from line_spark.train import average
from tests.helpers import JOB, files_in, fit, purity, run


@pytest.mark.parametrize("shards", [1, 4])
def test_the_job_finds_planted_communities(cli, tmp_path, shards):
    planted(600, 4000, 6).astype("int32").to_parquet(tmp_path / "edges.parquet")
    options = ["--edges", tmp_path / "edges.parquet", "--output", tmp_path / "store", "--dim", 12]
    options += ["--shards", shards, "--rounds", 6, "--samples", "1M"]
    if shards == 1:  # one start of spark-submit is enough
        log = cli("train", *options)
    else:
        log = run("spark-submit", JOB, *options)
        assert f"Submitted application: line-spark train {tmp_path}/store" in log, (
            "at Spark's own level"
        )
    assert re.search(r"^\d{4}-\d\d-\d\d [\d:]{8} INFO order 2 round 6/6", log, re.MULTILINE)
    result = Embeddings.open(tmp_path / "store")
    assert (result.ids.dtype, result.vectors.shape) == (np.int32, (600, 24))
    for half in np.hsplit(result.vectors, 2):
        np.testing.assert_allclose(np.linalg.norm(half, axis=1), 1, atol=1e-5)
        assert purity(half, result.ids % 6) > 0.97
    manifest = result.version.manifest
    assert (manifest.vertices, manifest.samples) == (600, 10**6)
    assert (manifest.shards, manifest.rounds) == (shards, 6)
    assert manifest.seconds["train"] > 0
    assert {path.name for path in (tmp_path / "store").iterdir()} == {"LATEST", result.version.name}


def test_an_unreadable_table_is_exit_2_without_a_java_stack(tmp_path):
    (tmp_path / "edges.parquet").write_bytes(b"PAR1 cut short")
    options = ["--edges", tmp_path / "edges.parquet", "--output", tmp_path / "store"]
    log = run("line-spark", "train", *options, "--status-file", tmp_path / "status.json", expect=2)
    assert "error: Cannot read" in log
    assert "\tat " not in log
    assert json.loads((tmp_path / "status.json").read_text())["outcome"] == "bad_input"
    assert not (tmp_path / "store").exists()


def test_bad_input_changes_nothing_in_the_store(cli, clubs, tmp_path):
    before = files_in(clubs / "store")
    pd.DataFrame({"src": ["a"], "dst": ["b"], "weight": [-1]}).to_parquet(tmp_path / "bad.parquet")
    for edges in (tmp_path / "bad.parquet", tmp_path / "missing"):
        cli("train", "--edges", edges, "--output", clubs / "store", expect=2)
    assert files_in(clubs / "store") == before


def test_vectors_do_not_depend_on_row_order_or_on_how_merges_run(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(thresholds, "PARTITION_VERTICES", 100)
    table = pd.concat([planted(200, 1500, 4)] * 3)
    table["weight"] = np.random.default_rng(0).lognormal(0, 1, len(table))
    options = {"shards": 2, "threads": 2, "rounds": 2, "samples": "300K", "densify": 16}
    first = fit(spark, table, tmp_path / "a", **options)
    monkeypatch.setattr(thresholds, "BLOCK_BYTES", 1)
    monkeypatch.setattr(aggregate, "_PAIRS_TO_SPLIT", 0)
    monkeypatch.setattr(average, "_DRIVER_BYTES", 0)
    monkeypatch.setattr("line_spark.train.fit.one_copy_pays", lambda *_: False)
    second = fit(
        spark,
        spark.createDataFrame(table.sample(frac=1, random_state=1)).repartition(5),
        tmp_path / "b",
        **options,
    )
    np.testing.assert_array_equal(first.ids, second.ids)
    np.testing.assert_array_equal(first.vectors, second.vectors)
    assert purity(first.vectors, first.ids % 4) > 0.9


def test_ids_keep_their_vectors_when_the_input_is_nondeterministic(spark, tmp_path):
    anyone = F.udf(lambda group: random.randrange(60) * 5 + group, "long").asNondeterministic()
    table = spark.range(3000).select(
        anyone(F.col("id") % 5).alias("src"), anyone(F.col("id") % 5).alias("dst")
    )
    result = fit(spark, table, tmp_path, samples="500K")
    assert purity(result.vectors, result.ids % 5) == 1


def test_a_sink_takes_its_neighbours_mean(spark, tmp_path):
    table = pd.concat([planted(200, 1500, 4), pd.DataFrame({"src": [0, 4], "dst": 1000})])
    result = fit(
        spark, table, tmp_path, directed=True, smooth="off", prestige="pagerank", samples="300K"
    )
    sink, *sources = result.vectors[result.rows([1000, 0, 4])]
    mean = np.mean(sources, axis=0)
    assert sink @ mean / np.linalg.norm(mean) > 0.99
    assert result.version.manifest.orders[2].untrained_vertices == 1


def test_a_diverged_run_publishes_nothing(spark, tmp_path):
    with pytest.raises(LineError, match="diverged"):
        fit(spark, planted(100, 500, 2), tmp_path / "store", learning_rate=1e4)
    assert not (tmp_path / "store").exists()


def test_users_and_items_with_clashing_ids_and_a_hub(spark, tmp_path):
    table = planted(600, 9000, 6)
    table["dst"] = np.where(table.index % 5, table.dst + 1, 0)  # item i is of the group before i's
    held, table = table[:600].query("dst > 0"), table[600:]
    result = fit(
        spark,
        table.astype({"src": str}),
        tmp_path,
        bipartite=True,
        order="both",
        samples="2M",
        dim=64,
    )
    users, items, numbers = result.sides == 0, result.sides == 1, result.ids.astype(int)
    assert (users.sum(), items.sum()) == (600, table.dst.nunique())
    assert purity(result.vectors[users], numbers[users] % 6) > 0.95
    assert purity(result.vectors[items], numbers[items] % 6) > 0.95
    scores = result.column("query")[result.rows(held.src)] @ result.column("target").T
    popularity = np.broadcast_to(result.column("degree"), scores.shape)

    def found(ranking):
        true = ranking[np.arange(len(held)), result.rows(held.dst, "dst")]
        return ((ranking[:, items] >= true[:, None]).sum(axis=1) <= 100).mean()

    assert found(scores) > 0.7 > 0.3 > found(popularity)


def test_small_accounts_get_useful_vectors(spark, tmp_path):
    table, sizes = planted(2000, 20_000, 5), np.random.default_rng(0).lognormal(0, 2.5, 2000)
    table["weight"] = sizes[table.src]
    result = fit(spark, table, tmp_path, directed=True, smooth="off", samples="3M")
    smallest = sizes[result.ids] < np.quantile(sizes, 0.1)
    assert purity(result.vectors, result.ids % 5, smallest) > 0.9


def test_plan_trains_nothing(cli, clubs, tmp_path):
    options = ["--edges", clubs / "edges.parquet", "--output", tmp_path / "store"]
    assert re.search(r"(?s)shards +3\n.*requests +[\d,]+", cli("plan", *options, "--shards", 3))
    assert "--task-memory" in cli("train", *options, "--task-memory", "50M", expect=2)
    assert not (tmp_path / "store").exists()


def test_incoming_arcs_count_in_second_order(spark, tmp_path):
    """All accounts pay the same shops. Only who pays them differs, and some pay nobody."""
    random, accounts = np.random.default_rng(0), np.repeat(np.arange(400), 8)
    payers = 1000 + accounts % 4 + 4 * random.integers(0, 20, len(accounts))
    paying = accounts[accounts < 300]
    shops = 2000 + random.integers(0, 30, len(paying))
    rows = pd.DataFrame({"src": [*payers, *paying], "dst": [*accounts, *shops]})
    model = fit(spark, rows, tmp_path, directed=True, densify="off", samples="2M", dim=32)
    vectors, groups = model.vectors[model.rows(range(400))], np.arange(400) % 4
    assert purity(vectors[:300], groups[:300]) > 0.95
    assert purity(vectors[300:], groups[300:]) > 0.95
    new = model.infer([2000, 2001, 2002], incoming=[1001, 1005, 1009, 1013])
    assert groups[np.argmax(vectors @ new)] == 1
