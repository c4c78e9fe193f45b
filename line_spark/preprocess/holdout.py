"""Keeping a few edges out of SGD, so that the gate can score the model on edges it has not seen.

They still count in degrees and in smoothing. They are chosen by a hash of their ends, so each
night holds out much the same ones.
"""

from dataclasses import replace

import numpy as np

from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.preprocess.edge_auc import InnerEdges
from line_spark.preprocess.graph import Column, Graph
from line_spark.preprocess.signatures import are_new
from line_spark.spark.packs import read_parcel, write_pack
from line_spark.spark.tasks import Crew

FEWEST_TO_SCORE = 20
_LARGEST_SHARE = 0.01
_ENOUGH, _ENOUGH_IN_A_PART = 2_000, 100
_LARGEST_SHARE_OF_A_VERTEX = 1 / 3  # of its weight, so that none is cut off


def hold_out(crew: Crew, graph: Graph, parent_filters: Column | None) -> Graph:
    """The graph without the held-out edges, of which a parent has trained on none."""
    entries, arcs, weights = zip(
        *crew.map(graph.layout.parts, _choose, graph, parent_filters), strict=True
    )
    return replace(
        graph, without=entries, arcs=graph.arcs - sum(arcs), weight=graph.weight - sum(weights)
    )


def are_candidates(graph: Graph, keys: np.ndarray, inner: InnerEdges) -> np.ndarray:
    parts, edges = graph.layout.parts, graph.arcs / (1 if graph.directed else 2)
    wanted = min(_LARGEST_SHARE * edges, max(_ENOUGH, _ENOUGH_IN_A_PART * parts))
    rate = wanted * parts / edges  # one edge in `parts` lies inside a part
    return hashed(keys[inner.sources] + keys[inner.targets]) < rate * 2.0**64


def _choose(
    part: int, folder: Location, graph: Graph, parent_filters: Column | None
) -> tuple[Location, int, float]:
    lists, keys = graph.adjacency(part), graph.part(part, "key")["key"]
    inner = InnerEdges.of(graph, part, lists)
    chosen = np.flatnonzero(are_candidates(graph, keys, inner))
    entries, sources, targets = inner.entries[chosen], inner.sources[chosen], inner.targets[chosen]
    can_spare = np.ones(len(keys), bool)
    for weights in (lists.outgoing, lists.incoming):
        lost = np.bincount(sources, weights[entries], len(keys))
        can_spare &= lost <= _LARGEST_SHARE_OF_A_VERTEX * lists.total(weights)
    usable = can_spare[sources] & can_spare[targets]
    if parent_filters:
        filters = read_parcel(parent_filters[part], 0, ["filter"])["filter"]
        usable &= are_new(filters, keys, sources, targets)
    held = lists.outgoing[entries[usable]]
    pack = write_pack(folder, [{"entries": entries[usable]}])
    return pack, int(np.count_nonzero(held)), float(held.sum(dtype=np.float64))
