"""Edges in Parquet, lake tables and the catalog, and finding their files."""

import re
import socket
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from tests.helpers import pairs, write_files

PLAIN, WEIGHTED = {(1, 2): 1, (2, 3): 1}, {(1, 2): 5, (2, 3): 0.5}
ONE, TWO = {"src": [1], "dst": [2]}, {"src": [2], "dst": [3]}


def test_parquet_forms(spark, tmp_path):
    weights = pa.array([Decimal("5.0"), Decimal("0.5")])
    pq.write_table(
        pa.table({"a.b": pa.array([1, 2], pa.int32()), "c d": [2, 3], "Weight": weights}),
        tmp_path / "odd.pq",
    )
    assert pairs(spark, tmp_path / "odd.pq", src_col="a.b", dst_col="c d") == WEIGHTED
    coded = pa.table({"src": pa.array(["a"]).dictionary_encode(), "dst": ["b"], "weight": [3]})
    pq.write_table(coded, tmp_path / "coded.parquet")
    assert pairs(spark, tmp_path / "cod*.parquet") == {("a", "b"): 3}


def test_partitions_windows_and_tables(spark, tmp_path):
    rows = spark.createDataFrame(
        [(1, 2, "2027-01-01"), (2, 3, "2027-01-02"), (3, 4, "2026-01-01")],
        "src int, dst int, day string",
    )
    rows.write.partitionBy("day").option("path", str(tmp_path / "lake")).saveAsTable(
        "default.events"
    )
    for edges in (tmp_path / "lake", "table:default.events", "table:spark_catalog.default.events"):
        assert pairs(spark, edges, where="day >= '2027-01-01'") == PLAIN


def test_a_weight_in_later_files_only(spark, tmp_path):
    write_files(tmp_path, {"day=1/a.parquet": ONE, "day=2/a.parquet": TWO | {"weight": [0.5]}})
    pq.write_metadata(pa.table(ONE).schema, tmp_path / "_common_metadata")
    with pytest.raises(InputError, match=r"day=1/a\.parquet has no column 'weight'"):
        pairs(spark, tmp_path)
    assert pairs(spark, tmp_path, weight_expr="coalesce(weight, 5)") == WEIGHTED
    assert pairs(spark, tmp_path, where="day = 2") == {(2, 3): 0.5}


def test_types_that_differ_between_files(spark, tmp_path):
    narrow = {"src": pa.array([1], pa.int32()), "dst": [2], "weight": [5], "note": [1]}
    wide = {"src": [2**40], "dst": [3], "weight": [0.5], "note": ["x"]}
    files = {"day=1/a.parquet": narrow, "day=2/a.parquet": wide, "day=3/a.parquet": "damaged"}
    write_files(tmp_path, files)
    assert pairs(spark, tmp_path, where="day < 3") == {(1, 2): 5, (2**40, 3): 0.5}
    with pytest.raises(InputError, match=r"day=3/a\.parquet"), reading("the edges"):
        pairs(spark, tmp_path)
    write_files(tmp_path, {"day=3/a.parquet": {"src": ["a"], "dst": [1]}})
    with pytest.raises(InputError, match=r"but string in .*day=3/a\.parquet"):
        pairs(spark, tmp_path)


@pytest.mark.parametrize("other", ["more/b.parquet", "day=1/b.parquet"])
def test_subfolders_beside_files(spark, tmp_path, other):
    assert pairs(spark, write_files(tmp_path, {"a.parquet": ONE, other: TWO})) == PLAIN


def test_an_unused_nanosecond_column(spark, tmp_path):
    write_files(tmp_path, {"a.parquet": ONE | {"at": pa.array([1], pa.timestamp("ns"))}})
    assert pairs(spark, tmp_path) == {(1, 2): 1}


@pytest.mark.parametrize(
    ("source", "kind", "options", "expected"),
    [
        (2**63 - 1, pa.decimal128(38, 0), {}, (2**63 - 1, 2)),
        (2**63, pa.decimal128(38, 0), {}, (str(2**63), "2")),
        (1e12, pa.float64(), {"id_type": "integer"}, (10**12, 2)),
        (7, pa.int64(), {"id_type": "string"}, ("7", "2")),
        (-1, pa.int64(), {"null_value": "-1"}, (None, 2)),
    ],
)
def test_id_types(spark, tmp_path, source, kind, options, expected):
    write_files(tmp_path, {"a.parquet": {"src": pa.array([source], kind), "dst": [2]}})
    assert pairs(spark, tmp_path, **options) == {expected: 1}


@pytest.mark.parametrize(
    ("lake", "marker"),
    [
        ("delta", "_delta_log/00000000000000000000.json"),
        ("hudi", ".hoodie/hoodie.properties"),
        ("iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_lake_table_is_never_bare_parquet(spark, tmp_path, lake, marker):
    root = write_files(tmp_path / "t[1].parquet", {marker: "{}", "day=1/a.parquet": ONE})
    for options in ({}, {"format": "parquet"}):
        with pytest.raises(InputError, match=f"format '{lake}', whose JAR"):
            pairs(spark, root, **options)
    for path in (root / "day=1", root / "day=*", root / "day=1/a.parquet", tmp_path):
        with pytest.raises(InputError, match=f"{lake.title()} table .*{re.escape(root.name)}"):
            pairs(spark, path)


def test_a_path_with_brackets_is_a_glob_only_if_it_does_not_exist(spark, tmp_path):
    write_files(tmp_path, {"run[1]/a.csv": "1,2\n", "run1/a.csv": "2,3\n"})
    assert pairs(spark, tmp_path / "run[1]") == {(1, 2): 1}
    assert pairs(spark, tmp_path / "run[12]") == {(2, 3): 1}


def test_hidden_and_missing_files(spark, tmp_path):
    write_files(tmp_path, {"_edges.txt": "1 2\n"})
    with pytest.raises(InputError, match="names that start with _"):
        pairs(spark, tmp_path / "_edges.txt")
    with pytest.raises(InputError, match="does not exist"):
        pairs(spark, tmp_path / "edges.txt")


def test_a_network_error_is_not_bad_input(spark):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Exception, match="Connection refused") as raised:
            pairs(spark, f"hdfs://127.0.0.1:{deaf.getsockname()[1]}/edges")
    assert not isinstance(raised.value, InputError)


@pytest.mark.parametrize(
    ("codec", "lost"),
    [("snappy", slice(4, 40)), ("zstd", slice(100, 3000)), ("snappy", slice(-300, -8))],
    ids=["page header", "page", "footer"],
)
def test_a_damaged_file_is_bad_input_and_is_named(cli, tmp_path, codec, lost):
    (tmp_path / "edges").mkdir()
    for name in ("a-sound", "b-damaged"):
        rows = pd.DataFrame({"src": range(2000), "dst": range(1, 2001)})
        rows.to_parquet(tmp_path / f"edges/{name}.parquet", compression=codec)
    file = tmp_path / "edges/b-damaged.parquet"
    content = bytearray(file.read_bytes())
    content[lost] = b"\xff" * len(content[lost])
    file.write_bytes(content)
    options = "--edges", tmp_path / "edges", "--output", tmp_path / "store"
    assert "b-damaged.parquet" in cli("train", *options, expect=2)
