"""Graphs and labels that are Python objects, and errors in Python's terms. None needs Spark."""

import ast
import inspect
import pydoc
import re

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from line_spark import LINE, Embeddings, LINEModel, evaluate_links
from line_spark.errors import InputError
from line_spark.inputs.in_memory import edge_rows, label_rows
from line_spark.python_calls import in_python_terms
from tests.helpers import ROOT

PAIRS = {"src": [1, 2], "dst": [2, 3]}


def rows_of(graph, **given):
    found = edge_rows(graph, given)
    return sorted(tuple(row.values()) for row in found.rows.to_pylist()), found.implied


@pytest.mark.parametrize(
    "table",
    [
        PAIRS,
        pd.DataFrame(PAIRS, index=[7, 3]),
        pd.DataFrame(PAIRS).set_index("src"),
        pd.DataFrame(PAIRS).astype("category"),
        pd.DataFrame(PAIRS).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame(PAIRS),
        pl.LazyFrame(PAIRS),
        pa.table(PAIRS),
        pa.record_batch(PAIRS),
    ],
)
def test_tables(table):
    assert rows_of(table) == ([(1, 2), (2, 3)], {})


def test_a_column_of_several_types_is_text():
    table = pd.DataFrame({"src": [1, "a", None], "dst": [2**70, 3, 4], "extra": [{}] * 3})
    assert edge_rows(table, {}).rows.to_pydict() == {
        "src": ["1", "a", None],
        "dst": [str(2**70), "3", "4"],
        "extra": ["{}"] * 3,
    }


def test_networkx_graphs():
    graph = nx.Graph([(1, 2, {"weight": 2.5}), (2, 3, {})])
    assert rows_of(graph) == ([(1, 2, 3), (2.5, 1, 2)], {"directed": False})
    assert len(rows_of(graph, directed=True)[0]) == 4
    assert rows_of(nx.DiGraph([(2, 1)])) == ([(2, 1)], {"directed": True})
    assert rows_of(nx.MultiGraph([(1, 2), (1, 2)]))[0] == [(1, 2), (1, 2)]
    assert rows_of(nx.grid_2d_graph(1, 2))[0] == [("(0, 0)", "(0, 1)")]
    with pytest.raises(InputError, match="1 and '1' would have the same id"):
        rows_of(nx.Graph([(1, "1")]))
    with pytest.raises(InputError, match="no edges"):
        rows_of(nx.empty_graph(3))


def test_the_sides_of_a_networkx_graph():
    graph = nx.Graph([("hat", "ann"), ("ann", "cap")])
    with pytest.raises(InputError, match="'hat' has None"):
        rows_of(graph, bipartite=True)
    nx.set_node_attributes(graph, {"ann": 0, "hat": 1, "cap": 1}, "bipartite")
    assert rows_of(graph, bipartite=True)[0] == [("ann", "cap"), ("ann", "hat")]


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array])
@pytest.mark.parametrize(
    ("matrix", "given", "rows", "bipartite", "directed"),
    [
        ([[0, 2], [2, 0]], {}, [(0, 1, 2)], False, False),
        ([[0, 2], [3, 0]], {}, [(0, 1, 2), (1, 0, 3)], False, True),
        ([[0, 0], [3, 0]], {"directed": False}, [(1, 0, 3)], False, False),
        ([[0, 2], [2, 0]], {"bipartite": True}, [(0, 1, 2), (1, 0, 2)], True, False),
        ([[True, False, True]], {}, [(0, 0, 1), (0, 2, 1)], True, False),
    ],
)
def test_matrices(form, matrix, given, rows, bipartite, directed):
    implied = {"bipartite": bipartite, "directed": directed}
    assert rows_of(form(np.array(matrix)), **given) == (rows, implied)


@pytest.mark.parametrize(
    "labels",
    [
        {0: "a", 1: "b"},
        {0: ["a"], 1: {"b"}},
        pd.Series(["b", "a"], [1, 0]).astype("category"),
        np.array(["a", "b"]),
        ["a", "b"],
        pl.Series(["a", "b"]),
        {"id": [0, 1], "label": ["a", "b"]},
        pl.DataFrame({"id": [0, 1], "label": ["a", "b"]}),
    ],
)
def test_labels(labels):
    assert {row["id"]: row["label"] for row in label_rows(labels).to_pylist()} == {0: "a", 1: "b"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LINE(learningRate=-1), "^learningRate must be a number"),
        (lambda: LINE(dims=3), "Did you mean 'dim'"),
        (lambda: LINE(src_col="a"), "write srcCol"),
        (lambda: LINE().setHandleInvalid("drop"), "^handleInvalid must be error or skip"),
        (lambda: LINE(window="3d").fit(PAIRS), "^window needs timeCol"),
        (lambda: LINE().fit(), "There are no edges"),
        (lambda: LINE().fit([(1, 2)]), "A list could be pairs or a matrix"),
        (lambda: LINE().fit(3), "int is not a table"),
        (lambda: LINE(bipartite=False).fit(sparse.eye(2, 3)), "needs bipartite=True"),
    ],
)
def test_errors_name_parameters(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("flags", "python"),
    [
        ("Add --from-scratch to start", "Add fromScratch=True to start"),
        ("add --id-type string.", "add idType='string'."),
        ("Raise --samples or --dim", "Raise samples or dim"),
        ("--directed was False", "directed was False"),
        ("with --type user or --type item.", "with side='user' or side='item'."),
        ("(--max-noise 0.15)", "(maxNoise=0.15)"),
        ("use --test-where.", "use test_where."),
        ("no vertex '--dim'; see spark-submit's --jars", None),
    ],
)
def test_flags_in_python_terms(flags, python):
    assert in_python_terms(flags, ["test_where"]) == (python or flags)


def test_every_flag_in_a_message_has_a_python_name():
    calls, left = (evaluate_links, LINEModel.evaluate, LINE.tune), set()
    parameters = [name for call in calls for name in inspect.signature(call).parameters]
    for file in (ROOT / "line_spark").rglob("*.py"):
        tree = ast.parse(file.read_text())
        docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
        for node in ast.walk(tree) if "cli" not in file.parts else []:
            if isinstance(node, ast.Constant) and node not in docstrings:
                left |= {
                    *re.findall(r"--[a-z][a-z-]+", in_python_terms(str(node.value), parameters))
                }
    assert left == {"--packages", "--jars", "--config"}  # of spark-submit, and of `train`


def test_signatures_list_the_real_parameters():
    dim = inspect.signature(LINE).parameters["dim"]
    assert (dim.annotation, dim.default) == (int, 128)
    shown = pydoc.render_doc(LINE, renderer=pydoc.plaintext)
    assert "weightCol: str | None = None" in shown
    assert "halfLife: halve a row's weight for each such time before asOf" in shown
    for owner in (LINE, LINEModel, Embeddings):
        for name in [
            "__init__",
            "open",
            "fit",
            "tune",
            "evaluate",
            "report",
            "recommend",
            "similar",
            "infer",
        ]:
            signature = inspect.signature(getattr(owner, name, evaluate_links))
            assert "**" not in str(signature), name


def test_params_may_be_set_in_any_order():
    line = LINE().setWindow("3d").setTimeCol("at").setDim(np.int64(8))
    assert (line.getWindow(), line.getDim(), line.getSamples()) == ("3d", 8, None)
    assert line.setDim(None).getDim() == 128
