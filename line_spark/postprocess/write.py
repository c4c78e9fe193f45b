"""Writing a version's two tables, with a file of each for every partition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.array_files import StoredArray
from line_spark.config import Settings
from line_spark.postprocess.drift import anchors_to_continue, measure_drift
from line_spark.postprocess.embedding import OrderEmbedding, PartitionEmbedding, RawRows
from line_spark.postprocess.links import LinkEmbedding
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import VertexIds, hash_prefix
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.signatures import neighbours_keys, signatures_of
from line_spark.records import fields_of
from line_spark.schema import Schema
from line_spark.spark.shuffle import Inbox
from line_spark.spark.tasks import TaskRunner
from line_spark.store.publishing import Draft
from line_spark.store.tables import (
    ARROW_IDS,
    EMBEDDINGS,
    FROM_NEIGHBOURS,
    INTEGER_ID,
    MODEL,
    TRAINED,
    appending,
    as_bytes,
    as_lists,
    row_groups,
)
from line_spark.train.locality import CLUSTER

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Output:
    draft: Draft
    run: str
    id_type: str
    id_types: dict[str, str]  # by named type
    settings: Settings
    clusters: list[StoredArray]  # by partition, or none


@dataclass(frozen=True)
class Finished:
    """A run's models, ready to be written."""

    orders: list[OrderEmbedding]
    links: LinkEmbedding | None
    # For a partition, a function from some of its vertices to the features' part of their vectors.
    features: Callable[[int], Callable[[slice], np.ndarray]] | None = None


def write_tables(
    tasks: TaskRunner, trained_on: Graph, finished: Finished, output: Output
) -> list[list[int]]:
    """Returns the first and the last hash prefix in each file."""
    keys = neighbours_keys(trained_on)
    return tasks.map(
        "write the tables", trained_on.partitions, _write, trained_on, keys, finished, output
    )


def id_columns(
    vertices: VertexIds, id_type: str, schema: Schema, id_types: dict[str, str]
) -> dict[str, pa.Array]:
    """Where only some types have text for ids, the others' are also in `integer_id`."""
    columns = {"id": vertices.ids.cast(ARROW_IDS[id_type])}
    if schema.type_column:
        columns[schema.type_column] = pa.array(schema.types).take(vertices.sides)
    is_integer = np.array([id_types.get(name, "string") != "string" for name in schema.types])
    if id_type == "string" and is_integer.any():
        integers = pc.if_else(is_integer[vertices.sides], columns["id"], None)
        columns[INTEGER_ID] = integers.cast(pa.int64())
    return columns


def _write(
    partition: int, graph: Graph, keys: Inbox, finished: Finished, output: Output
) -> list[int]:
    vertices, version, parent = graph.vertices(partition), output.draft.version, output.draft.parent
    ids = id_columns(vertices, output.id_type, graph.schema, output.id_types)
    orders = [PartitionEmbedding(each, partition) for each in finished.orders]
    models = [each.raw for each in orders]
    parts: list[Callable[[slice], np.ndarray]] = [each.published for each in orders]
    if finished.features:
        parts.append(finished.features(partition))
    is_trained = np.any([each.is_trained for each in models], axis=0)
    if finished.links:
        models.append(RawRows(finished.links.trained.model, finished.links.diagnostics, partition))
    facts = fields_of(signatures_of(graph.lists(partition), vertices, keys))
    if output.clusters:
        facts[CLUSTER] = output.clusters[partition].read()
    in_weights = graph.in_weights(partition) if graph.relations else None
    before = anchors_to_continue(Lookup(parent, vertices), finished.links) if parent else None
    with (
        appending(version.file(MODEL, partition), output.run) as add_to_model,
        appending(version.file(EMBEDDINGS, partition), output.run) as add_to_embeddings,
    ):
        for group in row_groups(len(vertices)):
            raw = {name: rows for each in models for name, rows in each.columns(group).items()}
            degrees, own_ids = vertices.degrees[group], _rows_of(ids, group)
            vector = {"vector": np.hstack([part(group) for part in parts])}
            own = None if in_weights is None else in_weights[group]
            links = finished.links.columns(raw, degrees, own) if finished.links else {}
            drift, anchors = measure_drift(before, group, vector | links)
            model = _rows_of(facts, group) | raw | anchors
            add_to_model(pa.table(own_ids | as_arrow(model, as_bytes)))
            columns = vector | {"degree": degrees, "drift": drift} | links
            columns["made_from"] = np.where(is_trained[group], TRAINED, FROM_NEIGHBOURS)
            add_to_embeddings(pa.table(own_ids | as_arrow(columns, as_lists)))
    return hash_prefix(vertices.keys[[0, -1]]).tolist()


def _rows_of(columns: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def as_arrow(columns: Columns, matrix_as: Callable[[np.ndarray], pa.Array]) -> dict[str, pa.Array]:
    return {
        name: matrix_as(rows) if rows.ndim == 2 else pa.array(rows)
        for name, rows in columns.items()
    }
