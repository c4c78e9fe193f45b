"""Second-order neighbours for vertices with few neighbours: w_ij = sum_k w_ik w_kj / d_k.

The list of a neighbour k is cut into hashed groups of about 2N, and a path i -> k sees only one
group. That bounds the work for a vertex, and spreads a hub's leaves evenly over one another.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import bounds_of, compact, pair_keys, ranks
from line_spark.kernels.two_hop import heaviest_two_hop
from line_spark.preprocess.graph import Adjacency, Graph, post_arcs
from line_spark.spark.packs import Parcel, collect, join, take, write_pack
from line_spark.spark.tasks import Crew

# (most vertices, mean degree below which, N): in a large graph, added arcs cost memory and exchange.
_AUTO_TIERS = [(2**17, 8, 32), (math.inf, 3, 8)]
_AUTO_LARGEST_HUB = 256
_MOST_GAINED = 4  # times N


@dataclass(frozen=True)
class Densifying:
    below: int
    largest_hub: int = 2**31  # no path goes through a vertex with more neighbours


def automatic(below: int) -> Densifying | None:
    return Densifying(below, _AUTO_LARGEST_HUB) if below else None


def choose(setting: str | int, graph: Graph, edges: int) -> Densifying | None:
    """`auto` densifies only sparse graphs; on others, smoothing gains as much for less."""
    if isinstance(setting, int):
        if graph.two_sided:
            raise InputError(
                "--densify would link vertices of one side, so it cannot go with --bipartite."
            )
        return Densifying(setting)
    if setting == "off" or graph.two_sided:
        return None
    vertices = graph.layout.vertices
    sparse, below = next(tier[1:] for tier in _AUTO_TIERS if vertices <= tier[0])
    return automatic(below if 2 * edges < sparse * vertices else 0)


def densify(crew: Crew, graph: Graph, rule: Densifying) -> Graph:
    parts, passing = graph.layout.parts, crew.within("two-hop")
    needs = passing.map(parts, _tell_needs, graph, rule)
    offers = passing.map(parts, _offer_lists, graph, needs, rule)
    wishes = passing.map(parts, _pick_heaviest, graph, offers, rule)
    granted = passing.map(parts, _cap_gains, graph, wishes, rule)
    lists, arcs, weights = zip(*crew.map(parts, _add_arcs, graph, granted), strict=True)
    passing.folder.delete()
    return replace(
        graph, lists=lists, without=None, directed=True, arcs=sum(arcs), weight=sum(weights)
    )


def _tell_needs(part: int, folder: Location, graph: Graph, rule: Densifying) -> Location:
    lists = graph.adjacency(part)
    return graph.layout.tell(folder, lists, {"needy": lists.total(lists.outgoing > 0) < rule.below})


def _offer_lists(
    part: int, folder: Location, graph: Graph, needs: list[Location], rule: Densifying
) -> Location:
    """As the middle vertex k: send each part the paths i -> k that start in it, and their groups."""
    lists, layout = graph.adjacency(part), graph.layout
    middle, other, onward = lists.owners, lists.neighbours, lists.outgoing > 0
    size = lists.total(onward).astype(np.int64)
    groups = np.maximum(1, -(-size // (2 * rule.below)))
    first_group = np.cumsum(groups) - groups
    dice = hashed(middle + layout.span(part)[0], other) >> np.uint64(1)
    group = first_group[middle] + dice.astype(np.int64) % groups[middle]

    members = np.flatnonzero(onward)
    members = members[np.argsort(group[members], kind="stable")]
    bounds = bounds_of(group[members], int(groups.sum()))
    shares = (lists.outgoing[members] / lists.total(lists.outgoing)[middle[members]]).astype(
        np.float32
    )
    needy = lists.told(needs, part, "needy")
    paths = np.flatnonzero(
        (lists.incoming > 0) & needy & (lists.counts[middle] <= rule.largest_hub)
    )
    paths = paths[np.argsort(other[paths], kind="stable")]

    def offer(mine: np.ndarray) -> Parcel:
        used, places = compact(group[mine].astype(np.int32))
        sizes = np.diff(bounds)[used]
        entries = np.repeat(bounds[used] - (np.cumsum(sizes) - sizes), sizes) + np.arange(
            sizes.sum()
        )
        return {
            "source": other[mine],
            "list": places,
            "weight": lists.incoming[mine],
            "paths": np.array([len(mine)]),
            "lists": np.array([len(used)]),
            "size": sizes,
            "target": other[members[entries]],
            "share": shares[entries],
        }

    ends = np.searchsorted(other[paths], layout.part_size * np.arange(1, layout.parts))
    return write_pack(folder, map(offer, np.split(paths, ends)))


def _pick_heaviest(
    part: int, folder: Location, graph: Graph, offers: list[Location], rule: Densifying
) -> Location:
    """As the source i: fill up to N targets."""
    lists, span, offered = graph.adjacency(part), graph.layout.span(part), collect(offers, part)
    offered["list"] += np.repeat(np.cumsum(offered["lists"]) - offered["lists"], offered["paths"])
    order = np.argsort(offered["source"], kind="stable")
    paths = (
        bounds_of(offered["source"] - span[0], len(span)),
        offered["list"][order],
        offered["weight"][order],
    )

    onward = lists.outgoing > 0
    owner = np.concatenate([span - span[0], lists.owners[onward]])
    taken = np.concatenate([span, lists.neighbours[onward]])[np.argsort(owner, kind="stable")]
    vertices, places = compact(np.concatenate([taken, offered["target"]]))
    sources, targets, weights = heaviest_two_hop(
        (paths[0], paths[1], paths[2].astype(np.float64)),
        (np.concatenate([[0], np.cumsum(offered["size"])]), places[len(taken) :], offered["share"]),
        (bounds_of(owner, len(span)), places[: len(taken)]),
        np.maximum(0, rule.below - lists.total(onward)).astype(np.int64),
        hashed(vertices),
    )
    arcs = {
        "source": span[sources],
        "target": vertices[targets],
        "weight": weights.astype(np.float32),
    }
    arcs = take(arcs, np.flatnonzero(arcs["weight"] > 0))
    return graph.layout.post(folder, arcs["target"], arcs)


def _cap_gains(
    part: int, folder: Location, graph: Graph, wishes: list[Location], rule: Densifying
) -> Location:
    """As the target j: accept the heaviest 4N new arcs."""
    arcs, most = collect(wishes, part), _MOST_GAINED * rule.below
    local = arcs["target"] - graph.layout.span(part)[0]
    crowded = np.flatnonzero(np.bincount(local, minlength=1)[local] > most)
    ties = hashed(pair_keys(arcs["source"][crowded], arcs["target"][crowded]))
    crowded = crowded[np.lexsort((ties, -arcs["weight"][crowded], local[crowded]))]
    refused = crowded[ranks(local[crowded]) >= most]
    kept = (np.delete(arcs[name], refused) for name in ("source", "target", "weight"))
    return post_arcs(folder, graph.layout, tuple(kept), both_ways=False)  # type: ignore[arg-type]


def _add_arcs(
    part: int, folder: Location, graph: Graph, granted: list[Location]
) -> tuple[Location, int, float]:
    old, span = graph.adjacency(part), graph.layout.span(part)
    entries = {
        "vertex": span[old.owners],
        "neighbour": old.neighbours,
        "outgoing": old.outgoing,
        "incoming": old.incoming,
    }
    lists = Adjacency.of(span, join([entries, collect(granted, part)]))
    return (
        lists.write(folder),
        int(np.count_nonzero(lists.outgoing)),
        float(lists.outgoing.sum(dtype=np.float64)),
    )
