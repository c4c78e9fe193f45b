"""How tonight's graph differs from the parent version's."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from line_spark.fs import Location
from line_spark.preprocess.edge_auc import InnerEdges, Wins, auc_of, count_wins
from line_spark.preprocess.graph import Column, Graph
from line_spark.preprocess.holdout import FEWEST_TO_SCORE, are_candidates
from line_spark.preprocess.ids import keys_of
from line_spark.preprocess.lookup import fetch_known, raw_tables
from line_spark.preprocess.signatures import (
    FILTER_BYTES,
    are_new,
    chances_to_tell,
    may_hold,
    neighbours_kept,
    signatures,
)
from line_spark.spark.packs import Parcel, take, write_pack
from line_spark.spark.tasks import Crew
from line_spark.store.figures import Auc, GraphFigures, Totals
from line_spark.store.tables import EMBEDDINGS, MODEL
from line_spark.store.version import Version

_FOCUS_CHANGED, _FOCUS_RESTARTED = 1.5, 5.0  # how much more often such a vertex is sampled
_HUB_NEW_NEIGHBOURS = 10  # and a tenth more than it had; so one huge payment does not make a hub


@dataclass(frozen=True)
class GraphDiff:
    parent: Version
    vertices: Column  # known, restarted, focus, and the parent's filter and published vector
    added: int
    removed: int
    changed: int
    restarted: int  # new, or with mostly new neighbours
    figures: GraphFigures


@dataclass(frozen=True)
class _Counts:
    """Sums over vertices. An entry is one neighbour of one vertex."""

    known: float
    changed: float
    restarted: float
    entries: float
    entries_before: float  # of the known vertices
    entries_kept: float
    entries_of_changed: float
    entries_of_same_degree: float
    inner_edges: float
    inner_known_edges: float
    seen_as_new: float
    chances_to_see: float
    not_shifted_up: float
    not_shifted_down: float


@dataclass(frozen=True)
class _PartDiff:
    vertices: Location
    counts: _Counts
    hub_gain: float
    wins: Wins


def compare(crew: Crew, graph: Graph, totals: Totals, parent: Version) -> GraphDiff:
    manifest = parent.manifest
    order, expected_auc = _best_order(parent)
    parts = crew.map(graph.layout.parts, _compare_part, graph, totals, parent, order)
    counts = _Counts(*np.sum([[*vars(part.counts).values()] for part in parts], axis=0).tolist())
    known, restarted = int(counts.known), int(counts.restarted)
    added, removed = totals.vertices - known, manifest.stored_vertices - known
    # In a directed graph, two arcs may share their entries. Assume as many do as tonight.
    entries_before = max(counts.entries_before, manifest.edges * counts.entries / totals.edges)
    figures = GraphFigures(
        before=Totals(manifest.vertices, manifest.edges, manifest.total_weight),
        now=totals,
        new_vertices=added / totals.vertices,
        lost_vertices=removed / manifest.stored_vertices,
        changed_vertices=_share(counts.changed, known),
        rewired_vertices=_share(restarted - added, known),
        new_edges=1 - counts.entries_kept / counts.entries,
        lost_edges=1 - counts.entries_kept / entries_before,
        same_degree=_share(counts.entries_of_same_degree, counts.entries_of_changed),
        hub_gain=max(part.hub_gain for part in parts),
        new_known_edges=_share(counts.seen_as_new, counts.chances_to_see)
        * _share(counts.inner_known_edges, counts.inner_edges),
        off_by_one=_imbalance(counts.not_shifted_up, counts.not_shifted_down),
        new_edge_auc=auc_of([part.wins for part in parts], FEWEST_TO_SCORE),
        expected_auc=expected_auc,
    )
    packs = [part.vertices for part in parts]
    return GraphDiff(parent, packs, added, removed, int(counts.changed), restarted, figures)


def _share(count: float, of: float) -> float:
    return min(1.0, count / of) if of else 0.0


def _best_order(parent: Version) -> tuple[int, Auc | None]:
    """The parent's order that best predicted edges it had not seen, and how well."""
    report = parent.manifest.gate
    for order, figures in report.orders.items():
        if figures.held_out_auc and figures.held_out_auc == report.held_out_auc:
            return order, figures.held_out_auc
    return max(parent.settings.orders), report.graph.new_edge_auc if report.graph else None


def _compare_part(
    part: int, folder: Location, graph: Graph, totals: Totals, parent: Version, order: int
) -> _PartDiff:
    now = graph.part(part) | signatures(graph, part)
    before = _signatures_before(parent, now)
    known = before["known"]
    changed = known & (now["neighbours"] != before["neighbours"])
    kept = neighbours_kept(now, before) * known
    restarted = kept < now["count"] / 2
    same_degree = (now["count"] == before["count"]) | np.isclose(now["degree"], before["degree"])

    inner = InnerEdges.of(graph, part, graph.adjacency(part))
    # The parent's filters lack the edges that it held out, though those are not new.
    usable = inner.is_forward & ~are_candidates(graph, now["key"], inner)
    between_known = usable & known[inner.sources] & known[inner.targets]
    ends = inner.sources[between_known], inner.targets[between_known]
    new = between_known.copy()
    new[between_known] = are_new(before["filter"], now["key"], *ends)

    status = {
        "known": known,
        "restarted": restarted,
        "focus": np.select([restarted, changed], [_FOCUS_RESTARTED, _FOCUS_CHANGED], 1.0),
        "filter": before["filter"],
        "vector": fetch_known(parent, EMBEDDINGS, ["vector"], now)["vector"],
    }
    counts = _Counts(
        known=known.sum(),
        changed=changed.sum(),
        restarted=restarted.sum(),
        entries=now["count"].sum(),
        entries_before=before["count"].sum(),
        entries_kept=np.minimum(kept, np.minimum(now["count"], before["count"])).sum(),
        entries_of_changed=now["count"][changed].sum(),
        entries_of_same_degree=now["count"][changed & same_degree].sum(),
        inner_edges=usable.sum(),
        inner_known_edges=between_known.sum(),
        seen_as_new=new.sum(),
        chances_to_see=chances_to_tell(before["filter"], *ends).sum(),
        not_shifted_up=_count_not_shifted(now, before, inner.sources[new], inner.targets[new], 1),
        not_shifted_down=_count_not_shifted(
            now, before, inner.sources[new], inner.targets[new], -1
        ),
    )
    wins = _parents_wins(parent, order, now, inner, inner.sample(new, graph.layout.parts))
    return _PartDiff(
        write_pack(folder, [status]), counts, _hub_gain(now, before, totals, parent), wins
    )


def _signatures_before(parent: Version, vertices: Parcel) -> Parcel:
    columns = ["degree", "count", "neighbours", "sketch"]
    if "filter" in parent.columns(MODEL):
        return fetch_known(parent, MODEL, [*columns, "filter"], vertices)
    before = fetch_known(parent, MODEL, columns, vertices)  # format 1: any edge may be an old one
    before["filter"] = np.outer(before["known"], np.full(FILTER_BYTES, 255, np.uint8))
    return before


def _hub_gain(now: Parcel, before: Parcel, totals: Totals, parent: Version) -> float:
    manifest = parent.manifest
    grown = now["count"] - before["count"] >= np.maximum(_HUB_NEW_NEIGHBOURS, before["count"] / 10)
    in_weight = now["degree"] / totals.total_weight - before["degree"] / manifest.total_weight
    in_edges = now["count"] / totals.edges - before["count"] / manifest.edges
    return float(np.maximum(in_weight, in_edges)[grown].max(initial=0))


def _count_not_shifted(
    now: Parcel, before: Parcel, one: np.ndarray, other: np.ndarray, by: int
) -> int:
    """How many of these edges cannot be an old one with this much added to an id.

    Where near ids are related, shifted edges can be predicted like real ones.
    """
    if not pa.types.is_integer(now["id"].type):
        return 0
    old_keys = keys_of(pa.array(now["id"].to_numpy() - by), now["side"])
    filters, keys = before["filter"], now["key"]
    shifted = may_hold(filters, keys, one, old_keys[other])
    shifted |= may_hold(filters, keys, other, old_keys[one])
    return int((~shifted).sum())


def _imbalance(one: float, other: float) -> float:
    """From 0 if two counts are alike, or too small to compare, to 1 if one is zero."""
    return abs(one - other) / max(one, other) if max(one, other) >= FEWEST_TO_SCORE else 0.0


def _parents_wins(
    parent: Version,
    order: int,
    vertices: Parcel,
    inner: InnerEdges,
    ends: tuple[np.ndarray, np.ndarray],
) -> Wins:
    if not len(ends[0]):
        return Wins()
    names = raw_tables(order)
    vectors, contexts = (
        fetch_known(parent, MODEL, [name], take(vertices, places))[name]
        for name, places in zip((names[0], names[-1]), ends, strict=True)
    )
    return count_wins(inner, ends, vectors, contexts, vertices["neighbours"])
