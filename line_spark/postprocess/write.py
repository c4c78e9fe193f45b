"""Writing a version's two tables, a part to a task."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.kernels.sampling import negative_weight
from line_spark.postprocess.drift import measure_drift
from line_spark.postprocess.smooth import Half
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import region_of
from line_spark.preprocess.lookup import raw_tables
from line_spark.preprocess.signatures import signatures
from line_spark.spark.packs import Parcel
from line_spark.spark.tasks import Crew
from line_spark.store.tables import ARROW_IDS, EMBEDDINGS, MODEL, SIDES, as_bytes, as_lists
from line_spark.store.version import Version


def write_tables(
    crew: Crew,
    version: Version,
    run: str,
    graph: Graph,
    halves: Sequence[Half],
    parent: Version | None,
    settings: Settings,
    id_type: str,
) -> list[list[int]]:
    """Returns the first and last region of keys in each part."""
    return crew.map(
        graph.layout.parts, _write_part, version, run, graph, halves, parent, settings, id_type
    )


def id_columns(vertices: Parcel, id_type: str, two_sided: bool) -> dict[str, pa.Array]:
    ids = {"id": vertices["id"].cast(ARROW_IDS[id_type])}
    return ids | {"side": pa.array(SIDES).take(vertices["side"])} if two_sided else ids


def _write_part(
    part: int,
    _: Location,
    version: Version,
    run: str,
    graph: Graph,
    halves: Sequence[Half],
    parent: Version | None,
    settings: Settings,
    id_type: str,
) -> list[int]:
    vertices = graph.part(part)
    ids, degree = id_columns(vertices, id_type, graph.two_sided), vertices["degree"]
    raw: dict[str, np.ndarray] = {}
    for half in halves:
        name, *context = raw_tables(half.model.start.order)
        raw |= {name: half.raw(part)} | {name: half.model.contexts(part) for name in context}
    published = {"vector": np.hstack([half.published(part) for half in halves])}
    published |= _link_vectors(raw, degree, settings) if settings.links else {}
    drift, anchors = measure_drift(parent, vertices, published)

    model = {"degree": degree, "count": vertices["count"]} | signatures(graph, part) | raw | anchors
    model = {name: as_bytes(rows) if rows.ndim == 2 else rows for name, rows in model.items()}
    version.write(MODEL, part, pa.table(ids | model), run)
    del raw, anchors, model
    columns = {"vector": as_lists(published.pop("vector")), "degree": degree, "drift": drift}
    links = {name: as_lists(rows) for name, rows in published.items()}
    version.write(EMBEDDINGS, part, pa.table(ids | columns | links), run)
    return region_of(vertices["key"][[0, -1]]).tolist()


def _link_vectors(
    raw: dict[str, np.ndarray], degree: np.ndarray, settings: Settings
) -> dict[str, np.ndarray]:
    """query . target = the orders' mean score, plus the popularity that negatives divided out."""
    # First order cannot tell which way an arc points.
    orders = settings.orders[-1:] if settings.one_way else settings.orders
    query = [raw[raw_tables(order)[0]] / len(orders) for order in orders]
    target = [raw[raw_tables(order)[-1]] for order in orders]
    popularity = np.log(negative_weight(degree)).astype(np.float32)[:, None]
    return {
        "query": np.hstack([*query, np.ones_like(popularity)]),
        "target": np.hstack([*target, popularity]),
    }
