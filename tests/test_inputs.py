import gzip
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from line_spark.errors import InputError
from line_spark.inputs.clean import judged_rows
from line_spark.inputs.sources import read_edges, read_ids
from line_spark.settings import Settings

PLAIN, WEIGHTED = {(1, 2): 1, (2, 3): 1}, {(1, 2): 5, (2, 3): 0.5}


def pairs(spark, path, **options):
    settings = Settings.parse({"edges": path, "directed": True, **options})
    return {
        (row.src, row.dst): row.weight
        for row in judged_rows(read_edges(spark, settings), settings).collect()
    }


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("# a comment\n# From\tTo\n1\t2\n\n2\t3\n", {}, PLAIN),
        ("% konect\n% 2 3 3\n1 2 5\n 2  3\t.5 \n", {}, WEIGHTED),
        ("\ufeffSRC;Dst;WEIGHT\r\n1;2;5\r\n2;3;0.5\r\n;;\r\n", {}, WEIGHTED),
        ("from,to\n1, 2\n2,3\n", {}, PLAIN),
        ("when,Target,Source\n9,2,1\n9,3,2\n", {}, PLAIN),
        ("%%MatrixMarket matrix coordinate real general\n%\n3 4 2\n1 2 5\n2 3 .5\n", {}, WEIGHTED),
        ("1 2 1082040961\n2 3 1082155839\n", {"weight_expr": "1"}, PLAIN),
        ("1,2,5,99\n2,3,0.5,99\n", {"weight_col": "c3"}, WEIGHTED),
        ("007,7\n7,8\n", {}, {("007", "7"): 1, ("7", "8"): 1}),
        (
            "9223372036854775807 9223372036854775808\n",
            {},
            {("9223372036854775807", "9223372036854775808"): 1},
        ),
        ('src,dst\n"Lee, ""Al""",贾母\n#tag,x\n', {}, {('Lee, "Al"', "贾母"): 1, ("#tag", "x"): 1}),
        ("good the 5\nthe good .5\n", {}, {("good", "the"): 5, ("the", "good"): 0.5}),
        ("ann,bob\ncat,dan\n", {"header": "no"}, {("ann", "bob"): 1, ("cat", "dan"): 1}),
    ],
)
def test_text_forms(spark, tmp_path, content, options, expected):
    (tmp_path / "edges").write_bytes(content.encode())
    assert pairs(spark, tmp_path / "edges", **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2 1082040961\n2 3 1082155839\n", "looks like a time.\nAdd --weight-col c3"),
        (b"1,2,5,99\n", "4 columns"),
        (b"ann,bob\ncat,dan\n", "--header no"),
        (b"user,item\n1,2\n", "The columns are: user, item"),
        (b"1 2\n2 3 4\n", "'2 3 4' does not have the 2 fields"),
        (b"1 2 1\n2 3\n", "'2 3' does not have the 3 fields"),
        (b"My edges\nsrc,dst\n1,2\n", "My"),
        ("src,dst\nJosé,Zoë\n".encode("cp1252"), "UTF-8"),
        ("src,dst\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"# nothing\n", "empty"),
        (b'src,dst,weight\na,"b\nc",1\n', "does not have the 3 fields"),
        (b"src;dst;weight\na;b;1.200\nb;c;7\n", "may mark thousands"),
    ],
)
def test_doubtful_text_is_refused(spark, tmp_path, content, message):
    (tmp_path / "edges.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        pairs(spark, tmp_path / "edges.txt")


def test_a_folder_of_gzipped_files_each_with_a_header(spark, tmp_path):
    for name, row in [("a", "1,2"), ("b", "2,3")]:
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(f"src,dst\n{row}\n".encode()))
    assert pairs(spark, tmp_path) == PLAIN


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


@pytest.mark.parametrize(
    "content", ["007\r\n 8 \r\n\r\n", 'ID\n"007"\n8\n', "\ufeffreason,ID\nbot,007\nasked,8\n"]
)
def test_lists_of_ids(spark, tmp_path, content):
    (tmp_path / "ids.csv").write_bytes(content.encode())
    assert {row.id for row in read_ids(spark, str(tmp_path / "ids.csv")).collect()} == {"007", "8"}
