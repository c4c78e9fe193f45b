"""Tables and graphs that are Python objects, as Arrow tables. It needs no Spark.

Their libraries are optional, so an object is recognised by what it can do.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.like_version import stored_options
from line_spark.log import log
from line_spark.store.version import Version

Path = str | os.PathLike[str]
_NOT_ONE_TYPE = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


@dataclass(frozen=True)
class EdgeRows:
    rows: pa.Table
    implied: dict[str, bool] = field(default_factory=dict)  # settings, such as `directed`


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_spark_frame(value: Any) -> bool:
    return hasattr(type(value), "mapInArrow")


def as_arrow(table: Any) -> pa.Table:
    """From pandas, Polars, Arrow, Spark, or a mapping of names to columns."""
    if is_spark_frame(table):
        return table.toArrow() if hasattr(type(table), "toArrow") else as_arrow(table.toPandas())
    if hasattr(table, "iloc") and table.ndim == 2:
        named = [name for name in table.index.names if name and name not in table.columns]
        table = table.reset_index(named) if named else table
        names = [*map(str, table.columns)]
        return pa.table([as_column(values) for _, values in table.items()], names)
    if isinstance(table, Mapping):
        return pa.table({str(name): as_column(values) for name, values in table.items()})
    if hasattr(table, "collect_schema"):  # Polars, lazy or not
        return table.lazy().collect().to_arrow()
    if hasattr(table, "__arrow_c_stream__"):
        return pa.table(table)
    raise InputError(
        f"A {type(table).__name__} is not a table. Give a pandas, Polars, Arrow or Spark table, "
        "a dict of columns, or a path."
    )


def as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Values of several types, or of none that Parquet has, become text, as they would in a file."""
    try:
        typed = pa.array(values, from_pandas=True)
        pq.write_table(pa.table({"values": typed[:0]}), pa.MockOutputStream())
        return typed
    except _NOT_ONE_TYPE:
        import pandas as pd

        cells = pd.Series(list(values), dtype=object)
        return pa.array(cells.map(str).where(cells.notna()), pa.string(), from_pandas=True)


def edge_rows(graph: Any, given: Mapping[str, Any]) -> EdgeRows:
    """From a table, a networkx graph or a scipy sparse matrix. `given` are the user's settings."""
    if hasattr(type(graph), "is_multigraph"):
        return _from_networkx(graph, given)
    if hasattr(type(graph), "tocoo"):
        return _from_matrix(graph, given)
    if isinstance(graph, np.ndarray | Sequence):
        raise InputError(
            f"A {type(graph).__name__} could be pairs or a matrix. Give pairs as "
            'pandas.DataFrame(pairs, columns=["src", "dst"]), and a matrix as a scipy.sparse one.'
        )
    return EdgeRows(as_arrow(graph))


def rows_like(
    version: Version, graph: Any, relation: str | None, columns: Mapping[str, Any]
) -> Any:
    """A graph in memory as a table, read as the version's was. A path or a DataFrame stays as it is."""
    if graph is None or is_path(graph) or is_spark_frame(graph):
        return graph
    kind = version.schema.relation(relation or version.schema.names[0])
    shape = {"bipartite": not kind.within_type, "directed": kind.directed}
    given = {name: value for name, value in columns.items() if value}
    return edge_rows(graph, stored_options(version, kind.name) | shape | given).rows


def _from_networkx(graph: Any, given: Mapping[str, Any]) -> EdgeRows:
    """Each attribute of the edges is a column. As in networkx, a missing weight is 1."""
    src, dst, weight = _column_names(given)
    edges, directed = list(graph.edges(data=True)), given.get("directed", graph.is_directed())
    if not edges:
        raise InputError("The graph has no edges.")
    if given.get("bipartite") and not graph.is_directed():
        edges = _from_first_side(graph, edges)
    elif directed and not graph.is_directed():
        edges += [(target, source, attributes) for source, target, attributes in edges]
    ids, place = node_ids(list(graph)), {node: at for at, node in enumerate(graph)}
    if isolated := sum(not degree for _, degree in graph.degree):
        log.warning(f"{isolated:,} nodes have no edge, and so get no vector from the graph.")
    columns = {
        str(name): as_column([each.get(name, 1 if name == weight else None) for *_, each in edges])
        for name in dict.fromkeys(name for *_, attributes in edges for name in attributes)
    }
    ends = {
        name: ids.take([place[edge[end]] for edge in edges]) for end, name in enumerate([src, dst])
    }
    return EdgeRows(pa.table(columns | ends), {"directed": directed})


def node_ids(nodes: Sequence[Any]) -> pa.Array:
    """Integers if all are, and else each node as `str` writes it."""
    if all(isinstance(node, int | np.integer) and -(2**63) <= node < 2**63 for node in nodes):
        return pa.array([int(node) for node in nodes], pa.int64())
    texts: dict[str, Any] = {}
    for node in nodes:
        if (other := texts.setdefault(str(node), node)) is not node:
            raise InputError(f"{other!r} and {node!r} would have the same id. Rename one.")
    return pa.array(list(texts), pa.string())


def _from_first_side(graph: Any, edges: list[Any]) -> list[Any]:
    """An undirected graph lists an edge's ends in any order."""
    sides = dict(graph.nodes(data="bipartite"))
    for one, other, _ in edges:
        if {sides[one], sides[other]} != {0, 1}:
            raise InputError(
                f"With --bipartite, one end of each edge needs the node attribute bipartite=0 and "
                f"the other bipartite=1, but {one!r} has {sides[one]} and {other!r} has {sides[other]}."
            )
    return [(v, u, each) if sides[u] else (u, v, each) for u, v, each in edges]


def _from_matrix(matrix: Any, given: Mapping[str, Any]) -> EdgeRows:
    """Ids are the numbers of the rows and the columns, and the entries are the weights."""
    if matrix.ndim != 2 or np.iscomplexobj(matrix):
        raise InputError("A matrix must have two dimensions, and real entries.")
    is_square = matrix.shape[0] == matrix.shape[1]
    if not (is_square or given.get("bipartite", True)):
        raise InputError("The matrix is not square, so it needs --bipartite.")
    matrix, bipartite = matrix.tocsr(), given.get("bipartite", not is_square)
    is_symmetric = not bipartite and not (matrix != matrix.T).nnz
    directed = given.get("directed", not (bipartite or is_symmetric))
    entries = matrix.tocoo()
    kept = entries.data != 0
    if is_symmetric and not directed:  # each edge is there twice
        kept &= entries.row <= entries.col
    columns = [ends[kept].astype(np.int64) for ends in (entries.row, entries.col)]
    rows = pa.table([*columns, entries.data[kept].astype(np.float64)], _column_names(given))
    return EdgeRows(rows, {"bipartite": bipartite, "directed": directed})


def _column_names(given: Mapping[str, Any]) -> list[str]:
    names = {"src_col": Settings.src_col, "dst_col": Settings.dst_col, "weight_col": "weight"}
    return [given.get(option) or default for option, default in names.items()]


def label_rows(labels: Any) -> pa.Table:
    """`id` and `label`, from a table, a mapping or a Series by id, or an array by vertex number.

    A vertex's label may be a list or a set of them.
    """
    is_series = hasattr(labels, "iloc") and labels.ndim == 1
    if is_series or (isinstance(labels, Mapping) and not {"id", "label"} <= labels.keys()):
        pairs = labels.items()
    elif isinstance(labels, np.ndarray | Sequence) or hasattr(
        labels, "dtype"
    ):  # a Polars Series too
        if len(getattr(labels, "shape", [0])) != 1:
            raise InputError("An array of labels must have one for each vertex, in one dimension.")
        pairs = enumerate(labels)
    else:
        return as_arrow(labels)
    flat = [
        (str(id_) if isinstance(id_, tuple) else id_, label)
        for id_, own in pairs
        for label in (own if isinstance(own, list | set | frozenset | np.ndarray) else [own])
    ]
    if not flat:
        raise InputError("There are no labels.")
    return as_arrow({"id": [id_ for id_, _ in flat], "label": [label for _, label in flat]})
