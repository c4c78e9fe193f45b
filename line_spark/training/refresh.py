"""Continuing from a parent version: who changed, and where every row starts."""

from dataclasses import dataclass

import numpy as np

from line_spark.errors import InputError
from line_spark.exchange.packs import read_parcel, write_pack
from line_spark.exchange.tasks import Crew
from line_spark.graph.known import fetch_known, raw_tables, start_table
from line_spark.graph.neighbours import neighbour_means, send_rows
from line_spark.graph.parts import Column, Graph
from line_spark.graph.signatures import share_kept, signatures
from line_spark.kernels.merge import encoded
from line_spark.settings import Settings, flag
from line_spark.storage import Location
from line_spark.store.version import EMBEDDINGS, MODEL, Version
from line_spark.training.model import Start

SAMPLE_SHARE = 0.2  # of a cold run's, when little has changed
RATE_SHARE = 0.4
_SHRINK = 0.8  # without it, norms grow with every refresh and accuracy falls
_FOCUS_CHANGED, _FOCUS_RESTARTED = 1.5, 5.0


@dataclass(frozen=True)
class Changes:
    parent: Version
    vertices: Column  # known, unchanged, restarted, focus, and the published vector before
    added: int
    removed: int
    changed: int
    restarted: int  # new, or with mostly new neighbours


def require_compatible(parent: Version, settings: Settings, id_type: str) -> None:
    differences = [
        f"{flag(name)} was {getattr(parent.settings, name)} and is now {getattr(settings, name)}"
        for name in ("dim", "order", "directed", "bipartite")
        if getattr(parent.settings, name) != getattr(settings, name)
    ]
    if (parent.manifest["id_type"] == "string") != (id_type == "string"):
        differences.append(f"the id type was {parent.manifest['id_type']} and is now {id_type}")
    if parent.manifest.get("forgotten") == parent.manifest["vertices"]:
        differences.append("all its vertices were forgotten")
    if differences:
        raise InputError(
            f"Cannot continue from the version '{parent.name}': {'; '.join(differences)}.\n"
            "Add --from-scratch to start a new space, or use another --output."
        )


def compare(crew: Crew, graph: Graph, parent: Version) -> Changes:
    packs, counts = zip(*crew.map(graph.layout.parts, _compare_part, graph, parent), strict=True)
    known, changed, restarted = np.sum(counts, axis=0).tolist()
    before = parent.manifest["vertices"] - parent.manifest.get("forgotten", 0)
    return Changes(parent, packs, graph.layout.vertices - known, before - known, changed, restarted)


def _compare_part(
    part: int, folder: Location, graph: Graph, parent: Version
) -> tuple[Location, list[int]]:
    now = graph.part(part) | signatures(graph, part)
    before = fetch_known(parent, MODEL, ["count", "neighbours", "sketch"], now)
    known = before["known"]
    unchanged = known & (now["neighbours"] == before["neighbours"])
    restarted = ~known | (share_kept(now, before) < 0.5)
    status = {
        "known": known,
        "unchanged": unchanged,
        "restarted": restarted,
        "focus": np.select([restarted, ~unchanged], [_FOCUS_RESTARTED, _FOCUS_CHANGED], 1.0),
        "vector": fetch_known(parent, EMBEDDINGS, ["vector"], now)["vector"],
    }
    return write_pack(folder, [status]), [
        int(known.sum()),
        int((known & ~unchanged).sum()),
        int(restarted.sum()),
    ]


def inherit(crew: Crew, graph: Graph, changes: Changes, cold: Start) -> Column:
    """The start of each range: the parent's row, or else the neighbours' mean, or else random."""
    passing, parts, names = crew.within("inherited"), graph.layout.parts, raw_tables(cold.order)
    sent = {name: passing.map(parts, _send_kept, graph, changes, name) for name in names}
    starts = crew.map(cold.order * parts, _start_range, graph, cold, sent)
    passing.folder.delete()
    return starts


def _send_kept(
    part: int, folder: Location, graph: Graph, changes: Changes, name: str
) -> tuple[Location, Location]:
    rows = fetch_known(changes.parent, MODEL, [name], graph.part(part))[name] * np.float32(_SHRINK)
    rows[read_parcel(changes.vertices[part], 0, ["restarted"])["restarted"]] = 0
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
