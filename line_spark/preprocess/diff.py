"""How tonight's graph differs from the parent version's."""

from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import Stored, StoredArray, writing
from line_spark.fs import Location
from line_spark.log import log
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.new_edges import NewEdges, best_order, examine_new_edges
from line_spark.preprocess.prepare import GraphStats
from line_spark.preprocess.signatures import (
    Signatures,
    neighbours_kept,
    neighbours_keys,
    signatures_of,
    stored_signatures,
)
from line_spark.records import add_up
from line_spark.schema import EDGES
from line_spark.spark.shuffle import Inbox
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import GraphFigures, RelationChange, Totals, adds_relation, share
from line_spark.store.version import Version

_HUB_NEW_NEIGHBOURS = 10  # and a tenth more than it had; so one huge payment does not make a hub


@dataclass(frozen=True)
class VertexStatus:
    known: np.ndarray  # the parent has it
    changed: np.ndarray  # known, with any other neighbour
    restarted: np.ndarray  # new, or with mostly new neighbours


@dataclass(frozen=True)
class GraphDiff:
    parent: Version
    status: list[Stored[VertexStatus]]  # by partition
    parent_filters: list[StoredArray]
    added: int
    removed: int
    changed: int
    restarted: int
    figures: GraphFigures

    @property
    def to_learn(self) -> int:
        """The vertices that start anew, or as many as would be the work of a new relation."""
        return max(self.restarted, self.figures.adds_relation * self.figures.now.vertices * 2 // 5)


@dataclass(frozen=True)
class _Counts:
    """Sums over vertices."""

    known: int
    changed: int
    restarted: int
    entries: int
    entries_before: int  # of the known vertices
    entries_kept: float
    entries_of_changed: int
    entries_of_same_degree: int


@dataclass(frozen=True)
class _PartitionDiff:
    status: Stored[VertexStatus]
    parent_filters: StoredArray
    counts: _Counts
    new_edges: NewEdges
    hub_gain: float


def compare(tasks: TaskRunner, graph: Graph, stats: GraphStats, parent: Version) -> GraphDiff:
    totals, relations = stats.totals, _relation_changes(stats, parent)
    with tasks.progress.stage("inherit"):
        partitions = tasks.map(
            "compare with the parent",
            graph.partitions,
            _compare_partition,
            *(
                tasks.folder,
                graph,
                neighbours_keys(graph),
                totals,
                parent,
                adds_relation(relations),
            ),
        )
    counts = add_up([each.counts for each in partitions])
    added, removed = totals.vertices - counts.known, parent.connected_vertices - counts.known
    log.info(
        f"Continuing from '{parent.name}': {added:,} vertices added, "
        f"{removed:,} removed and {counts.changed:,} changed."
    )
    return GraphDiff(
        parent=parent,
        status=[each.status for each in partitions],
        parent_filters=[each.parent_filters for each in partitions],
        added=added,
        removed=removed,
        changed=counts.changed,
        restarted=counts.restarted,
        figures=replace(_figures(partitions, counts, totals, parent), relations=relations),
    )


def _relation_changes(stats: GraphStats, parent: Version) -> dict[str, RelationChange]:
    """Empty if a table has only now been split into relations, or is no longer."""
    before = {name: each.edges for name, each in parent.manifest.relations.items()}
    before = before or {EDGES: parent.manifest.edges}
    now = {name: each.edges for name, each in stats.relations.items()}
    if len(before | now) == 1 or (EDGES in before) != (EDGES in now):
        return {}
    return {name: RelationChange(before.get(name, 0), now.get(name, 0)) for name in before | now}


def _figures(
    partitions: list[_PartitionDiff], counts: _Counts, totals: Totals, parent: Version
) -> GraphFigures:
    manifest, added = parent.manifest, totals.vertices - counts.known
    new_edges = add_up([each.new_edges for each in partitions])
    # In a directed graph, two arcs may share their entries. Assume as many do as tonight.
    entries_before = max(counts.entries_before, manifest.edges * counts.entries / totals.edges)
    return GraphFigures(
        before=Totals(manifest.vertices, manifest.edges, manifest.total_weight),
        now=totals,
        new_vertices=added / totals.vertices,
        lost_vertices=1 - counts.known / parent.connected_vertices,
        changed_vertices=share(counts.changed, counts.known),
        rewired_vertices=share(counts.restarted - added, counts.known),
        new_edges=1 - counts.entries_kept / counts.entries,
        lost_edges=1 - counts.entries_kept / entries_before,
        same_degree=share(counts.entries_of_same_degree, counts.entries_of_changed),
        hub_gain=max(each.hub_gain for each in partitions),
        new_known_edges=new_edges.share_of_all,
        off_by_one=new_edges.off_by_one,
        new_edge_auc=new_edges.auc,
        expected_auc=best_order(parent)[1],
    )


def _compare_partition(
    partition: int,
    folder: Location,
    graph: Graph,
    keys: Inbox,
    totals: Totals,
    parent: Version,
    has_new_relation: bool,
) -> _PartitionDiff:
    lists, vertices = graph.lists(partition), graph.vertices(partition)
    stored = Lookup(parent, vertices)
    now, before = signatures_of(lists, vertices, keys), stored_signatures(stored)
    kept = neighbours_kept(now, before) * stored.known
    status = VertexStatus(
        known=stored.known,
        changed=stored.known & (now.neighbours != before.neighbours),
        # A new relation is no reason to forget what the others have taught.
        restarted=~stored.known if has_new_relation else kept < now.count / 2,
    )
    has_same_degree = (now.count == before.count) | np.isclose(now.degree, before.degree)
    counts = _Counts(
        known=int(status.known.sum()),
        changed=int(status.changed.sum()),
        restarted=int(status.restarted.sum()),
        entries=int(now.count.sum()),
        entries_before=int(before.count.sum()),
        entries_kept=float(np.minimum(kept, np.minimum(now.count, before.count)).sum()),
        entries_of_changed=int(now.count[status.changed].sum()),
        entries_of_same_degree=int(now.count[status.changed & has_same_degree].sum()),
    )
    with writing(folder, "diff", partition) as writer:
        return _PartitionDiff(
            status=writer.add_record(status),
            parent_filters=writer.add(before.filter),
            counts=counts,
            new_edges=examine_new_edges(lists, vertices, stored, before.filter),
            hub_gain=_hub_gain(now, before, totals, parent),
        )


def _hub_gain(now: Signatures, before: Signatures, totals: Totals, parent: Version) -> float:
    manifest = parent.manifest
    has_grown = now.count - before.count >= np.maximum(_HUB_NEW_NEIGHBOURS, before.count / 10)
    in_weight = now.degree / totals.total_weight - before.degree / manifest.total_weight
    in_edges = now.count / totals.edges - before.count / manifest.edges
    return float(np.maximum(in_weight, in_edges)[has_grown].max(initial=0))
