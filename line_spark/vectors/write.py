"""Writing a version's two tables, a part to a task."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from line_spark.exchange.packs import Parcel, read_parcel
from line_spark.exchange.tasks import Crew
from line_spark.graph.ids import region_of
from line_spark.graph.known import raw_tables
from line_spark.graph.parts import Graph
from line_spark.graph.signatures import signatures
from line_spark.kernels.sampling import negative_weight
from line_spark.kernels.sparse import unit
from line_spark.settings import Settings
from line_spark.storage import Location
from line_spark.store.version import (
    ARROW_IDS,
    EMBEDDINGS,
    MODEL,
    SIDES,
    Version,
    as_bytes,
    as_lists,
)
from line_spark.training.refresh import Changes
from line_spark.vectors.finish import Half

NEW_DRIFT = 2.0  # the largest there is, so that `drift > threshold` also picks new vertices


def write_tables(
    crew: Crew,
    version: Version,
    graph: Graph,
    halves: Sequence[Half],
    changes: Changes | None,
    settings: Settings,
    id_type: str,
) -> list[list[int]]:
    """Returns the first and last region of keys in each part."""
    return crew.map(
        graph.layout.parts, _write_part, version, graph, halves, changes, settings, id_type
    )


def id_columns(vertices: Parcel, id_type: str, two_sided: bool) -> dict[str, pa.Array]:
    ids = {"id": vertices["id"].cast(ARROW_IDS[id_type])}
    return ids | {"side": pa.array(SIDES).take(vertices["side"])} if two_sided else ids


def _write_part(
    part: int,
    _: Location,
    version: Version,
    graph: Graph,
    halves: Sequence[Half],
    changes: Changes | None,
    settings: Settings,
    id_type: str,
) -> list[int]:
    vertices = graph.part(part)
    ids, degree = id_columns(vertices, id_type, graph.two_sided), vertices["degree"]
    raw: dict[str, np.ndarray] = {}
    for half in halves:
        name, *context = raw_tables(half.model.start.order)
        raw |= {name: half.raw(part)} | {name: half.model.contexts(part) for name in context}
    marks = signatures(graph, part)
    model = {"degree": degree, "count": vertices["count"], "neighbours": marks["neighbours"]}
    model |= {name: as_bytes(rows) for name, rows in {"sketch": marks["sketch"], **raw}.items()}
    version.write(MODEL, part, pa.table(ids | model))
    links = _link_vectors(raw, degree, settings) if settings.links else {}
    del raw, model

    vectors = np.hstack([half.published(part) for half in halves])
    drift = np.full(len(vectors), NEW_DRIFT, np.float32)
    if changes:
        before = read_parcel(changes.vertices[part], 0, ["known", "vector"])
        cosine = np.einsum("ij,ij->i", unit(before["vector"]), unit(vectors))
        drift = np.where(before["known"], np.maximum(0, 1 - cosine), drift)
    columns = {"vector": as_lists(vectors), "degree": degree, "drift": drift}
    version.write(EMBEDDINGS, part, pa.table(ids | columns | links))
    return region_of(vertices["key"][[0, -1]]).tolist()


def _link_vectors(
    raw: dict[str, np.ndarray], degree: np.ndarray, settings: Settings
) -> dict[str, pa.Array]:
    """query . target = the orders' mean score, plus the popularity that negatives divided out."""
    # First order cannot tell which way an arc points.
    orders = settings.orders[-1:] if settings.one_way else settings.orders
    query = [raw[raw_tables(order)[0]] / len(orders) for order in orders]
    target = [raw[raw_tables(order)[-1]] for order in orders]
    popularity = np.log(negative_weight(degree)).astype(np.float32)[:, None]
    return {
        "query": as_lists(np.hstack([*query, np.ones_like(popularity)])),
        "target": as_lists(np.hstack([*target, popularity])),
    }
