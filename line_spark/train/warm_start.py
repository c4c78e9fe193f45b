"""Continuing from a parent version: how long to train, and where every row starts."""

import numpy as np

from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.quantize import encoded
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Column, Graph
from line_spark.preprocess.lookup import fetch_known, raw_tables, start_table
from line_spark.preprocess.neighbours import neighbour_means, send_rows
from line_spark.spark.packs import read_parcel, write_pack
from line_spark.spark.tasks import Crew
from line_spark.store.tables import MODEL
from line_spark.store.version import Version
from line_spark.train.model import Start

_SAMPLE_SHARE, _RATE_SHARE = 0.2, 0.4  # of a cold run's, when little has changed
_SHRINK = 0.8  # without it, norms grow with every refresh and accuracy falls


def samples_for(cold_samples: int, restarted_share: float) -> int:
    return int(cold_samples * min(1, max(_SAMPLE_SHARE, 1.5 * restarted_share)))


def rate_share(restarted_share: float, cold_runs: float) -> float:
    """Beyond a cold run's samples, steps shrink, or more samples would wander out of the space."""
    return max(_RATE_SHARE, restarted_share) / max(1, cold_runs)


def require_compatible(parent: Version, settings: Settings, id_type: str) -> None:
    differences = [
        f"{flag(name)} was {getattr(parent.settings, name)} and is now {getattr(settings, name)}"
        for name in ("dim", "order", "directed", "bipartite", "smooth")
        if getattr(parent.settings, name) != getattr(settings, name)
    ]
    if (parent.manifest.id_type == "string") != (id_type == "string"):
        differences.append(f"the id type was {parent.manifest.id_type} and is now {id_type}")
    if not parent.manifest.stored_vertices:
        differences.append("all its vertices were forgotten")
    if differences:
        raise InputError(
            f"Cannot continue from the version '{parent.name}': {'; '.join(differences)}.\n"
            "Add --from-scratch to start a new space, or use another --output."
        )


def inherit(crew: Crew, graph: Graph, diff: GraphDiff, cold: Start) -> Column:
    """The start of each range: the parent's row, or else the neighbours' mean, or else random."""
    passing, parts, names = crew.within("inherited"), graph.layout.parts, raw_tables(cold.order)
    sent = {name: passing.map(parts, _send_kept, graph, diff, name) for name in names}
    starts = crew.map(cold.order * parts, _start_range, graph, cold, sent)
    passing.folder.delete()
    return starts


def _send_kept(
    part: int, folder: Location, graph: Graph, diff: GraphDiff, name: str
) -> tuple[Location, Location]:
    rows = fetch_known(diff.parent, MODEL, [name], graph.part(part))[name] * np.float32(_SHRINK)
    rows[read_parcel(diff.vertices[part], 0, ["restarted"])["restarted"]] = 0
    return write_pack(folder, [{"rows": rows}]), send_rows(folder, graph, part, encoded(rows))


def _start_range(
    index: int,
    folder: Location,
    graph: Graph,
    cold: Start,
    sent: dict[str, list[tuple[Location, Location]]],
) -> Location:
    table, part = divmod(index, graph.layout.parts)
    rows = read_parcel(sent[raw_tables(cold.order)[table]][part][0])["rows"].copy()
    if (missing := ~rows.any(axis=1)).any():
        mail = [pack for _, pack in sent[start_table(cold.order, table, graph.two_sided)]]
        rows[missing] = neighbour_means(graph, part, mail)[missing]
    places = np.flatnonzero(~rows.any(axis=1))
    rows[places] = cold.rows(index, places)
    return write_pack(folder, [{"rows": rows}])
