"""Weighted PageRank, one Spark job an iteration."""

from dataclasses import dataclass

import numpy as np

from line_spark.fs import Location, side_by_side
from line_spark.preprocess.graph import Column, Graph
from line_spark.spark.packs import read_parcel, write_pack
from line_spark.spark.tasks import Crew

_DAMPING = 0.85
_TOLERANCE = 1e-3  # of the summed change; the ranks are only sampling weights


@dataclass(frozen=True)
class _Iterate:
    ranks: Column
    flows: Column  # rank for a unit of outgoing weight, as told to the neighbours
    dangling: float  # the rank of vertices with no outgoing arc, which is shared among all
    change: float


def pagerank(crew: Crew, graph: Graph) -> Column:
    """The column `rank`, which sums to one."""
    state: _Iterate | None = None
    while state is None or state.change > _TOLERANCE:
        ranks, flows, dangling, change = zip(
            *crew.map(graph.layout.parts, _iterate, graph, state), strict=True
        )
        if state:
            side_by_side(Location.delete, [*state.ranks, *state.flows])
        state = _Iterate(ranks, flows, sum(dangling), sum(change))
    return state.ranks


def _iterate(
    part: int, folder: Location, graph: Graph, last: _Iterate | None
) -> tuple[Location, Location, float, float]:
    lists, everyone = graph.adjacency(part), graph.layout.vertices
    outgoing = lists.total(lists.outgoing)
    rank, change = np.full(len(outgoing), 1 / everyone), 1.0
    if last:
        inflow = lists.total(lists.incoming * lists.told(last.flows, part, "flow"))
        rank = (1 - _DAMPING) * rank + _DAMPING * (inflow + last.dangling / everyone)
        change = float(np.abs(rank - read_parcel(last.ranks[part])["rank"]).sum())
    flow = rank / np.where(outgoing > 0, outgoing, np.inf)
    return (
        write_pack(folder, [{"rank": rank}]),
        graph.layout.tell(folder, lists, {"flow": flow}),
        float(rank[outgoing == 0].sum()),
        change,
    )
