"""Edges in delimited text."""

import gzip
import logging

import pytest

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.relations import Edges
from line_spark.inputs.sources import read_edges
from line_spark.preprocess.ingest import ingest
from tests.helpers import pairs, write_files

PLAIN, WEIGHTED = {(1, 2): 1, (2, 3): 1}, {(1, 2): 5, (2, 3): 0.5}
MATRIX = "%%MatrixMarket matrix coordinate real"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("# a comment\n# From\tTo\n1\t2\n\n2\t3\n", {}, PLAIN),
        ("% konect\n% 2 3 3\n1 2 5\n 2  3\t.5 \n", {}, WEIGHTED),
        ("\ufeffSRC;Dst;WEIGHT\r\n1;2;5\r\n2;3;0.5\r\n;;\r\n", {}, WEIGHTED),
        ("from,to\n1, 2\n2,3\n", {}, PLAIN),
        ("when,Target,Source\n9,2,1\n9,3,2\n", {}, PLAIN),
        (f"{MATRIX} general\n%\n3 4 2\n1 2 5\n2 3 .5\n", {"bipartite": True}, WEIGHTED),
        (f"{MATRIX} general\n3 3 2\n1 2 5\n3 3 2\n", {}, {(1, 2): 5, (3, 3): 2}),
        (f"{MATRIX} symmetric\n3 3 1\n2 1 5\n", {}, {(1, 2): 5, (2, 1): 5}),
        (f"{MATRIX} symmetric\n3 3 1\n2 1 5\n", {"directed": False}, {(1, 2): 5}),
        (
            "# From\tTo\n#ai\tb\na\tb\n#ml\ta\n",
            {"header": "no"},
            {("#ai", "b"): 1, ("a", "b"): 1, ("#ml", "a"): 1},
        ),
        (
            "# the 5\n% of 2\ngood the 1\n",
            {},
            {("#", "the"): 5, ("%", "of"): 2, ("good", "the"): 1},
        ),
        ("#From To\n1 2\n# day 2\n# more\n2 3\n", {}, PLAIN),
        ("My edges,,\nAs of today, by Ann\n\nsrc,dst,\n1,2,\n2,3,\n", {}, PLAIN),
        ("Sales\nuser,item\n1,2\n2,3\n", {"src_col": "user", "dst_col": "item"}, PLAIN),
        ("sep=,\nsrc,dst\n1,2\n2,3\n", {"format": "csv"}, PLAIN),
        ("src;dst;weight\n1;2;1.824,5\n2;3;2.000\n", {}, {(1, 2): 1824.5, (2, 3): 2000}),
        ("1 2 5,0\n2 3 0,5\n", {}, WEIGHTED),
        ("1 2\t5\n2 3\t.5\n", {}, WEIGHTED),
        ("good the\t5\n", {}, {("good", "the"): 5}),
        ("Al Lee\t5\n", {"delimiter": "tab", "bipartite": True}, {("Al Lee", "5"): 1}),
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
        ("src|dst\nann|pen\n", {"bipartite": True}, {("ann", "pen"): 1}),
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
        (b"src,dst\n1,2\n1,2,,5\n", "'1,2,,5' does not have the 2 fields"),
        (b'1,2\n2,3\n3,"1,004"\n', "like '1,004'.\nMend them, or add --id-type string"),
        (b"Edges\n1,2\n2,3\n", "'Edges'.*\nIf it is a title"),
        (b"My,edges\nsrc,dst\na,b\n", "'My,edges', above the header"),
        (b"1 2 1709598790\n2 3 0\n3 4 1704241563\n", "looks like a time"),
        (f"{MATRIX} general\n3 4 1\n1 2 5\n".encode(), "3 by 4.*\nAdd --bipartite"),
        (b"src\tdst\tweight\n1\t2\t1,200\n", "may mark thousands"),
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


@pytest.mark.parametrize(
    ("rows", "message", "options", "expected"),
    [
        ("1,2.0\n2,3.0", "like '2.0'.\n.*--id-type integer", {"id_type": "integer"}, PLAIN),
        ("1,2\n2,\\N", r"--null-value '\\N'", {"null_value": r"\N"}, {(1, 2): 1, (2, None): 1}),
        ("a,NULL", "--null-value NULL", {"null_value": "NULL,NA"}, {("a", None): 1}),
        (
            "1,2\n1,2\n1,x",
            "mostly integers.* like 'x'.\n.*--id-type string",
            {"id_type": "string"},
            {("1", "2"): 1, ("1", "x"): 1},
        ),
    ],
)
def test_odd_ids_name_the_flag_that_settles_them(spark, tmp_path, rows, message, options, expected):
    write_files(tmp_path, {"edges.csv": f"src,dst\n{rows}\n"})
    with pytest.raises(InputError, match=message):
        pairs(spark, tmp_path)
    assert pairs(spark, tmp_path, **options) == expected


@pytest.mark.parametrize("cell", ["007", "9007199254740993.0"])
def test_integer_ids_are_never_merged_or_rounded(spark, tmp_path, cell):
    with pytest.raises(InputError, match=f"'{cell}' in 'dst'"):
        pairs(spark, write_files(tmp_path, {"edges": f"7,{cell}\n"}), id_type="integer")


def test_skipped_lines_are_counted(spark, tmp_path, caplog):
    write_files(tmp_path, {"a": "Title\nsrc,dst\n1,2\n\n# remark\n2,3\n", "b": "# none\n"})
    with caplog.at_level(logging.INFO, "line_spark"):
        assert pairs(spark, tmp_path) == PLAIN
    assert "read 2 rows, and skipped 5 " in caplog.text


def test_a_bad_weight_is_shown_as_written(tasks, tmp_path):
    write_files(tmp_path, {"edges.csv": "src;dst;weight\n1;2;5\n2;3;824,99 EUR\n"})
    settings = Settings(edges=str(tmp_path / "edges.csv"))
    with pytest.raises(InputError, match="2 -> 3 with weight 824,99 EUR"):
        ingest(tasks, Edges.plain(read_edges(tasks.spark, settings), settings), settings)


def test_each_file_is_read_by_its_own_header(spark, tmp_path):
    files = {"a.csv": "src,dst\n1,2\n", "b c%.csv": "dst;src\n3;2\n", "more/c.csv": "3,4\n"}
    assert pairs(spark, write_files(tmp_path, files)) == PLAIN | {(3, 4): 1}
    write_files(tmp_path, {"d.csv": "src,dst,weight\n4,5,2\n"})
    with pytest.raises(InputError, match=r"a\.csv has no column 'weight'"):
        pairs(spark, tmp_path)


def test_partition_columns_of_text(spark, tmp_path):
    files = {"day=1/a": "src,dst\n8,9\n", "day=2/a": "src,dst\n1,2\n", "day=3/a": "dst,src\n3,2\n"}
    assert pairs(spark, write_files(tmp_path, files), where="day > 1") == PLAIN


def test_later_files_with_long_comments_and_the_first_ones_decimals(spark, tmp_path):
    header = "src;dst;weight\n"
    files = {"a": header + "1;2;0,5\n", "b": "# note\n" * 150 + header + "2;3;1.200\n", "c": ""}
    assert pairs(spark, write_files(tmp_path, files)) == {(1, 2): 0.5, (2, 3): 1200}
