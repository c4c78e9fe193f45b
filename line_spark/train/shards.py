"""Cutting one order's arcs into shards, each with its own negative distribution.

First order has V rows. Second order has 2V: a vertex's context is row V + v. From here on, nothing
knows the order. A *range* is the rows of one part in one of those tables.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sampling import Draws, build_samplers, negative_weight
from line_spark.kernels.sparse import bounds_of, compact, pair_keys, totals_by
from line_spark.preprocess.graph import Adjacency, Column, Graph, Layout
from line_spark.spark.packs import collect, post, read_parcel, write_pack
from line_spark.spark.tasks import Crew
from line_spark.train.plan import SMALL_GRAPH, Plan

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
    mail, loose, masses = zip(*passing.map(parts, _post_arcs, objective, plan.shards), strict=True)
    shards = crew.map(plan.shards, _build_shard, objective, plan, mail, loose, masses)
    passing.folder.delete()
    return [shard for shard in shards if shard]


def _post_arcs(
    part: int, folder: Location, objective: Objective, shards: int
) -> tuple[Location, Location, Location]:
    graph = objective.graph
    lists, span = graph.adjacency(part), graph.layout.span(part)
    outgoing, incoming = objective.weights(lists)
    out_weight, in_weight, arcs = (
        lists.total(outgoing),
        lists.total(incoming),
        lists.total(outgoing > 0),
    )
    real = np.flatnonzero(outgoing)
    owner = lists.owners[real]
    chances, lifted = _chances(part, objective, owner, outgoing[real], out_weight, arcs)
    mass = np.bincount(owner, chances, len(span))
    hubs = np.maximum(mass / graph.weight, arcs / graph.arcs) > _HUB_SHARE / shards
    # A shard can bar a source's neighbours only if it holds them all.
    hubs &= shards > 1 and not objective.settings.skip_neighbour_negatives

    sides, homes = (
        graph.part(part, "side")["side"],
        (hashed(span) % np.uint64(shards)).astype(np.int32),
    )
    entries = {
        "source": span[owner],
        "target": lists.neighbours[real],
        "weight": outgoing[real],
        "chance": (chances * (graph.arcs / graph.weight)).astype(np.float32),
        "side": sides[owner],
        "hub": hubs[owner],
    }
    shard, spread = homes[owner], np.flatnonzero(entries["hub"])
    shard[spread] = hashed(entries["source"][spread], entries["target"][spread]) % np.uint64(shards)

    # A vertex's weight as a negative follows its incoming arcs to their shards. If it has none it
    # goes to its home, and in a small graph, where rows are cheap, to every shard.
    negative = negative_weight(out_weight + in_weight + 2 * lifted)
    everywhere = shards > 1 and graph.layout.vertices <= SMALL_GRAPH
    loose = np.flatnonzero((in_weight == 0) | everywhere)
    per_weight = negative / np.where(in_weight > 0, in_weight, 1)
    per_weight[loose] = 0
    negatives = {
        "row": span[loose],
        "mass": negative[loose],
        "side": sides[loose] ^ graph.two_sided,
    }
    return (
        post(folder, shard, shards, entries),
        write_pack(folder, [negatives] * shards)
        if everywhere
        else post(folder, homes[loose], shards, negatives),
        write_pack(folder, [{"negative": per_weight}]),
    )


def _chances(
    part: int,
    objective: Objective,
    owner: np.ndarray,
    weights: np.ndarray,
    out_weight: np.ndarray,
    arcs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How much each arc is sampled, in units of weight, and what the floor added to each vertex."""
    graph, chances = objective.graph, weights.astype(np.float64)
    if objective.ranks:
        mass = read_parcel(objective.ranks[part])["rank"] * graph.weight
        chances *= mass[owner] / out_weight[owner]
        out_weight = mass
    usual = graph.weight * np.minimum(arcs / graph.arcs, 1 / graph.layout.vertices)
    lifted = np.maximum(0, objective.settings.sampling_floor * usual - out_weight)
    # Evenly: by weight, a light vertex's one heavy arc would take it all.
    chances += lifted[owner] / arcs[owner]
    if objective.focus:
        chances *= read_parcel(objective.focus[part], 0, ["focus"])["focus"][owner]
    return chances, lifted


def _build_shard(
    shard: int,
    folder: Location,
    objective: Objective,
    plan: Plan,
    mail: Column,
    loose: Column,
    masses: Column,
) -> Shard | None:
    layout, arcs = objective.graph.layout, collect(mail, shard)
    if not arcs["chance"].any():
        return None
    extra, offset = collect(loose, shard), np.int32((objective.order - 1) * layout.vertices)
    count = len(arcs["source"])
    rows, places = compact(
        np.concatenate([arcs.pop("source"), arcs.pop("target") + offset, extra["row"] + offset])
    )

    # A row that only this shard can hold is private: it never needs a merge.
    shared = np.zeros(len(rows), bool)
    if plan.shards > 1:
        shared[places[count:]] = shared[places[:count][arcs["hub"]]] = True
        shared |= objective.order == 1
        by_local = np.argsort(shared, kind="stable")
        local = np.empty(len(rows), np.int32)
        local[by_local] = np.arange(len(rows))
        places, rows, shared = local[places], rows[by_local], shared[by_local]
    ends = places[: 2 * count].reshape(2, -1)

    groups, per_weight = [], layout.lookup(masses, "negative", rows % layout.vertices)
    for side in range(1 + objective.graph.two_sided):
        mine = arcs["side"] == side if objective.graph.two_sided else slice(None)
        sources, targets = ends[0][mine], ends[1][mine]
        pooled = totals_by(targets, arcs["weight"][mine], len(rows)) * per_weight
        pooled += np.bincount(
            places[2 * count :], extra["mass"] * (extra["side"] == side), len(rows)
        )
        candidates = np.flatnonzero(pooled).astype(np.int32)
        if len(sources):
            groups.append(
                Draws(sources, targets, arcs["chance"][mine], candidates, pooled[candidates])
            )
    weight = float(arcs["chance"].sum(dtype=np.float64))
    known = np.empty(0, np.int64)
    if objective.settings.skip_neighbour_negatives:
        known = np.sort(pair_keys(*ends))
    del arcs, places, ends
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
