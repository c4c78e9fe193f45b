"""Run under spark-submit, in an empty folder: scenarios.py delta|iceberg FUNCTION..."""

import contextlib
import io
import sys
from pathlib import Path
from unittest.mock import patch

from line_spark import Embeddings, pipeline
from line_spark.cli import main
from line_spark.demo import planted
from line_spark.spark.session import start_session
from line_spark.store.catalog import Store
from line_spark.store.manifest import FEATURES
from tests.shop import shop

GRAPH = planted(200, 1500, 4)


def command(*arguments, expect=0):
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        code = main([*map(str, arguments)])
    assert code == expect, said.getvalue()
    return said.getvalue()


def tables_in_and_out(spark, kind):
    space, store = ("default" if kind == "delta" else "lake.db"), Store.at("store")
    events, vectors = f"{space}.events", f"{space}.vectors"
    path = Path("spark-warehouse/events" if kind == "delta" else "lake/db/events").resolve()
    deletes = "delta.enableDeletionVectors" if kind == "delta" else "write.delete.mode"
    writer = spark.createDataFrame(GRAPH).coalesce(1).writeTo(events).using(kind)
    writer.tableProperty(deletes, "true" if kind == "delta" else "merge-on-read").create()
    spark.sql(f"DELETE FROM {events} WHERE src = 5 OR dst = 5")

    def train(version, edges=f"table:{events}", table=vectors, expect=0):
        options = ["--dim=8", "--order=2", "--samples=400K", f"--output-format={kind}"]
        places = ["--edges", edges, "--output=store", "--output-table", table]
        return command("train", *options, *places, "--version", version, expect=expect)

    def shown(clause=""):
        rows = spark.sql(f"SELECT id, vector FROM {vectors} {clause}").collect()
        return {row.id: row.vector for row in rows}

    def stored(version):
        embeddings = Embeddings.open("store", version)
        return dict(zip(embeddings.ids.tolist(), embeddings.vectors.tolist(), strict=True))

    assert "did not come from" in train("v1", table=events, expect=2)
    assert not store.versions()
    train("v1")
    assert shown() == stored("v1") and 5 not in shown()

    # The first attempt fails, the table changes, and the second dies between LATEST and the table.
    with patch.object(pipeline, "prepare_graph", side_effect=OSError("the network failed")):
        train("v2", path, expect=1)
    spark.sql(f"DELETE FROM {events} WHERE src = 6 OR dst = 6")
    with patch.object(pipeline, "_announce", side_effect=OSError("the driver died")):
        assert "as the first attempt did" in train("v2", path, expect=1)
    assert (store.latest(), shown()) == ("v2", stored("v1"))
    assert "already complete" in train("v2", path)
    assert shown() == stored("v2") and 6 in shown()
    assert store.open("v2").manifest.snapshot == store.open("v1").manifest.snapshot is not None

    if kind == "delta":
        commits = spark.sql(f"DESCRIBE HISTORY {vectors}").where("userMetadata IS NOT NULL")
        commits = commits.selectExpr("version", "userMetadata").orderBy("version")
    else:
        commits = spark.table(f"{vectors}.snapshots").orderBy("committed_at")
        commits = commits.selectExpr("snapshot_id", "summary['line_spark']")
    (first, first_note), (_, second_note) = commits.collect()
    assert '"v1"' in first_note and '"v2"' in second_note
    assert shown(f"VERSION AS OF {first}") == stored("v1")

    command("publish", "store", "v1")
    assert shown() == stored("v1")
    Path("ids.txt").write_text("7\n")
    erase = command("forget", "store", "--ids=ids.txt").splitlines()[-1]
    assert shown() == stored("v1") and 7 not in shown()
    for statement in erase.split(";"):
        spark.sql(statement).collect()
    files = [str(each) for each in (path.parent / "vectors").rglob("*.parquet")]
    assert spark.read.parquet(*files).where("id IN (7, 8)").count() == 1, (
        "only the newest 8 is left"
    )


def relations_and_features(spark, kind):
    """Each table is pinned on its own, and the output table has the types."""
    space, tables = ("default" if kind == "delta" else "lake.db"), shop(0, users=60, items=30)
    items = spark.range(32).selectExpr("id", "'item' AS type", "concat('w', id % 10) AS feature")
    frames = {
        "buy": spark.createDataFrame(tables["buy"]),
        "in": spark.createDataFrame(tables["in"]),
    }
    for name, rows in (frames | {"words": items}).items():
        rows.coalesce(1).writeTo(f"{space}.shop_{name}").using(kind).create()
    Path("shop.toml").write_text(
        "".join(
            f"[[relations]]\nname = '{name}'\nedges = 'table:{space}.shop_{name}'\n"
            f"src_type = '{source}'\ndst_type = '{target}'\n"
            for name, source, target in [("buy", "user", "item"), ("in", "item", "category")]
        )
    )
    train = ["train", "--config=shop.toml", f"--features=table:{space}.shop_words", "--output=shop"]
    train += ["--dim=8", "--order=2", "--samples=100K", "--gate=off", "--version=v1"]
    train += [f"--output-table={space}.shop_vectors", f"--output-format={kind}"]
    with patch.object(pipeline, "prepare_graph", side_effect=OSError("the network failed")):
        command(*train, expect=1)
    spark.sql(f"INSERT INTO {space}.shop_buy VALUES (900, 1)")
    spark.sql(f"INSERT INTO {space}.shop_words VALUES (901, 'item', 'w1')")
    assert command(*train).count("as the first attempt did") == 2

    snapshots = Store.at("shop").open().manifest.snapshots
    assert {name: each.format for name, each in snapshots.items()} == dict.fromkeys(
        ["buy", "in", FEATURES], kind
    )
    rows = spark.table(f"{space}.shop_vectors").toPandas()
    assert rows.type.value_counts().to_dict() == {"user": 60, "item": 32, "category": 7}
    assert sorted(rows.query("made_from == 'features'").integer_id) == [30, 31]


if __name__ == "__main__":
    session = start_session()
    for function in sys.argv[2:]:
        globals()[function](session, sys.argv[1])
