import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

from line_spark import Embeddings, LINEModel
from line_spark.analysis.labels import read_labels
from line_spark.demo import planted
from line_spark.store.catalog import Store
from tests.helpers import fit, run

AWKWARD = "</script><img src=x onerror=alert(1)> & co"


@pytest.fixture(scope="module")
def awkward(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    fit(spark, planted(60, 400, 2).astype(str).replace({"0": AWKWARD}), folder)
    return folder


def test_similar_is_the_true_top_k_and_needs_no_spark(cli, clubs):
    model = Embeddings.open(clubs / "store")
    cosines = model.vectors @ model.vectors[model.rows(["jazz-3"])[0]] / 2
    best = np.argsort(-cosines)[1:6]
    assert cli("similar", clubs / "store", "jazz-3", "-k", 5) == "".join(
        f"{model.ids[r]}\t{cosines[r]:.4f}\n" for r in best
    )
    assert "no vertex 'jazz'" in cli("similar", clubs / "store", "jazz", expect=2)
    script = "import sys, line_spark.cli as c; assert not c.main(sys.argv[1:]); print(*sys.modules)"
    assert not {"pyspark", "numba"} & set(
        run(sys.executable, "-c", script, "similar", clubs / "store", "jazz-3").split()
    )


def test_recommend_matches_brute_force(cli, clubs, tmp_path):
    cli("recommend", clubs / "store", "-k", 3, "--output", tmp_path / "out")
    model, edges = Embeddings.open(clubs / "store"), pd.read_parquet(clubs / "edges.parquet")
    scores = model.column("query") @ model.column("target").T
    sources, targets = model.rows(edges.src), model.rows(edges.dst)
    scores[sources, targets] = scores[targets, sources] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    found = pd.read_parquet(tmp_path / "out")
    assert len(found) == 3 * len(model.ids)
    rows = model.rows(found.id)
    np.testing.assert_allclose(found.score, -np.sort(-scores)[rows, found["rank"] - 1], atol=1e-4)
    np.testing.assert_allclose(found.score, scores[rows, model.rows(found.recommended)], atol=1e-4)
    assert cli("recommend", clubs / "store", "--id", "jazz-3", "-k", 2).count("jazz-3\t") == 2


@pytest.mark.parametrize(("name", "binary"), [("v", False), ("v", True), ("v.txt.gz", False)])
def test_gensim_loads_exports(cli, clubs, tmp_path, name, binary):
    for _ in range(2):  # the second replaces the first
        cli("export", clubs / "store", "--output", tmp_path / name, *["--binary"] * binary)
    loaded, model = (
        KeyedVectors.load_word2vec_format(tmp_path / name, binary=binary),
        Embeddings.open(clubs / "store"),
    )
    assert loaded.index_to_key == model.ids.tolist()
    np.testing.assert_allclose(loaded.vectors, model.vectors, atol=0 if binary else 6e-7, rtol=0)


def test_an_id_that_word2vec_cannot_hold(cli, awkward, tmp_path):
    assert "onerror" in cli("export", awkward, "--output", tmp_path / "vectors", expect=2)
    assert not list(tmp_path.iterdir())


def test_a_stores_path_is_not_a_glob(spark, clubs, awkward, tmp_path):
    shutil.copytree(awkward, tmp_path / "run1 %41")
    store = shutil.copytree(clubs / "store", tmp_path / "run[1] %41")
    assert LINEModel.open(store).vectors.count() == 480


def test_an_unknown_id_has_no_row(clubs):
    model = Embeddings.open(clubs / "store")
    assert model.has(["jazz-3", "nobody", None]).tolist() == [True, False, False]
    with pytest.raises(LookupError, match="no vertex 'nobody'"):
        model.rows(["jazz-3", "nobody"])
    with pytest.raises(IndexError):
        model.column("vector", rows=np.array([-1]))


def test_recommend_leaves_out_just_the_rows_that_were_trained_on(cli, tmp_path):
    graph = planted(40, 300, 2)
    graph.assign(day=graph.index % 2).to_parquet(tmp_path / "edges.parquet")
    past = graph[graph.index % 2 == 0]
    linked = {*past.dst[past.src == 4], *past.src[past.dst == 4], 4}
    for store, where in [("plain", "day = 0"), ("private", "day = 0 and src != 77")]:
        options = ["--where", where, "--dim=8", "--link-vectors", "--output", tmp_path / store]
        if store == "plain":
            run("line-spark", "train", "--edges=edges.parquet", *options, cwd=tmp_path)
        else:
            cli("train", "--edges", tmp_path / "edges.parquet", *options)
        command = ["recommend", tmp_path / store, "--id", 4, "-k", 40]
        if store == "private":
            assert where not in Store.at(tmp_path / store).open().manifest_file.read_text()
            assert "--where" in cli(*command, expect=2)
            command += ["--where", where]
        found = {int(line.split()[2]) for line in cli(*command).splitlines()}
        assert found == set(Embeddings.open(tmp_path / store).ids) - linked


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_labels_as_spreadsheets_save_them(clubs, tmp_path, delimiter):
    table = pd.DataFrame({"ID": ["jazz-1", "chess-2"], "Label": ["a, b; c", "007"]})
    table.to_csv(tmp_path / "labels.csv", sep=delimiter, index=False, encoding="utf-8-sig")
    with open(tmp_path / "labels.csv", "a") as file:
        file.write("   \n")
    embeddings = Embeddings.open(clubs / "store")
    first, second = embeddings.rows(table.ID)
    labels = read_labels(embeddings, str(tmp_path / "labels.csv"))
    assert labels == {first: ["a, b; c"], second: ["007"]}
