import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings, LINEModel
from line_spark.demo import planted
from line_spark.errors import InputError, LineError
from line_spark.store import forget as forgetting
from line_spark.store.catalog import Store
from line_spark.store.forget import forget
from line_spark.store.lease import running
from line_spark.store.version import ChangedVersionError
from tests.fake_training import IDS, id_list, train, training
from tests.helpers import files_in, fit

GRAPH = planted(200, 1500, 4)


@pytest.fixture
def store(tmp_path):
    store = Store.at(tmp_path / "store")
    for name in ("v1", "v2"):
        train(store, name)
    return store


def holders(folder, id_):
    return [
        file
        for file in Path(folder).rglob("*part-*")
        if id_ in pd.read_parquet(file, columns=["id"]).id.values
    ]


def test_forget_leaves_no_trace_and_the_rest_as_it_was(cli, clubs, tmp_path):
    store = Store.at(shutil.copytree(clubs / "store", tmp_path / "store"))
    store.open().amend(settings=store.open().manifest.settings | {"where": "by != 'jazz-17'"})
    before = Embeddings(store.open())
    kept = dict(zip(before.ids, before.vectors.tolist(), strict=True))
    del kept["jazz-17"]
    (tmp_path / "ids.txt").write_text("jazz-17\nnobody\n")
    with running(store):
        assert "at work" in cli("forget", store.root, "--ids", tmp_path / "ids.txt", expect=1)
    said = cli("forget", store.root, "--ids", tmp_path / "ids.txt")
    assert "v1: removed 1\n1 of 2 ids matched" in said
    assert not any(b"jazz-17" in content for content in files_in(store.root.path).values())
    after = Embeddings(store.open())
    assert dict(zip(after.ids, after.vectors.tolist(), strict=True)) == kept


def test_ids_are_parsed_in_the_stores_type(cli, store, tmp_path):
    (tmp_path / "ids.txt").write_text("101\nuser-102\n")
    assert "'user-102'" in cli("forget", store.root, "--ids", tmp_path / "ids.txt", expect=2)
    assert len(holders(store.root.path, 101)) == 4
    (tmp_path / "ids.txt").write_text("101.0\n")
    assert "1 of 1" in cli("forget", store.root, "--ids", tmp_path / "ids.txt")
    assert not holders(store.root.path, 101)


def test_forget_reaches_what_has_no_manifest_or_record(store, tmp_path):
    root = Path(store.root.path)
    for name in ("half-pruned", "half-written"):
        shutil.copytree(root / "v1", root / name)
        (root / name / "manifest.json").unlink()
    (store.root / "_pruned/half-pruned").write_text("")
    shutil.copy(
        root / "v1/model/part-00000.parquet", root / f"v1/model/.part-00000.parquet.{'0' * 32}"
    )
    shutil.rmtree(root / "v2/model")
    work = tmp_path / "work"
    train(store, "v3", work_dir=work, from_scratch=True)
    ours = next(steps := training(store, work_dir=work))
    theirs = next(others := training(Store.at(tmp_path / "another"), work_dir=work))
    ours.delete_record()
    assert forget(store, id_list(101)).removed == {"v1": 1, "v2": 1, "v3": 1}
    assert not holders(root, 101)
    assert (ours.folder.exists(), theirs.folder.exists()) == (False, True)
    assert not (root / "half-pruned").exists()
    steps.close(), others.close()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("backup/old.parquet", lambda path: pd.DataFrame({"user": IDS}).to_parquet(path)),
        ("v1/vectors.txt", lambda path: path.write_text("1 2\n101 0.5 0.5\n")),
        ("v1/vectors.npy", lambda path: np.save(path, IDS)),
    ],
)
def test_files_that_are_not_ours_are_named_and_kept(store, name, write):
    file = Path(store.root.path) / name
    file.parent.mkdir(exist_ok=True)
    write(file)
    (store.root / "README.txt").write_text("Ask room 1011 about 101.5 things.")
    with pytest.raises(InputError, match=f"verified:\n  {file} [^\n]*\nMove"):
        forget(store, id_list(101))
    file.unlink()
    assert forget(store, id_list(101)).matched == 0


def test_the_check_does_not_trust_the_deletion(store, monkeypatch):
    def blind(rows, ids):
        return np.zeros(len(rows), bool), np.zeros(len(ids), bool)

    monkeypatch.setattr(forgetting, "_match", blind)
    with pytest.raises(InputError, match=r"v1/embeddings/part-00000\.parquet holds"):
        forget(store, id_list(101))


def test_an_open_reader_gets_the_right_vector_or_an_error(store):
    unread, looked_up = Embeddings(store.open()), Embeddings(store.open())
    rows = looked_up.rows([105])
    forget(store, id_list(100))
    assert unread.column("vector", rows=unread.rows([105])).tolist() == [[105, 105]]
    with pytest.raises(ChangedVersionError):
        looked_up.column("vector", rows=rows)
    store.open("v2").delete_files()
    train(store, "v2", from_scratch=True)
    with pytest.raises(LineError, match="Open it again"):
        unread.similar(105)


def test_a_forgotten_id_stays_out_until_it_is_readmitted(spark, cli, tmp_path):
    store, edges, ids = tmp_path / "store", tmp_path / "edges.parquet", tmp_path / "ids.txt"
    GRAPH.to_parquet(edges)
    ids.write_text("7\n")
    fit(spark, GRAPH, store)
    cli("forget", store, "--ids", ids)
    assert "1 ids that the store has forgotten" in cli(
        "train", "--edges", edges, "--output", store, "--dim=16", "--order=2"
    )
    assert not holders(store, 7)
    LINEModel.open(store).save(str(tmp_path / "saved"))
    new = spark.createDataFrame([(7, 3), (900, 3)], "src long, dst long")
    assert [row.id for row in LINEModel.load(str(tmp_path / "saved")).infer(new).collect()] == [900]
    assert "1 of 1" in cli("readmit", store, "--ids", ids)
    assert fit(spark, GRAPH, store).has([7]).all()


def test_an_excluded_id_stays_out_until_the_list_says_otherwise(spark, cli, tmp_path):
    store, edges, ids = tmp_path / "store", tmp_path / "edges.parquet", tmp_path / "ids.csv"
    GRAPH.to_parquet(edges)
    ids.write_text("id,side\n7,dst\n")
    options = ["--edges", edges, "--output", store, "--dim=16", "--order=2", "--bipartite"]
    cli("train", *options, "--exclude-ids", ids, "--samples=1M")
    ids.write_text("")
    assert "the parent excluded" in cli("train", *options, "--samples=200K")
    model = Embeddings.open(store)
    assert (model.has([7], "src")[0], model.has([7], "dst")[0]) == (True, False)
    assert "Inferred 0" in cli(
        "infer", "--model", store, "--edges", edges, "--output", tmp_path / "new"
    )
    assert "1 ids that the parent excluded are no longer" in cli(
        "train", *options, "--exclude-ids", ids, "--samples=200K"
    )
    assert Embeddings.open(store).has([7], "dst")[0]
