"""Cutting one order's arcs into shards, each with its own negative distribution.

First order has V rows. Second order has 2V: a vertex's context is row V + v. From here on, nothing
knows the order. A *range* is the rows of one part in one of those tables.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.exchange.packs import collect, post, read_parcel, write_pack
from line_spark.exchange.tasks import Crew
from line_spark.graph.parts import Adjacency, Column, Graph, Layout
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sampling import Draws, build_samplers, negative_weight
from line_spark.kernels.sparse import bounds_of, compact, pair_keys
from line_spark.settings import Settings
from line_spark.storage import Location
from line_spark.training.plan import Plan

_HUB_SHARE = 0.02  # of a shard; a larger source is spread over all of them


@dataclass(frozen=True)
class Objective:
    """One order of one graph, and what else decides how often a source is sampled."""

    graph: Graph
    order: int
    settings: Settings
    ranks: Column | None = None
    focus: Column | None = None

    @property
    def ranges(self) -> int:
        return self.order * self.graph.layout.parts

    def weights(self, lists: Adjacency) -> tuple[np.ndarray, np.ndarray]:
        """Outgoing and incoming weights; first order takes the graph as undirected."""
        if self.order == 1 and self.graph.directed:
            both = (lists.outgoing + lists.incoming) / 2
            return both, both
        return lists.outgoing, lists.incoming


@dataclass(frozen=True)
class Shard:
    samplers: list[Location]
    extras: Location  # its hot rows, and the neighbours that may be barred as negatives
    rows: Location  # for each range, the places in it of the shard's private and shared rows
    private: int  # local rows are the private ones, then the shared ones, each ascending
    shared: int
    weight: float


def build_shards(crew: Crew, objective: Objective, plan: Plan) -> list[Shard]:
    passing, parts = crew.within("arcs"), objective.graph.layout.parts
    mail, masses = zip(*passing.map(parts, _post_arcs, objective, plan.shards), strict=True)
    shards = crew.map(plan.shards, _build_shard, objective, plan, mail, masses)
    passing.folder.delete()
    return [shard for shard in shards if shard]


def _post_arcs(
    part: int, folder: Location, objective: Objective, shards: int
) -> tuple[Location, Location]:
    graph = objective.graph
    lists, span = graph.adjacency(part), graph.layout.span(part)
    outgoing, incoming = objective.weights(lists)
    out_weight, in_weight, arcs = (
        lists.total(outgoing),
        lists.total(incoming),
        lists.total(outgoing > 0),
    )
    mass = _source_mass(part, objective, out_weight, arcs)
    hubs = np.maximum(mass / graph.weight, arcs / graph.arcs) > _HUB_SHARE / shards
    # A shard can bar a source's neighbours only if it holds them all.
    hubs &= shards > 1 and not objective.settings.skip_neighbour_negatives

    # A vertex that no arc points at is still a negative: it goes along as an arc of weight zero.
    sides = graph.part(part, "side")["side"]
    unreached = np.flatnonzero((in_weight == 0) & (not graph.two_sided))
    real = np.flatnonzero(outgoing)
    owner = np.concatenate([lists.owners[real], unreached])
    entries = {
        "source": span[owner],
        "target": np.concatenate([lists.neighbours[real], span[unreached]]),
        "weight": np.concatenate([outgoing[real], np.zeros(len(unreached), np.float32)]),
    }
    scale = mass / np.where(out_weight > 0, out_weight, 1) * (graph.arcs / graph.weight)
    entries["chance"] = (entries["weight"] * scale[owner]).astype(np.float32)
    entries["side"], entries["hub"] = sides[owner], hubs[owner]
    shard = (hashed(span) % np.uint64(shards))[owner]
    spread = np.flatnonzero(entries["hub"])
    shard[spread] = hashed(entries["source"][spread], entries["target"][spread]) % np.uint64(shards)
    per_weight = negative_weight(out_weight + in_weight) / np.where(in_weight > 0, in_weight, 1)
    return (
        post(folder, shard.astype(np.int32), shards, entries),
        write_pack(folder, [{"negative": per_weight}]),
    )


def _source_mass(
    part: int, objective: Objective, out_weight: np.ndarray, arcs: np.ndarray
) -> np.ndarray:
    """How much each vertex is sampled as a source, in units of weight."""
    graph, mass = objective.graph, out_weight
    if objective.ranks:
        mass = read_parcel(objective.ranks[part])["rank"] * graph.weight
    else:
        mass = np.maximum(
            mass, objective.settings.sampling_floor * arcs * graph.weight / graph.arcs
        )
    if objective.focus:
        mass = mass * read_parcel(objective.focus[part], 0, ["focus"])["focus"]
    return mass


def _build_shard(
    shard: int, folder: Location, objective: Objective, plan: Plan, mail: Column, masses: Column
) -> Shard | None:
    layout, arcs = objective.graph.layout, collect(mail, shard)
    if not arcs["chance"].any():
        return None
    negative = layout.lookup(masses, "negative", arcs["target"])
    negative *= np.where(arcs["weight"] > 0, arcs["weight"], 1)
    offset = np.int32((objective.order - 1) * layout.vertices)
    rows, places = compact(np.concatenate([arcs.pop("source"), arcs.pop("target") + offset]))
    ends = places.reshape(2, -1)

    # A row that only this shard can hold is private: it never needs a merge.
    shared = np.zeros(len(rows), bool)
    if plan.shards > 1:
        shared[ends[1]] = shared[ends[0][arcs["hub"]]] = True
        shared |= objective.order == 1
        local = np.empty(len(rows), np.int32)
        local[np.argsort(shared, kind="stable")] = np.arange(len(rows))
        ends = local[ends]

    groups = []
    for side in np.unique(arcs["side"][arcs["chance"] > 0]):
        mine = arcs["side"] == side
        pooled = np.bincount(ends[1][mine], negative[mine])
        mine &= arcs["chance"] > 0
        candidates = np.flatnonzero(pooled).astype(np.int32)
        groups.append(
            Draws(
                ends[0][mine], ends[1][mine], arcs["chance"][mine], candidates, pooled[candidates]
            )
        )
    weight = float(arcs["chance"].sum(dtype=np.float64))
    known = np.empty(0, np.int64)
    if objective.settings.skip_neighbour_negatives:
        known = np.sort(pair_keys(*ends[:, arcs["weight"] > 0]))
    del arcs, negative, places, ends
    samplers, hot = build_samplers(groups, len(rows), plan.threads)
    bounds = bounds_of(known >> 32, len(rows) if len(known) else 0)
    extras = {"hot": hot, "bounds": bounds, "known": known.astype(np.int32)}
    by_range = zip(
        *(_by_range(rows[kind], layout, objective.order) for kind in (~shared, shared)), strict=True
    )
    return Shard(
        [
            write_pack(folder, [{**each._asdict(), "share": np.array([each.share])}])
            for each in samplers
        ],
        write_pack(folder, [extras]),
        write_pack(folder, ({"private": mine, "shared": ours} for mine, ours in by_range)),
        int((~shared).sum()),
        int(shared.sum()),
        weight,
    )


def range_rows(layout: Layout, index: int) -> np.ndarray:
    """The model's rows in a range."""
    table, part = divmod(index, layout.parts)
    return layout.span(part) + np.int32(table * layout.vertices)


def _by_range(rows: np.ndarray, layout: Layout, tables: int) -> list[np.ndarray]:
    firsts = [
        table * layout.vertices + part * layout.part_size
        for table in range(tables)
        for part in range(layout.parts)
    ]
    pieces = np.split(rows, np.searchsorted(rows, firsts[1:]))
    return [piece - np.int32(first) for piece, first in zip(pieces, firsts, strict=True)]
