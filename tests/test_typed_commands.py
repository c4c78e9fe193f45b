"""The commands and the Python calls, on a graph with types and relations."""

import json
import shutil

import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from line_spark import Embeddings, LINEModel, evaluate_labels, evaluate_links, thresholds
from line_spark.errors import InputError
from line_spark.schema import Relation, Schema
from line_spark.search import ivf
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.forget import readmit
from line_spark.store.manifest import is_hashed
from tests.helpers import files_in, fit
from tests.shop import GROUPS, ITEMS, USERS, relations_in, shop

CART = "it's in the cart"


def pairs_of(rows, *ends):
    return set(zip(*(rows[end] for end in ends or ("src", "dst")), strict=True))


@pytest.fixture(scope="module")
def tables():
    """Views are random. Half of the purchases were in the cart, and so were some other items."""
    tables = shop(views=2)
    others = pd.DataFrame({"src": range(USERS), "dst": (7 * np.arange(USERS) + 1) % ITEMS})
    tables[CART] = pd.concat([tables["buy"][::2], others], ignore_index=True)
    tables["in"] = tables["in"].rename(columns={"src": "sku"}).assign(by="nobody")
    return tables


@pytest.fixture(scope="module")
def store(spark, tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    relations = relations_in(folder, tables)
    relations[2] |= {"src_col": "sku", "where": "by != 'c3'"}
    fit(spark, None, folder / "store", relations=relations, samples="1M", version="v1")
    return folder / "store"


def bonuses_of(model):
    return model.version.manifest.links.score.relations["buy"].bonuses


def expected(model, tables, hidden=("buy",), history=True, k=5):
    """Each user's best scores for a purchase, by brute force."""
    queries = model.column("query", rows=model.rows(range(USERS), "user"))
    targets = model.column("target", rows=model.rows(range(ITEMS), "item"))
    scores = queries @ model.version.query_operator("buy") @ targets.T
    scores[tables[CART].src, tables[CART].dst] += history * bonuses_of(model)[CART]
    for name in hidden:
        scores[tables[name].src, tables[name].dst] = -np.inf
    return -np.sort(-scores)[:, :k]


def scores_in(rows):
    return rows.sort_values(["id", "rank"]).score.to_numpy().reshape(USERS, -1)


def test_only_what_predicts_a_purchase_has_a_bonus(store):
    [(name, bonus)] = bonuses_of(Embeddings.open(store)).items()
    assert name == CART and 2.5 < bonus < 4.5


def test_recommend(cli, store, tables, tmp_path):
    model, command = Embeddings.open(store), ["recommend", store, "-k5", "--relation=buy"]
    cli(*command, "--output", tmp_path / "a")
    rows = pd.read_parquet(tmp_path / "a")
    assert (rows.id.dtype, rows.recommended.dtype) == ("int64", "int64")
    np.testing.assert_allclose(scores_in(rows), expected(model, tables), atol=1e-4)
    cli(*command, "--output", tmp_path / "a", "--leave-out=true")
    unseen = expected(model, tables, hidden=["buy", "view", CART])
    np.testing.assert_allclose(scores_in(pd.read_parquet(tmp_path / "a")), unseen, atol=1e-4)
    for history in (True, False):
        rows = model.recommend(k=5, relation="buy", history=history).to_pandas()
        wanted = expected(model, tables, history=history)
        np.testing.assert_allclose(scores_in(rows), wanted, atol=1e-4)

    popular = model.recommend([9999], 5, relation="buy")["recommended"].to_pylist()
    bought = tables["buy"].dst.value_counts()
    assert bought[popular].tolist() == bought[:5].tolist()
    said = cli("recommend", store, "--id=7", "-k7", "--relation=in")
    assert {line.split("\t")[2] for line in said.splitlines() if "\t" in line} == {
        f"c{number}" for number in range(7)
    } - {tables["in"].dst[7]}


def test_an_index_finds_every_pair_with_a_bonus(store, tables, monkeypatch):
    model = Embeddings.open(store)
    exact = pairs_of(model.recommend(k=5, relation="buy").to_pandas(), "id", "recommended")
    monkeypatch.setattr(thresholds, "EXACT_PAIRS", 0)
    monkeypatch.setattr(thresholds, "INDEXED_VERTICES", 0)
    monkeypatch.setattr(ivf, "_MOST_LISTS", 10)
    found = model.recommend(k=5, relation="buy", recall=0.5)
    assert not json.loads(found.schema.metadata[b"line_spark.summary"])["exact"]
    rows, raised = found.to_pandas(), exact & pairs_of(tables[CART])
    assert raised and raised <= pairs_of(rows, "id", "recommended")
    assert not rows.duplicated(["id", "recommended"]).any()


def test_one_table_with_a_relation_column(spark, store, tables, tmp_path):
    rows = pd.concat(tables[name].assign(kind=name) for name in ("buy", "view", CART))
    copy = Store.at(shutil.copytree(store, tmp_path / "store")).open()
    rows.to_parquet(tmp_path / "rows.parquet")
    one_table = {"relation_col": "kind", "edges": str(tmp_path / "rows.parquet")}
    relations = [each | {"options": {}} for each in copy.manifest.settings["relations"]]
    model = LINEModel(
        copy.amend(settings=copy.manifest.settings | one_table | {"relations": relations})
    )
    for found in (
        model.recommend_all(5, relation="buy", edges=spark.createDataFrame(rows)),
        model.embeddings.recommend(k=5, relation="buy"),
        model.embeddings.recommend(k=5, relation="buy", edges=rows),
    ):
        found = found.to_pandas() if isinstance(found, pa.Table) else found.toPandas()
        np.testing.assert_allclose(scores_in(found), expected(model.embeddings, tables), atol=1e-4)


def test_evaluate_scores_what_recommend_gives(spark, store, tables, tmp_path):
    model, test = Embeddings.open(store), tables[CART][-USERS:]
    test.to_parquet(tmp_path / "test.parquet")
    result = evaluate_links(model, tmp_path / "test.parquet", relation="buy", k=40, spark=spark)
    found = pairs_of(model.recommend(k=40, relation="buy").to_pandas(), "id", "recommended")
    assert result.scores[0].recall.value == pytest.approx(len(found & pairs_of(test)) / USERS)
    recalls = {each.name: each.recall.value for each in result.baselines}
    assert recalls["own history"] > 0.9 > 0.3 > recalls["most popular"]
    assert not result.warnings


def test_new_vertices_are_served(cli, store, tables, tmp_path):
    new = tables["buy"].query("src < 3").eval("src = src + 1000")
    new.to_parquet(tmp_path / "new.parquet")
    paths = "--edges", tmp_path / "new.parquet", "--output", tmp_path / "new"
    cli("infer", "--model", store, "--relation=buy", *paths)
    model, inferred = Embeddings.open(store), tmp_path / "new"
    rows = model.recommend(new.src.unique(), 3, relation="buy", inferred=inferred).to_pandas()
    assert (rows.id % GROUPS == rows.recommended % GROUPS).all() and not rows.popular.any()
    assert not pairs_of(rows, "id", "recommended") & pairs_of(new)
    assert model.similar(1001, 1, inferred=inferred)[0].id % GROUPS == 1


def test_types_are_kept_apart(spark, cli, store, tmp_path):
    model = Embeddings.open(store)
    users = model.vectors[model.rows(range(USERS), "user")]
    nearest = np.argsort(-users @ users[7])[1:6].tolist()
    assert [each.id for each in model.similar(7, 5, "user")] == nearest
    near = model.neighbours(k=1).to_pandas()
    assert near.type.value_counts().to_dict() == {"user": USERS, "item": ITEMS, "category": 7}
    assert model.neighbours([7], 5, side="user")["neighbour"].to_pylist() == nearest

    assert "Wrote 7 vectors" in cli("export", store, "--type=category", "--output", tmp_path / "v")
    cli("export", store, "--faiss=target", "--relation=buy", "--output", tmp_path / "index")
    index = faiss.read_index(str(tmp_path / "index/index.faiss"))
    _, [rows] = index.search(model.column("query", rows=model.rows([7], "user")), 5)
    best = model.recommend([7], 5, relation="buy", edges={"src": [0], "dst": [0]})
    ids = pd.read_parquet(tmp_path / "index/ids.parquet").id
    assert ids[rows].tolist() == best["recommended"].to_pylist()

    cli("report", store, "--type=category", "--output", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count('"type": "category"') == 7
    labels = pd.DataFrame({"id": range(ITEMS), "type": "item", "label": np.arange(ITEMS) % GROUPS})
    assert evaluate_labels(model, labels, shares=[0.5]).shares[0].scores[0].micro_f1.value > 0.5

    ends = spark.createDataFrame([(7, "c1")], "sku long, dst string")
    [row] = LINEModel.open(str(store)).setRelation("in").transform(ends).collect()
    assert row.sku_vector == model.vectors[model.rows([7], "item")[0]].tolist()
    assert row.dst_vector == model.vectors[model.rows(["c1"], "category")[0]].tolist()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("similar 7", "Say which with --type user or --type item."),
        ("similar 7 --type=src", "A type is 'user' or 'item' or 'category', not 'src'"),
        ("recommend --id=7", "Say which --relation. The relations are: buy, view, in"),
        ("recommend --id=7 --relation=sell", "There is no relation 'sell'"),
        ("recommend --id=c1 --relation=buy", "'c1' cannot be an id of 'user'"),
        ("export --output=v", "Choose --type user or --type item or --type category"),
        ("export --output=v --faiss=target --relation=buy --type=user", "Only 'item'"),
        ("evaluate --labels=ids.csv", "but ids.csv has 'src'"),
        ("forget --ids=ids.csv", "but ids.csv has 'src'"),
    ],
)
def test_bad_input_lists_the_choices(cli, store, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids.csv").write_text("id,type,label\n7,src,a\n")
    name, *options = (each.replace("=ids", f"={tmp_path}/ids") for each in command.split())
    assert message in cli(name, store, *options, expect=2).replace(f"{tmp_path}/", "")


def test_forget(cli, store, tmp_path):
    store = Store.at(shutil.copytree(store, tmp_path / "store"))
    before = pairs_of(Embeddings(store.open()).vertices.to_pydict(), "type", "id")
    (tmp_path / "ids.csv").write_text("id,type\n7.0,user\n8,\nc3,category\n")
    assert "3 of 3 ids matched" in cli("forget", store.root, "--ids", tmp_path / "ids.csv")
    gone = {("user", "7"), ("user", "8"), ("item", "8"), ("category", "c3")}
    for table in ("embeddings", "model"):
        rows = pd.read_parquet(tmp_path / "store/v1" / table)
        assert pairs_of(rows, "type", "id") == before - gone
        assert rows.type[rows.integer_id.isin([7, 8])].tolist() == ["item"]
    assert is_hashed(store.open().settings.relations[2].options["where"])
    assert not any(b"'c3'" in content for content in files_in(store.root.path).values())

    with pytest.raises(InputError, match="forgotten in every type"):
        readmit(store, pa.table({"id": [8], "side": ["user"]}))
    assert readmit(store, pa.table({"id": [7], "side": ["item"]})) == 0
    assert readmit(store, pa.table({"id": [7, 8], "side": [None, None]})) == 2


def test_forgotten_ids_stay_out_when_sides_become_types():
    typed = Schema(["src", "dst", "user", "item"], [Relation("buy", 2, 3, False)])

    def blocked(side, schema):
        listed = blocklist.of_ids(pa.table({"id": [7], "side": [side]}))
        return blocklist.by_side(listed, schema)["side"].to_pylist()

    assert (blocked("user", typed), blocked("dst", typed)) == ([2], [2, 3])
    two_sided = Schema.plain(bipartite=True, directed=False)
    assert (blocked("user", two_sided), blocked("dst", two_sided)) == ([0, 1], [1])
