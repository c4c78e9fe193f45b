"""Several kinds of vertex and edge: reading them, training on them, and refreshing."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings
from line_spark.config import Settings
from line_spark.errors import GateError, InputError
from line_spark.log import log
from line_spark.models import link_model
from line_spark.preprocess.shares import shares_of
from line_spark.schema import Relation, Schema
from line_spark.train import average, checkpoint
from tests.helpers import fit, lower_thresholds, purity
from tests.shop import GROUPS, ITEMS, USERS, relations_in, shop


def of_type(model, name):
    """The rows of a type's vertices, and their ids as integers."""
    rows = np.flatnonzero(model.sides == model.version.schema.side(name))
    return rows, model.ids[rows].astype(int)


def group_purity(model, name):
    rows, ids = of_type(model, name)
    return purity(model.vectors[rows], ids % GROUPS)


def best_items(model, relation):
    """The users, and each one's ten best items."""
    (users, ids), (items, item_ids) = of_type(model, "user"), of_type(model, "item")
    queries = model.column("query", rows=users) @ model.version.query_operator(relation)
    return ids[:, None], item_ids[
        np.argsort(-queries @ model.column("target", rows=items).T)[:, :10]
    ]


def test_few_purchases_are_not_drowned_by_random_views(spark, tmp_path):
    relations = relations_in(tmp_path, shop())
    model = fit(
        spark, None, tmp_path / "store", relations=relations, order="both", dim=64, samples="6M"
    )
    assert min(group_purity(model, "user"), group_purity(model, "item")) > 0.9
    users, items = best_items(model, "buy")
    assert (users % GROUPS == items % GROUPS).mean() > 0.9

    table = pd.read_parquet(tmp_path / "store" / model.version.name / "embeddings")
    assert table.type.value_counts().to_dict() == {"user": USERS, "item": ITEMS, "category": 7}
    assert sorted(table.query("type == 'user'").integer_id) == [*range(USERS)]
    assert table.query("type == 'category'").integer_id.isna().all()
    counted = {name: each.edges for name, each in model.version.manifest.relations.items()}
    assert counted == {name: len(rows.drop_duplicates()) for name, rows in shop().items()}


def test_what_is_bought_is_not_what_is_viewed(spark, cli, tmp_path):
    """Purchases follow the ids' last digit, and views the one before."""
    random = np.random.default_rng(0)
    users, others = random.integers(0, 600, 24_000), random.integers(0, 400, 24_000)
    buys = np.arange(len(users)) % 3 == 0
    items = np.where(
        buys,
        others - others % 10 + users % 10,
        others - others % 100 + users % 100 - users % 10 + others % 10,
    )
    rows = pd.DataFrame({"src": users, "dst": items, "kind": np.where(buys, "buy", "it's seen")})
    typed = [{"name": name, "src_type": "user", "dst_type": "item"} for name in set(rows.kind)]
    model = fit(spark, rows, tmp_path / "store", relation_col="kind", relations=typed, dim=64)
    users, items = best_items(model, "buy")
    assert (users % 10 == items % 10).mean() > 0.9
    users, items = best_items(model, "it's seen")
    assert (users // 10 % 10 == items // 10 % 10).mean() > 0.9

    rows[buys & (rows.src < 10)].eval("src = src + 1000").to_parquet(tmp_path / "new.parquet")
    paths = "--model", tmp_path / "store", "--edges", tmp_path / "new.parquet"
    for options in ([], ["--relation", "buy"]):
        cli("infer", *paths, *options, "--output", tmp_path / "new")
        new, (targets, ids) = pd.read_parquet(tmp_path / "new"), of_type(model, "item")
        assert (len(new), set(new.type)) == (10, {"user"})
        queries = np.stack(new["query"]) @ model.version.query_operator("buy")
        best = ids[(queries @ model.column("target", rows=targets).T).argmax(axis=1)]
        assert (best % 10 == new.id % 10).all()
    assert model.infer([3, 13, 23], relation="buy").shape == (64,)
    assert "There is no relation 'sell'" in cli(
        "infer", *paths, "--relation=sell", "--output", tmp_path / "other", expect=2
    )


def save_and_stop_in_links(save, run, model, last):
    save(run, model, last)
    if model == link_model(True).number:
        raise KeyboardInterrupt


def test_shards_a_resume_and_a_refresh_that_adds_relations(spark, tmp_path, monkeypatch, caplog):
    """On a large graph's paths. The new relations bring ids of text, and arcs within a type."""
    monkeypatch.setattr(log, "propagate", True)
    caplog.set_level("INFO", log.name)
    lower_thresholds(monkeypatch, partition_vertices=300, hub_pairs=150)
    monkeypatch.setattr(average, "_DRIVER_BYTES", 0)
    tables = shop(views=2)
    tables["follows"] = pd.DataFrame(
        {"src": range(USERS), "dst": (np.arange(USERS) + GROUPS) % USERS}
    )
    relations = relations_in(tmp_path, tables)
    relations[-1] |= {"src_type": "user", "dst_type": "user", "directed": True}
    options = {"shards": 2, "rounds": 2, "threads": 1, "order": 1, "samples": "1M"}
    cold = fit(spark, None, tmp_path / "a", relations=relations[:2], **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "save", partial(save_and_stop_in_links, checkpoint.save))
        fit(spark, None, tmp_path / "b", relations=relations[:2], **options)
    again = fit(spark, None, tmp_path / "b", relations=relations[:2], **options)
    assert "Resuming links after round 1 of 2" in caplog.text
    for name in ("vector", "query", "target"):
        np.testing.assert_array_equal(cold.column(name), again.column(name))
    warm = fit(spark, None, tmp_path / "a", relations=relations[::-1], **options)
    manifest = warm.version.manifest
    assert (manifest.space_id, manifest.vertices_added) == (cold.version.manifest.space_id, 7)
    before, now = (each.vectors[each.rows(range(USERS), "user")] for each in (cold, warm))
    assert np.median((before * now).sum(axis=1)) > 0.9
    assert group_purity(warm, "user") > 0.9

    tables["buy"][:300].to_parquet(tmp_path / "buy.parquet")
    with pytest.raises(GateError, match=r"the relation 'buy' went from [\d,]+ edges to \d+ "):
        fit(spark, None, tmp_path / "a", relations=relations, **options)


def test_each_relation_has_its_own_options_and_ids_are_excluded_by_type(spark, tmp_path):
    pd.DataFrame({"u": [1, 1, 2, 7], "i": [7, 7, 1, 2], "n": [2, 6, 1, 1]}).to_parquet(
        tmp_path / "a.parquet"
    )
    (tmp_path / "b.csv").write_text("src,dst\n1,2\n2,1\n2,2\n7,9\n")
    (tmp_path / "out.csv").write_text("id,side\n7,user\n")
    relations = [
        {"name": "buy", "edges": tmp_path / "a.parquet", "src_col": "u", "dst_col": "i"}
        | {"src_type": "user", "dst_type": "item", "weight_col": "n", "share": 3},
        {
            "name": "knows",
            "edges": tmp_path / "b.csv",
            "src_type": "user",
            "dst_type": "user",
            "share": 1,
        },
    ]
    options = {"gate": "off", "samples": 5000, "exclude_ids": tmp_path / "out.csv"}
    model = fit(spark, None, tmp_path / "store", relations=relations, **options)
    buy, knows = model.version.manifest.relations.values()
    assert (buy.edges, buy.total_weight, buy.share, knows.edges, knows.total_weight) == (
        2,
        9,
        0.75,
        1,
        2,
    )
    vertices = {(row["type"], row["id"]) for row in model.vertices.to_pylist()}
    assert vertices == {("user", 1), ("user", 2), ("item", 7), ("item", 1)}
    assert model.column("degree")[model.rows([7], "item")] == pytest.approx(8 * buy.scale)
    assert (
        Embeddings.open(tmp_path / "store").version.settings.relations[0].options["src_col"] == "u"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src_col": "buyer"}, "In the relation 'in': There is no column 'buyer'"),
        ({"where": "src < 0"}, "In the relation 'in': The edge table is empty after --where"),
        ({"where": "nonsense > 0"}, "In the relation 'in': Cannot read"),
        ({"dst_type": "user"}, "In the relation 'in', the ids of 'user' are string"),
        ({"weight_expr": "-1"}, "In the relation 'in': '-1' is negative"),
    ],
)
def test_a_bad_relation_is_named(spark, tmp_path, change, message):
    relations = relations_in(tmp_path, shop(views=1))
    with pytest.raises(InputError, match=message):
        fit(spark, None, tmp_path / "store", relations=[*relations[:2], relations[2] | change])
    assert not [*tmp_path.glob("store/*/embeddings")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"relations": [{"src_type": "a"}]}, "each with a name"),
        ({"relations": [{"name": "a"}, {"name": "a"}]}, "Two entries"),
        ({"relations": [{"name": "a", "src_typ": "b"}]}, "relation 'a': .*Did you mean 'src_type'"),
        ({"relations": [{"name": "a", "share": 0}]}, "relation 'a': share must be"),
        ({"relations": [{"name": "a", "src_type": "b"}]}, "needs both src_type and dst_type"),
        ({"relations": [{"name": "a", "where": "b"}], "relation_col": "c"}, "takes no where"),
        ({"relations": [{"name": "a", "window": "3d"}]}, "needs --time-col"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(settings)


def test_a_relation_may_opt_out_of_the_window():
    relations = [{"name": "buy"}, {"name": "in", "time_col": ""}]
    tables = Settings.parse({"time_col": "t", "window": "3d", "relations": relations}).tables
    assert [(each.time_col, each.window) for each in tables] == [("t", "3d"), (None, None)]


def test_shares():
    schema = Schema(["src"], [Relation(name, 0, 0, False) for name in "abc"])
    shares = shares_of(schema, np.array([10**6, 10**5, 10]), {})
    assert shares[0] < 1.1 * shares[1] and 1e-4 < shares[2] < 1e-3
    assert shares_of(schema, np.ones(3), {"a": 0.8}) == pytest.approx([0.8, 0.1, 0.1])
    with pytest.raises(InputError, match="nothing for the relation 'b'"):
        shares_of(schema, np.ones(3), {"a": 1})
