"""Lists of ids, and labels."""

import gzip
import sys
from decimal import Decimal

import pyarrow as pa
import pytest

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs import sources
from line_spark.inputs.ids import parse_ids
from line_spark.inputs.local import read_local
from line_spark.inputs.relations import Edges
from line_spark.preprocess.exclusions import given_list
from line_spark.preprocess.validate import validated_rows
from tests.helpers import run, write_files


def listed(spark, folder, content, id_type="bigint", bipartite=True):
    path = write_files(folder, {"ids": content}) / "ids"
    table = sources.read_ids(spark, str(path), id_type, bipartite)
    assert table.schema.types == [pa.string() if id_type == "string" else pa.int64(), pa.string()]
    return sorted(((row["id"], row["side"]) for row in table.to_pylist()), key=str)


@pytest.mark.parametrize(
    "content", ["007\r\n #a b \r\n\r\n", 'ID\n"007"\n#a b\n', "\ufeffwhy,ID\nbot,007\nasked,#a b\n"]
)
def test_lists_of_text_ids(spark, tmp_path, content):
    assert listed(spark, tmp_path, content, "string") == [("#a b", None), ("007", None)]


@pytest.mark.parametrize(
    "content",
    [
        "7\t\n8\n# asked twice\n8\n",
        ",id\n0,7.0\n1,8.0\n2,\n",
        {"__index_level_0__": [0, 1], "id": [Decimal("7.00"), Decimal("8.00")]},
    ],
)
def test_lists_of_integer_ids(spark, tmp_path, content):
    assert listed(spark, tmp_path, content) == [(7, None), (8, None)]


@pytest.mark.parametrize("content", ["", "id\n", {"id": pa.array([], pa.int64())}])
def test_an_empty_list(spark, tmp_path, content):
    assert listed(spark, tmp_path, content) == []


def test_sides(spark, tmp_path):
    content = "id,side\n7,src\n7,dst\n8,\n"
    assert listed(spark, tmp_path, content) == [(7, "dst"), (7, "src"), (8, None)]
    assert listed(spark, tmp_path, content, bipartite=False) == [(7, None), (8, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,side\n7,user\n", "has 'user'"),
        ("0,7\n1,8\n", "no header with a column 'id'"),
        ("7\n8\n0\t9\n", "does not have the 1 field"),
        ("user_id\n7\n", "'user_id'.* is not a 64-bit integer"),
        ("1\n2\n3\n4\n", "more than 3 rows"),
    ],
)
def test_bad_lists(spark, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(sources, "MOST_IDS", 3)
    with pytest.raises(InputError, match=message):
        listed(spark, tmp_path, content)


@pytest.mark.parametrize("cell", ["007", "7.5", str(2**63), 7.5, 2.0**60, Decimal("7.50")])
def test_ids_that_are_not_exact_integers(cell):
    with pytest.raises(InputError, match=str(cell)[:4]):
        parse_ids(pa.chunked_array([[cell]]), "bigint", "the list")


@pytest.mark.parametrize(("content", "target"), [("3.0\n", None), ("", 3)])
def test_exclusions_are_parsed_in_the_edges_type(spark, tmp_path, content, target):
    write_files(tmp_path, {"ids": content})
    rows, settings = spark.sql("select 2 as src, 3 as dst"), Settings(exclude_ids=f"{tmp_path}/ids")
    (row,) = validated_rows(
        Edges.plain(rows, settings), settings, given_list(Edges.plain(rows, settings), settings)
    ).collect()
    assert {row.src, row.dst} == {2, target}


def test_labels_in_files_of_any_layout(tmp_path):
    files = {
        "a.csv.gz": gzip.compress(b"sep=;\nMy labels\nLabel;ID\na, b;1.0\n# remark\n"),
        "more/b": {"id": pa.array([2], pa.int32()), "label": [5]},
    }
    table = read_local(str(write_files(tmp_path, files)), "bigint", ["label"])
    assert table.select(["id", "label"]).to_pydict() == {"id": [1, 2], "label": ["a, b", "5"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "id,label\nx,a\n"}, "The id 'x'"),
        ({"a.csv": "id,label\n1,a,b\n"}, "'1,a,b' does not have the 2 fields"),
        ({"a.csv.gz": "id,label\n1,a\n"}, "is damaged"),
        ({"a.csv": "id,kind\n1,a\n"}, "It has: id, kind"),
        ({"a.parquet": {"id": [1], "label": [1]}, "_delta_log/0.json": "{}"}, "Delta table"),
    ],
)
def test_bad_labels(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_local(str(write_files(tmp_path, files)), "bigint", ["label"])


def test_labels_need_no_pyspark():
    code = "import sys, line_spark.analysis.labels; print('pyspark' in sys.modules)"
    assert run(sys.executable, "-c", code).strip() == "False"
