"""Writing the vertices that have features and no edges, as further files of a version."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.array_files import Stored
from line_spark.features.join import Features
from line_spark.features.regression import predict
from line_spark.features.rows import FeatureRows
from line_spark.kernels.quantize import as_halves
from line_spark.postprocess.drift import anchors_to_continue, measure_drift
from line_spark.postprocess.links import LinkEmbedding
from line_spark.postprocess.write import Output, as_arrow, id_columns
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import hash_prefix
from line_spark.preprocess.lookup import Lookup
from line_spark.records import take
from line_spark.spark.tasks import TaskRunner
from line_spark.store.feature_model import FeatureModel
from line_spark.store.tables import (
    EMBEDDINGS,
    FROM_FEATURES,
    MODEL,
    appending,
    as_bytes,
    as_lists,
    row_groups,
)


def write_edgeless(
    tasks: TaskRunner, graph: Graph, features: Features, links: LinkEmbedding | None, output: Output
) -> list[list[int]]:
    """Returns the first and the last hash prefix in each file."""
    if not (stored := features.edgeless_rows):
        return []
    return tasks.map(
        "write vertices without edges", len(stored), _write, graph, stored, links, output
    )


def _write(
    number: int,
    graph: Graph,
    stored: list[Stored[FeatureRows]],
    links: LinkEmbedding | None,
    output: Output,
) -> list[int]:
    rows, version, parent = stored[number].read(), output.draft.version, output.draft.parent
    model, part = FeatureModel.of(version), graph.partitions + number
    before = anchors_to_continue(Lookup(parent, rows, edgeless=True), links) if parent else None
    schemas = {}
    for table in (MODEL, EMBEDDINGS):
        with version.file(table, 0).reader() as stream:
            schemas[table] = pq.read_schema(stream)
    with (
        appending(version.file(MODEL, part), output.run) as add_to_model,
        appending(version.file(EMBEDDINGS, part), output.run) as add_to_embeddings,
    ):
        for group in row_groups(len(rows)):
            some = take(rows, np.arange(group.start, group.stop))
            ids = id_columns(some, output.id_type, graph.schema, output.id_types)
            found = predict(some, model, links.trained.model.kind.columns if links else ())
            raw = {name: as_halves(each) for name, each in found.links.items()}
            published = {"vector": found.vector}
            if links:
                in_weights = np.zeros((len(some), len(graph.schema.relations)))
                published |= links.columns(raw, found.degrees, in_weights)
            drift, anchors = measure_drift(before, group, published)
            published |= {"drift": drift, "made_from": np.full(len(some), FROM_FEATURES)}
            add_to_model(_padded(ids | as_arrow(raw | anchors, as_bytes), schemas[MODEL]))
            add_to_embeddings(_padded(ids | as_arrow(published, as_lists), schemas[EMBEDDINGS]))
    return hash_prefix(rows.keys[[0, -1]]).tolist()


def _padded(columns: dict[str, pa.Array], schema: pa.Schema) -> pa.Table:
    """With zeros for all that comes from edges: the degree, the signatures and the orders' rows."""
    count = len(columns["id"])

    def zeros(kind: pa.DataType) -> pa.Array:
        data = pa.py_buffer(bytes(count * kind.byte_width))
        return pa.Array.from_buffers(kind, count, [None, data])

    arrays = [columns[each.name] if each.name in columns else zeros(each.type) for each in schema]
    return pa.table(arrays, schema=schema)
