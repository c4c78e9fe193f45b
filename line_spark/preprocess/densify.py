"""Second-order neighbours for vertices with few neighbours: w_ij = sum_k w_ik w_kj / d_k.

It is one Spark job of five stages, each of which sends to the next:

1. Each vertex i tells its neighbours whether its degree is low.
2. Each middle vertex k sends every such i the path i -> k, with some of k's targets (two_hop_paths.py).
3. Each i picks its heaviest candidates j.
4. Each j accepts a limited number of new arcs.
5. The arcs join the lists of both their ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import Stored, writing
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import compact, group_by, indptr_of, pair_keys, ranks
from line_spark.kernels.two_hop import heaviest_two_hop
from line_spark.log import log
from line_spark.preprocess.adjacency import entries_of, send_entries
from line_spark.preprocess.aggregate import Arcs
from line_spark.preprocess.graph import Adjacency, Entries, Graph, PartitionLists
from line_spark.preprocess.neighbours import send_to_neighbours
from line_spark.preprocess.two_hop_paths import join_paths, send_paths
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import Totals
from line_spark.store.version import Version

_AUTO_BELOW, _AUTO_ARCS, _AUTO_MEAN_DEGREE = 32, 2**20, 8  # at most
_AUTO_LARGEST_MIDDLE = 256  # neighbours; having a hub in common says little
_MOST_GAINED = 4  # times N, so that densifying makes no new hubs


@dataclass(frozen=True)
class DensifyRule:
    below: int  # N: a vertex with fewer targets is filled up to this many
    largest_middle: int = 2**31  # no path goes through a vertex with more neighbours


def choose_rule(settings: Settings, totals: Totals, parent: Version | None) -> DensifyRule | None:
    """`auto` densifies sparse graphs, and less the larger they are: there smoothing gains more."""
    if isinstance(settings.densify, int):
        if settings.has_types:
            raise InputError(
                "--densify would link vertices of one side, so it cannot go with --bipartite or types."
            )
        return DensifyRule(settings.densify)
    if settings.densify == "off" or settings.has_types:
        return None
    mean_degree = 2 * totals.edges / totals.vertices
    if parent and parent.settings.densify == "auto":  # so that it does not flip from night to night
        below = parent.manifest.densify.below
    else:
        below = min(_AUTO_BELOW, _AUTO_ARCS // totals.vertices)
        below = below if mean_degree < min(_AUTO_MEAN_DEGREE, below / 2) else 0
    return DensifyRule(below, _AUTO_LARGEST_MIDDLE) if below else None


@dataclass(frozen=True)
class _Densified:
    segments: dict[int, Stored[Adjacency]]
    arcs: int
    weight: float


def densify(tasks: TaskRunner, graph: Graph, rule: DensifyRule) -> Graph:
    count = graph.partitions
    low_degrees = Shuffle(count, _send_low_degrees, graph, rule)
    paths = Shuffle(count, send_paths, graph, low_degrees, rule.below, rule.largest_middle)
    candidates = Shuffle(count, _send_candidates, graph, paths, rule)
    accepted = Shuffle(count, _send_accepted, graph, candidates, rule)
    with tasks.progress.stage("densify"):
        done = tasks.map("densify", count, _add_arcs, tasks.folder, graph, accepted)
    arcs = sum(each.arcs for each in done)
    log.info(f"Added {arcs - graph.arcs:,} arcs to vertices with under {rule.below} neighbours.")
    return replace(
        graph,
        stored_segments={number: lists for each in done for number, lists in each.segments.items()},
        held_out=None,
        directed=True,
        arcs=arcs,
        weight=sum(each.weight for each in done),
    )


def _send_low_degrees(partition: int, graph: Graph, rule: DensifyRule) -> Iterator[Message]:
    lists = graph.lists(partition)
    return send_to_neighbours(lists, lists.out_arcs < rule.below)


def _send_candidates(
    partition: int, graph: Graph, inbox: Inbox, rule: DensifyRule
) -> Iterator[Message]:
    if not (received := inbox.records()):
        return
    lists, paths = graph.lists(partition), join_paths(received)
    span, by_source = lists.span, np.argsort(paths.sources, kind="stable")
    room = np.maximum(0, rule.below - lists.out_arcs).astype(np.int64)
    taken_indptr, taken = _self_and_targets(lists, room > 0)
    vertices, local = compact(np.concatenate([taken, paths.targets]))
    sources, targets, weights = heaviest_two_hop(
        (
            indptr_of(paths.sources - span[0], len(span)),
            paths.groups[by_source],
            paths.weights[by_source].astype(np.float64),
        ),
        (np.cumsum(np.append(0, paths.group_sizes)), local[len(taken) :], paths.shares),
        (taken_indptr, local[: len(taken)]),
        room,
        hashed(vertices),
    )
    arcs = Arcs(span[sources], vertices[targets], weights.astype(np.float32))
    # Capped here too, so that a popular target is not sent more than it could accept.
    arcs = _heaviest_for_each_target(take(arcs, np.flatnonzero(arcs.weights)), rule)
    for receiver, positions in group_by(arcs.targets // graph.partitioning.size):
        yield Message(receiver, take(arcs, positions))


def _self_and_targets(lists: PartitionLists, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As CSR: each vertex itself and, for the wanted ones, the targets that it has already."""
    owners, vertices = [np.arange(len(lists.span))], [lists.span]
    for _, segment in lists:
        entries = (segment.outgoing > 0) & wanted[segment.owners]
        owners.append(segment.owners[entries])
        vertices.append(segment.neighbours[entries])
    owner = np.concatenate(owners)
    return indptr_of(owner, len(lists.span)), np.concatenate(vertices)[
        np.argsort(owner, kind="stable")
    ]


def _heaviest_for_each_target(arcs: Arcs, rule: DensifyRule) -> Arcs:
    most, targets = _MOST_GAINED * rule.below, compact(arcs.targets)[1]
    crowded = np.flatnonzero(np.bincount(targets, minlength=1)[targets] > most)
    ties = hashed(pair_keys(arcs.sources[crowded], arcs.targets[crowded]))
    crowded = crowded[np.lexsort((ties, -arcs.weights[crowded], targets[crowded]))]
    refused = crowded[ranks(targets[crowded]) >= most]
    return take(arcs, np.delete(np.arange(len(targets)), refused)) if len(refused) else arcs


def _send_accepted(_: int, graph: Graph, inbox: Inbox, rule: DensifyRule) -> Iterator[Message]:
    if candidates := inbox.records():
        accepted = _heaviest_for_each_target(concat(candidates), rule)
        entries = entries_of(accepted, np.zeros_like(accepted.weights))
        yield from send_entries(graph.partitioning, entries)


def _add_arcs(partition: int, folder: Location, graph: Graph, inbox: Inbox) -> _Densified:
    lists, segments, arcs, weight = graph.lists(partition), {}, 0, 0.0
    with writing(folder, "densified", partition) as writer:
        for number, old in lists:
            entries = Entries(lists.span[old.owners], old.neighbours, old.outgoing, old.incoming)
            new = Adjacency.of(lists.span, concat([entries, *inbox.records(number)]))
            segments[number] = writer.add_record(new)
            arcs += int(np.count_nonzero(new.outgoing))
            weight += float(new.outgoing.sum(dtype=np.float64))
    return _Densified(segments, arcs, weight)
