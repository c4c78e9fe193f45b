"""`recommend`, `neighbours` and the exported index, against brute force."""

import json
import os
import re
import sys

import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from line_spark import Embeddings, LINEModel, thresholds
from line_spark.analysis import recommend
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.inputs.plain import PlainEdges
from line_spark.inputs.sources import read_edges
from line_spark.preprocess.validate import clean_arcs
from line_spark.store import output_folder
from tests.helpers import ROOT, files_in, fit, run, write_files

USERS, GROUPS = 1200, 20


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """Users and items with the same ids, in several files. User 0 has bought most items."""
    folder = tmp_path_factory.mktemp("shop")
    rows = pd.concat([planted(USERS, 12_000, GROUPS), pd.DataFrame({"src": 0, "dst": range(1100)})])
    rows = rows.astype("int32").drop_duplicates()
    rows["type"] = np.where((rows.dst % 3 == 0) | (rows.src == 0), "buy", "view")
    rows.to_parquet(folder / "edges.parquet", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thresholds, "PARTITION_VERTICES", 1300)
        model = fit(
            spark,
            None,
            folder / "store",
            edges=folder / "edges.parquet",
            bipartite=True,
            samples="2M",
        )
    assert model.version.parts > 1
    return folder


@pytest.fixture
def indexed(monkeypatch):
    monkeypatch.setattr(thresholds, "EXACT_PAIRS", 0)
    monkeypatch.setattr(thresholds, "INDEXED_VERTICES", 100)
    monkeypatch.setattr(thresholds, "INDEX_SHARD_BYTES", 30_000)


def vectors_of(model, column, side):
    rows = np.flatnonzero(model.sides == side)
    return pd.DataFrame(model.column(column, rows=rows), model.ids[rows])


def link_scores(shop, condition="src >= 0"):
    """Users by items, with -inf for the links that meet the condition."""
    model, rows = Embeddings.open(shop / "store"), pd.read_parquet(shop / "edges.parquet")
    scores, rows = (
        vectors_of(model, "query", 0) @ vectors_of(model, "target", 1).T,
        rows.query(condition),
    )
    return scores.mask(pd.crosstab(rows.src, rows.dst).reindex_like(scores) > 0, -np.inf)


def recall(found, scores, k):
    """Each asker has k distinct results, in order and with their true scores."""
    other, score = found.columns[2:4]
    found = found.sort_values(["id", "rank"])
    assert found["rank"].tolist() == [*range(1, k + 1)] * len(scores)
    assert not found.duplicated(["id", other]).any()
    rows = scores.index.get_indexer(found.id)
    true = scores.to_numpy()[rows, scores.columns.get_indexer(found[other])]
    np.testing.assert_allclose(found[score], true, atol=1e-4)
    assert (np.diff(found[score].to_numpy().reshape(-1, k)) <= 0).all()
    return np.mean(true >= np.sort(scores.to_numpy())[rows, -k] - 1e-5)


def summary_of(folder):
    return json.loads((folder / "_summary.json").read_text())


def test_a_batch_with_candidates_a_condition_and_strangers(cli, spark, shop, tmp_path):
    stock, users, out = np.arange(0, USERS, 2), [*range(1, 50), 2**40, 5000], tmp_path / "out"
    pd.DataFrame({"id": [*stock, 7777]}).to_parquet(tmp_path / "stock.parquet")
    write_files(tmp_path, {"users.txt": "\n".join(map(str, users))})
    model = Embeddings.open(shop / "store")
    degrees = vectors_of(model, "degree", 1)[0][stock].sort_values(ascending=False)
    bought = pd.DataFrame({"src": [5000], "dst": degrees.index[:1], "type": "buy"})
    pd.concat([pd.read_parquet(shop / "edges.parquet"), bought]).to_parquet(
        tmp_path / "all.parquet"
    )
    cli(
        *("recommend", shop / "store", "-k=5", "--output", out, "--ids", tmp_path / "users.txt"),
        *("--candidates", tmp_path / "stock.parquet", "--edges", tmp_path / "all.parquet"),
        *("--leave-out", "type = 'buy'", "--status-file", tmp_path / "status.json"),
    )
    found = pd.read_parquet(out)
    assert spark.read.parquet(str(out)).count() == len(found) == 5 * len(users)
    scores = link_scores(shop, "type == 'buy'").loc[users[:-2], stock]
    assert recall(found[~found.popular], scores, 5) == 1
    popular = found[found.popular].groupby("id").recommended.agg(list)
    assert degrees[popular[2**40]].tolist() == degrees.iloc[:5].tolist()
    assert degrees[popular[5000]].tolist() == degrees.iloc[1:6].tolist()
    assert degrees.index[0] not in popular[5000] and found.score[found.popular].isna().all()
    expected = {"version": model.version.name, "users": 51, "unknown_users": 2, "exact": True}
    for said in (summary_of(out), json.loads((tmp_path / "status.json").read_text())):
        assert expected.items() <= said.items()


def test_an_index_reaches_its_recall_and_reports_it(cli, shop, tmp_path, indexed):
    cli("recommend", shop / "store", "--output", tmp_path / "out")
    measured = recall(pd.read_parquet(tmp_path / "out"), link_scores(shop), 10)
    said = summary_of(tmp_path / "out")
    assert not said["exact"] and 0.95 <= measured < 1
    assert said["recall"] == pytest.approx(measured, abs=0.015)


@pytest.mark.parametrize(
    ("target", "least", "most"), [(0.5, 0.5, 0.93), (0.95, 0.95, 0.999), (1, 1, 1)]
)
def test_neighbours_stay_on_their_side(shop, indexed, target, least, most):
    model = Embeddings.open(shop / "store")
    found = model.neighbours(k=8, recall=target).to_pandas()
    assert found.columns.tolist() == ["id", "rank", "neighbour", "cosine", "side"]
    for side, name in enumerate(["src", "dst"]):
        vectors = vectors_of(model, "vector", side)
        cosines = (vectors @ vectors.T).mask(np.eye(len(vectors), dtype=bool), -np.inf)
        assert least <= recall(found[found.side == name], cosines, 8) <= most


def test_neighbours_of_a_list(cli, clubs):
    model = Embeddings.open(clubs / "store")
    printed = cli("neighbours", clubs / "store", "--id", "jazz-3", "nobody", "-k=3")
    for rank, (id_, cosine) in enumerate(model.similar("jazz-3", 3), 1):
        assert f"jazz-3\t{rank}\t{id_}\t{cosine:.4f}\n" in printed
    assert "1 of the ids, such as 'nobody'" in printed
    assert len(model.neighbours("jazz-3", 10**9)) == len(model.ids) - 1
    assert model.neighbours([]).column_names == ["id", "rank", "neighbour", "cosine"]


def test_the_python_calls_agree(spark, shop):
    model, rows = LINEModel.open(str(shop / "store")), pd.read_parquet(shop / "edges.parquet")
    scores, bought = link_scores(shop, "type == 'buy'").loc[[0, 3]], rows.query("type == 'buy'")
    on_spark = model.recommend_all(4, ids=[3, 0], edges=spark.createDataFrame(bought)).toPandas()
    assert recall(on_spark, scores, 4) == 1
    assert recall(model.embeddings.recommend([3, 0], 4, edges=bought).to_pandas(), scores, 4) == 1
    nearest = model.neighbours(2, ids=[3], side="dst").toPandas().neighbour.tolist()
    assert nearest == [each.id for each in model.similar(3, 2, "dst")]
    with pytest.raises(InputError, match="k must be"):
        model.embeddings.recommend([3], 0)


def test_a_condition_for_printed_rows(cli, shop):
    printed = cli("recommend", shop / "store", "--id=3", "-k=9999", "--leave-out=type = 'buy'")
    scores = link_scores(shop, "type == 'buy'").loc[3]
    found = {int(line.split()[2]) for line in printed.splitlines()}
    assert found == set(scores.index[scores > -np.inf])


def test_one_user_needs_no_spark(shop):
    script = "import sys, line_spark.cli as c; assert not c.main(sys.argv[1:]); print(*sys.modules)"
    printed = run(
        sys.executable, "-c", script, "recommend", shop / "store", "--id", 3, 9999, "-k=1"
    )
    assert not {"pyspark", "numba"} & set(printed.split())
    assert f"3\t1\t{link_scores(shop).loc[3].idxmax()}\t" in printed
    assert re.search(r"^9999\t1\t\d+\tpopular$", printed, re.MULTILINE)


@pytest.mark.parametrize(
    "options", [{}, {"bipartite": True}, {"directed": True, "weight_expr": "1"}]
)
def test_arrow_keeps_the_rows_that_spark_keeps(spark, tmp_path, options):
    rows = {
        "src": ["a", "a", "a", "a", "a", "a", "", None, "b", "a", "z", "a"],
        "dst": ["b", "c", "d", "e", "f", "a", "a", "a", "g", None, "a", "h"],
        "weight": [1, 0, None, np.nan, -1, 1, 1, 1, 2, 1, 1e-35, np.inf],
    }
    write_files(tmp_path, {"day=1/a.parquet": rows, "_SUCCESS": "", "_old/b.parquet": {"x": [1]}})
    settings = Settings.parse({"edges": tmp_path, **options})
    expected = sorted(map(tuple, clean_arcs(read_edges(spark, settings), settings).collect()))
    for sources in (None, pa.array(["a"], pa.large_string())):
        arcs = PlainEdges.of(settings, "string").arcs(sources).to_pydict()
        wanted = [arc for arc in expected if sources is None or arc[0] == "a"]
        assert sorted(zip(*arcs.values(), strict=True)) == wanted


@pytest.mark.parametrize(
    "files",
    [
        {"_delta_log/0.json": "{}"},
        {"b.csv": "1,2"},
        {"b.parquet": "damaged"},
        {"b.parquet": {"src": [1], "dst": [2], "Weight": [0]}},
        {"a.parquet": {"src": [1], "dst": [2], "Weight": [0]}},
        {"a.parquet": {"src": ["1"], "dst": ["2"]}},
        {"weight=0/b.parquet": {"src": [1], "dst": [2]}},
    ],
)
def test_other_tables_are_left_to_spark(tmp_path, files):
    settings = Settings(edges=str(write_files(tmp_path, {"a.parquet": {"src": [1], "dst": [2]}})))
    assert PlainEdges.of(settings, "bigint")
    write_files(tmp_path, files)
    assert not PlainEdges.of(settings, "bigint")


def test_output_is_whole_and_safe_to_retry(cli, shop, tmp_path, monkeypatch):
    out = tmp_path / "out"
    command = ["recommend", shop / "store", "--output", out, "--id", 1, 9999]
    cli(*command)
    before = files_in(out)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recommend, "_most_popular", killed)  # the known user's file is written
        cli(*command, "-k=3")
    assert files_in(out) == before
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(output_folder, "map_files", killed)  # while files are being replaced
        cli(*command, "-k=3")
    assert not (out / "_SUCCESS").exists() and not summary_of(out)["complete"]
    cli(*command[:-1], "-k=2")
    assert pd.read_parquet(out).id.tolist() == [1, 1] and pd.read_parquet(out).id.dtype == "int32"
    assert sorted(os.listdir(out)) == ["_SUCCESS", "_summary.json", "part-00000.parquet"]
    other = ["neighbours", shop / "store", "--id=1", "--output", out]
    assert "did not write it" in cli(*other, expect=2)
    cli(*other, "--overwrite")
    write_files(out, {"notes.txt": "mine"})
    assert "did not write it" in cli(*other, expect=2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend --id=x", "cannot be an id"),
        ("recommend --id=1 --recall=1.5", "at most 1"),
        ("recommend --id=1 --leave-out=kind=1", "kind"),
        ("recommend --id=1 --candidates=none.txt", "None of the candidates"),
        ("recommend --id=1 --inferred=elsewhere", "not a finished output"),
        ("neighbours --id=9999", "no vertex 9999"),
        ("export --faiss", "Choose --side"),
        ("export --quantize --side=src", "need --faiss"),
    ],
)
def test_bad_input_writes_nothing(cli, shop, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(write_files(tmp_path, {"none.txt": "9999\n"}))
    name, *options = command.replace("none.txt", str(tmp_path / "none.txt")).split()
    assert message in cli(name, shop / "store", *options, "--output=out", expect=2)
    assert os.listdir() == ["none.txt"]


@pytest.mark.parametrize("quantize", [False, True])
@pytest.mark.parametrize("is_large", [False, True])
def test_an_exported_index_finds_what_it_says(cli, shop, tmp_path, request, quantize, is_large):
    if is_large:
        request.getfixturevalue("indexed")
    for _ in range(2):
        options = ["--faiss", "target", "--output", tmp_path, *["--quantize"] * quantize]
        cli("export", shop / "store", *options)
    index, said = faiss.read_index(str(tmp_path / "index.faiss")), summary_of(tmp_path)
    ids = pd.read_parquet(tmp_path / "ids.parquet").id.to_numpy()
    scores = link_scores(shop, "src < 0")
    found = ids[index.search(vectors_of(Embeddings.open(shop / "store"), "query", 0), 10)[1]]
    true = scores.columns.to_numpy()[np.argsort(-scores.to_numpy())[:, :10]]
    measured = (found[:, :, None] == true[:, None]).any(axis=2).mean()
    assert measured >= 0.945 and said["recall"] == pytest.approx(measured, abs=0.015)
    assert bool(said["lists"]) == is_large
    assert index.code_size == index.d * (1 if quantize else 4)


def test_the_serving_example_in_the_docs(cli, shop, tmp_path, monkeypatch, indexed):
    page = (ROOT / "docs/serving.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").symlink_to(shop / "store")
    cli(*re.findall(r"^line-spark (export .*)$", page, re.MULTILINE)[0].split())
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    scores, hits = link_scores(shop), []
    for user in range(1, 40):
        row = scores.loc[user]
        found = names["recommend"](user, set(row.index[row == -np.inf]), 5)
        hits += [item in row.nlargest(5).index for item in found]
    assert len(hits) == 5 * 39 and np.mean(hits) > 0.85


def test_inferred_vertices_ask_and_are_candidates(cli, shop, tmp_path):
    store, new, group = shop / "store", tmp_path / "new", np.arange(7, 400, GROUPS)
    user, item = {"src": 2**33, "dst": group}, {"src": group, "dst": 6000}
    pd.concat(map(pd.DataFrame, [user, item])).to_parquet(tmp_path / "today.parquet")
    cli("infer", "--model", store, "--edges", tmp_path / "today.parquet", "--output", new)
    model, inferred = Embeddings.open(store), pd.read_parquet(new).set_index("id")
    queries, targets = vectors_of(model, "query", 0), vectors_of(model, "target", 1)
    queries.loc[2**33], targets.loc[6000] = inferred["query"][2**33], inferred["target"][6000]
    scores = queries @ targets.T
    scores = scores.mask(link_scores(shop).reindex_like(scores) == -np.inf, -np.inf)
    cli("recommend", store, "--inferred", new, "--id", 2**33, "--output", tmp_path / "out")
    scores.loc[2**33, group] = scores.loc[group, 6000] = -np.inf
    assert recall(pd.read_parquet(tmp_path / "out"), scores.loc[[2**33]], 10) == 1
    offered = model.recommend([7, 8], candidates=[6000], inferred=new).to_pandas()
    assert recall(offered, scores.loc[[8], [6000]], 1) == 1
    printed = cli("similar", store, 6000, "--inferred", new, "-k=3").splitlines()
    assert [int(line.split()[0]) % GROUPS for line in printed] == [7] * 3
    assert 6000 in model.neighbours([7], 200, side="dst", inferred=new)["neighbour"].to_pylist()
    said = summary_of(new)
    for key, message in [("version", "from the version 'other'"), ("space_id", "another space")]:
        (new / "_summary.json").write_text(json.dumps(said | {key: "other"}))
        assert message in cli("neighbours", store, "--id=7", "--inferred", new, expect=2)
