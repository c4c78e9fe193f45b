import shutil

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings, thresholds
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.kernels.sparse import unit
from line_spark.pipeline import train
from line_spark.spark.tasks import TaskRunner
from line_spark.store.catalog import Store
from line_spark.store.forget import forget
from line_spark.store.transform import transforms_of
from tests.fake_training import id_list
from tests.helpers import ROOT, files_in, fit, frame, purity, run

GRAPH = planted(600, 5000, 6)


@pytest.fixture(scope="module")
def original(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thresholds, "PARTITION_VERTICES", 300)
        fit(spark, GRAPH, folder, version="first", as_of="2020-01-10")
    return folder


@pytest.fixture
def store(original, tmp_path):
    return Store.at(shutil.copytree(original, tmp_path / "store"))


def test_a_refresh_is_stable_and_learns(spark, store):
    swapped = {
        **{i: i + 1 for i in range(0, 36, 6)},
        **{i + 1: i for i in range(0, 36, 6)},
        599: 605,
    }
    before = Embeddings(store.open())
    after = fit(spark, GRAPH.replace(swapped), store.root, shards=2, rounds=4)
    old, new = before.version.manifest, after.version.manifest
    assert (new.parent, new.space_id) == ("first", old.space_id)
    assert (new.vertices_added, new.vertices_removed) == (1, 1)
    assert new.samples <= old.samples / 5
    groups = np.array([swapped.get(id_, id_) % 6 for id_ in after.ids])
    moved, known = np.isin(after.ids, list(swapped)), after.ids != 605
    assert purity(after.vectors, groups, moved) == 1
    cosines = (after.vectors[known] * before.vectors[before.rows(after.ids[known])]).sum(axis=1)
    assert np.median(cosines) > 0.98
    drift = after.column("drift")
    np.testing.assert_allclose(drift[known], 1 - cosines, atol=1e-5)
    assert drift[moved].min() > 0.5
    assert drift[~known] == 2


def test_backfills_tuning_runs_and_fresh_starts(spark, store):
    backfill = fit(
        spark, GRAPH, store.root, as_of="2020-01-05", from_scratch=True, samples="1M"
    ).version
    assert (backfill.manifest.parent, store.latest()) == (None, "first")
    fit(spark, GRAPH, store.root, no_publish=True, from_scratch=True, dim=8, samples="1M")
    assert store.latest() == store.accepted()[-1].name == "first"
    fresh = fit(spark, GRAPH, store.root, from_scratch=True, samples="1M").version
    assert store.latest() == fresh.name
    assert fresh.manifest.space_id != store.open("first").manifest.space_id


def test_a_refresh_centres_only_what_its_parent_did(spark, store):
    saved = store.open().space_file.read_json()
    saved["2"]["centre"] = [[0] * 16]
    store.open().space_file.write_json(saved)
    child = fit(spark, GRAPH, store.root, gate="off").version
    assert child.space_file.read_json()["2"]["centre"] == [[0] * 16]


def test_settings_that_cannot_continue(spark, store):
    with pytest.raises(
        InputError, match=r"(?s)--dim was 16 and is now 8; the id type.*--from-scratch"
    ):
        fit(spark, GRAPH.astype(str), store.root, dim=8)
    with pytest.raises(InputError, match="--smooth was auto and is now off"):
        fit(spark, GRAPH, store.root, smooth="off")


def test_a_complete_version_is_not_trained_again(spark, store):
    before = files_in(store.root.path)
    fit(spark, GRAPH[::-1], store.root, version="first")
    with pytest.raises(InputError, match="other input or settings"):
        fit(spark, GRAPH[1:], store.root, version="first")
    assert files_in(store.root.path) == before


def test_the_gate_keeps_a_bad_version_and_can_be_overruled(cli, store, tmp_path):
    GRAPH.to_parquet(tmp_path / "edges.parquet")
    options = ["--edges", tmp_path / "edges.parquet", "--output", store.root, "--version", "bad"]
    log = cli(
        "train",
        *options,
        "--from-scratch",
        "--order",
        2,
        "--dim",
        16,
        "--min-auc",
        1,
        expect=3,
    )
    assert "--min-auc" in log
    assert (store.latest(), store.open("bad").manifest.status) == ("first", "rejected")
    cli("publish", store.root, "bad")
    assert "* bad" in cli("versions", store.root)
    cli("publish", store.root, "first")
    assert (store.latest(), store.accepted()[-1].name) == ("first", "first")


def test_the_view_follows_latest(spark, cli, store):
    fit(
        spark,
        GRAPH,
        store.root,
        output_table="default.people",
        version="scheduled__2027-01-02T02:00:00+00:00",
    )
    assert spark.table("default.people").where("drift < 1").count() == 600
    spark.sql("ALTER VIEW default.people SET TBLPROPERTIES (team = 'growth')")
    cli("publish", store.root, "first")
    assert spark.table("default.people").where("drift = 2").count() == 600
    kept = spark.sql("SHOW TBLPROPERTIES default.people (team)").first().value
    assert kept == "growth", "the view was never dropped"


def test_a_view_that_cannot_be_made_is_found_before_training(spark, store, tmp_path):
    spark.range(1).write.option("path", str(tmp_path / "table")).saveAsTable("default.taken")
    before = files_in(store.root.path)
    for name, message in [("nodb.view", "nodb"), ("default.taken", "is a table in the format")]:
        with pytest.raises(InputError, match=message):
            fit(spark, GRAPH, store.root, output_table=name)
    assert files_in(store.root.path) == before


def test_a_backfill_reads_no_row_from_its_future(spark, store):
    future = planted(600, 5000, 5, seed=1).assign(day="2020-01-11")
    rows = pd.concat([GRAPH.assign(day="2020-01-10 23:59:59"), future])
    manifest = fit(spark, rows, store.root, time_col="day", as_of="2020-01-11").version.manifest
    assert (manifest.rows, manifest.vertices_changed) == (len(GRAPH), 0)


def test_alignment_collects_a_few_partitions_however_many_there_are(spark, store, monkeypatch):
    monkeypatch.setattr(thresholds, "PARTITION_VERTICES", 100)
    counts, real = {}, TaskRunner.map

    def counted(tasks, description, count, *rest):
        counts[description] = count
        return real(tasks, description, count, *rest)

    monkeypatch.setattr(TaskRunner, "map", counted)
    assert np.median(fit(spark, GRAPH, store.root).column("drift")) < 0.02
    assert (counts["write the tables"], counts["align to the parent"]) == (6, 4)


def test_inference_reaches_what_it_can_and_lists_the_rest(store, tmp_path):
    rows = [(1000 + group, group + 6 * k) for group in range(6) for k in range(5)] + [
        (2000, 1002),
        (3000, 3001),
        (1, 2),
    ]
    pd.DataFrame(rows, columns=["src", "dst"]).to_parquet(tmp_path / "new.parquet")
    before = files_in(store.root.path)
    job = ROOT / "jobs/infer_line.py"
    run(
        "spark-submit",
        job,
        "--model",
        store.root,
        "--edges",
        tmp_path / "new.parquet",
        "--output",
        tmp_path / "out",
    )
    inferred = pd.read_parquet(tmp_path / "out").set_index("id").vector
    assert sorted(inferred.index) == [*range(1000, 1006), 2000]
    assert sorted(pd.read_parquet(tmp_path / "out/_unreached").id) == [3000, 3001]
    model = Embeddings(store.open())
    centres = unit(
        np.array([model.vectors[model.ids % 6 == group].mean(axis=0) for group in range(6)])
    )
    assert (np.stack(inferred.sort_index()) @ centres.T).argmax(axis=1).tolist() == [*range(6), 2]
    assert model.infer([0, 6, 12, 18, 24, 99_999]) @ inferred[1000] > 0.97
    with pytest.raises(InputError, match="nothing to infer"):
        model.infer([99_999])
    assert files_in(store.root.path) == before


def test_a_wholly_forgotten_parent_is_refused(spark, tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    forget(Store.at(store), id_list(*Embeddings.open(store).ids))
    with pytest.raises(InputError, match="all its vertices were forgotten"):
        fit(spark, planted(20, 90, 2).map("w{}".format), store, dim=4, order="both")


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_store_of_each_format_opens_and_refreshes(spark, tmp_path, number):
    store = shutil.copytree(ROOT / f"tests/stores/format-{number}", tmp_path / "store")
    old = Embeddings.open(store)
    assert (len(old.ids), old.similar("v0", 1)[0].id in {f"v{n}" for n in range(2, 20, 2)}) == (
        20,
        True,
    )
    assert old.infer(["v1", "v3"]).shape == (8,)
    edges = planted(20, 90, 2, mixing=0).map("v{}".format)
    again = train(
        spark, Settings(dim=4, version=old.version.name, output=str(store)), frame(spark, edges)
    )
    assert again.manifest == old.version.manifest, "the job that wrote it is known to be done"
    new = fit(spark, edges, store, dim=4, order="both")
    assert (new.version.manifest.parent, new.version.manifest.vertices_changed) == (
        old.version.name,
        0,
    )
    before, after = (transforms_of(each.version)[1] for each in (old, new))
    assert (after.smoothing, after.diffusion) == (before.smoothing, before.diffusion)
    assert (after.whitening is None) == (number < 3)
    assert new.version.manifest.gate.drift < 0.05
