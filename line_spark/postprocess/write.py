"""Writing a version's two tables, with a file of each for every partition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from line_spark.array_files import StoredArray
from line_spark.config import Settings
from line_spark.kernels.quantize import as_floats
from line_spark.postprocess.drift import measure_drift, parents_anchors
from line_spark.postprocess.embedding import OrderEmbedding, PartitionEmbedding
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import VertexIds, hash_prefix
from line_spark.preprocess.lookup import Lookup, raw_columns
from line_spark.preprocess.signatures import neighbours_keys, signatures_of
from line_spark.records import fields_of
from line_spark.spark.shuffle import Inbox
from line_spark.spark.tasks import TaskRunner
from line_spark.store.publishing import Draft
from line_spark.store.tables import (
    ARROW_IDS,
    EMBEDDINGS,
    MODEL,
    SIDES,
    appending,
    as_bytes,
    as_lists,
    row_groups,
)
from line_spark.train.locality import CLUSTER
from line_spark.train.negatives import negative_weight

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Output:
    draft: Draft
    run: str
    id_type: str
    settings: Settings
    clusters: list[StoredArray]  # by partition, or none


def write_tables(
    tasks: TaskRunner, trained_on: Graph, embeddings: Sequence[OrderEmbedding], output: Output
) -> list[list[int]]:
    """Returns the first and the last hash prefix in each file."""
    keys = neighbours_keys(trained_on)
    return tasks.map(
        "write the tables", trained_on.partitions, _write, trained_on, keys, embeddings, output
    )


def id_columns(vertices: VertexIds, id_type: str, two_sided: bool) -> dict[str, pa.Array]:
    ids = {"id": vertices.ids.cast(ARROW_IDS[id_type])}
    return ids | {"side": pa.array(SIDES).take(vertices.sides)} if two_sided else ids


def _write(
    partition: int, graph: Graph, keys: Inbox, embeddings: Sequence[OrderEmbedding], output: Output
) -> list[int]:
    vertices, version, parent = graph.vertices(partition), output.draft.version, output.draft.parent
    ids = id_columns(vertices, output.id_type, graph.two_sided)
    orders = [PartitionEmbedding(each, partition) for each in embeddings]
    facts = fields_of(signatures_of(graph.lists(partition), vertices, keys))
    if output.clusters:
        facts[CLUSTER] = output.clusters[partition].read()
    names = ["vector", "query", "target"] if output.settings.links else ["vector"]
    before = parents_anchors(Lookup(parent, vertices), names) if parent else None
    with (
        appending(version.file(MODEL, partition), output.run) as add_to_model,
        appending(version.file(EMBEDDINGS, partition), output.run) as add_to_embeddings,
    ):
        for group in row_groups(len(vertices)):
            raw = {
                name: each.raw(table, group)
                for each in orders
                for table, name in enumerate(raw_columns(each.order))
            }
            degrees, own_ids = vertices.degrees[group], _rows_of(ids, group)
            vector = {"vector": np.hstack([each.published(group) for each in orders])}
            links = _link_vectors(raw, degrees, output.settings) if output.settings.links else {}
            drift, anchors = measure_drift(before, group, vector | links)
            model = _rows_of(facts, group) | raw | anchors
            add_to_model(pa.table(own_ids | _as_arrow(model, as_bytes)))
            columns = vector | {"degree": degrees, "drift": drift} | links
            add_to_embeddings(pa.table(own_ids | _as_arrow(columns, as_lists)))
    return hash_prefix(vertices.keys[[0, -1]]).tolist()


def _rows_of(columns: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def _as_arrow(columns: Columns, matrix_as: Callable[[np.ndarray], pa.Array]) -> dict[str, pa.Array]:
    return {
        name: matrix_as(rows) if rows.ndim == 2 else pa.array(rows)
        for name, rows in columns.items()
    }


def _link_vectors(raw: Columns, degrees: np.ndarray, settings: Settings) -> Columns:
    """query . target = the orders' mean score, plus the popularity that negatives divided out."""
    # First order cannot tell which way an arc points.
    orders = settings.orders[-1:] if settings.one_way else settings.orders
    query = [as_floats(raw[raw_columns(order)[0]]) / len(orders) for order in orders]
    target = [as_floats(raw[raw_columns(order)[-1]]) for order in orders]
    popularity = np.log(negative_weight(degrees)).astype(np.float32)[:, None]
    return {
        "query": np.hstack([*query, np.ones_like(popularity)]),
        "target": np.hstack([*target, popularity]),
    }
