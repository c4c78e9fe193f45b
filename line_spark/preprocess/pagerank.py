"""Weighted PageRank, with one Spark job for each iteration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, store_array
from line_spark.fs import Location
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.neighbours import send_to_neighbours, with_neighbours_values
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

_DAMPING = 0.85
_TOLERANCE = 1e-3  # of the summed change; the ranks are only sampling weights


@dataclass(frozen=True)
class _Ranks:
    """One partition's."""

    values: StoredArray
    dangling: float  # the rank of vertices with no outgoing arc, which is shared among all
    change: float


def pagerank(tasks: TaskRunner, graph: Graph) -> list[StoredArray]:
    """Each partition's ranks. Together they sum to one."""
    folder, iteration = tasks.folder / "pagerank-0", 0
    ranks = tasks.map("start PageRank", graph.partitions, _start, folder, graph)
    while sum(each.change for each in ranks) > _TOLERANCE:
        iteration += 1
        spent, folder = folder, tasks.folder / f"pagerank-{iteration}"
        flows = Shuffle(graph.partitions, _send_flows, graph, ranks)
        description = f"PageRank, iteration {iteration}"
        ranks = tasks.map(description, graph.partitions, _iterate, folder, graph, ranks, flows)
        spent.delete()
    return [each.values for each in ranks]


def _start(partition: int, folder: Location, graph: Graph) -> _Ranks:
    is_dangling = graph.lists(partition).out_weights == 0
    ranks = np.full(len(is_dangling), 1 / graph.partitioning.vertices)
    return _Ranks(store_array(folder, "ranks", partition, ranks), ranks[is_dangling].sum(), 1.0)


def _send_flows(partition: int, graph: Graph, ranks: list[_Ranks]) -> Iterator[Message]:
    """Each vertex's rank for a unit of its outgoing weight."""
    lists = graph.lists(partition)
    flows = ranks[partition].values.read() / np.where(
        lists.out_weights > 0, lists.out_weights, np.inf
    )
    return send_to_neighbours(lists, flows)


def _iterate(
    partition: int, folder: Location, graph: Graph, before: list[_Ranks], flows: Inbox
) -> _Ranks:
    lists, everyone = graph.lists(partition), graph.partitioning.vertices
    inflow = np.full(len(lists.span), sum(each.dangling for each in before) / everyone)
    for segment, flow in with_neighbours_values(lists, flows):
        inflow += segment.total(segment.incoming * flow)
    ranks = (1 - _DAMPING) / everyone + _DAMPING * inflow
    return _Ranks(
        values=store_array(folder, "ranks", partition, ranks),
        dangling=float(ranks[lists.out_weights == 0].sum()),
        change=float(np.abs(ranks - before[partition].values.read()).sum()),
    )
