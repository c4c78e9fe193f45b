"""Reaching the unseen vertices of a graph, pass by pass, from those that have vectors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import Stored, StoredArray, writing
from line_spark.fs import Location
from line_spark.infer.fold_in import FrozenModel, KnownRows, fold_in, known_rows
from line_spark.kernels.sparse import index_in
from line_spark.preprocess.graph import Adjacency, Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.neighbours import (
    mirror_segments,
    owners_by_reader,
    send_to_neighbours,
    with_neighbours_values,
)
from line_spark.records import concat, fields_of, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.store.tables import MODEL
from line_spark.store.version import Version


@dataclass(frozen=True)
class PartitionState:
    rows: Stored[KnownRows]
    is_known: StoredArray  # the version has it
    has_vector: StoredArray  # known, or fitted since
    from_features: StoredArray
    waiting: int


@dataclass(frozen=True)
class _Offer:
    vertices: np.ndarray
    rows: KnownRows


def look_up(tasks: TaskRunner, graph: Graph, version: Version) -> list[PartitionState]:
    return tasks.map(
        "look up known vertices", graph.partitions, _look_up, tasks.folder, graph, version
    )


def fit_next(
    tasks: TaskRunner,
    graph: Graph,
    states: list[PartitionState],
    model: FrozenModel,
    features: list[StoredArray] | None,
) -> list[PartitionState]:
    """Fit each waiting vertex that has a neighbour with a vector. `features` are projected."""
    flags = Shuffle(graph.partitions, _send_flags, graph, states)
    offers = Shuffle(graph.partitions, _send_offers, graph, states, flags)
    arguments = tasks.folder, graph, states, offers, model, features
    return tasks.map("fit new vertices", graph.partitions, _fit, *arguments)


def _look_up(partition: int, folder: Location, graph: Graph, version: Version) -> PartitionState:
    vertices = graph.vertices(partition)
    stored = Lookup(version, vertices, edgeless=True)
    degrees = np.where(stored.known, stored.column(MODEL, "degree"), vertices.degrees)
    rows = known_rows(version, degrees, vertices.sides, stored.column)
    nobody = np.zeros_like(stored.known)
    return write_state(folder, partition, rows, stored.known, stored.known, nobody)


def _send_flags(partition: int, graph: Graph, states: list[PartitionState]) -> Iterator[Message]:
    return send_to_neighbours(graph.lists(partition), states[partition].has_vector.read())


def _send_offers(
    partition: int, graph: Graph, states: list[PartitionState], flags: Inbox
) -> Iterator[Message]:
    """Send rows only to the segments where a neighbour is waiting."""
    lists, state = graph.lists(partition), states[partition]
    rows, has_vector = state.rows.read(), state.has_vector.read()
    for segment, neighbour_has_vector in with_neighbours_values(lists, flags):
        useful = has_vector[segment.owners] & ~neighbour_has_vector
        readers = mirror_segments(lists, segment)[useful]
        for reader, owners in owners_by_reader(segment.owners[useful], readers):
            offer = _Offer(lists.span[owners], take(rows, owners).quantized())
            yield Message(graph.partitioning.partition_of(reader), offer, key=reader)


def _fit(
    partition: int,
    folder: Location,
    graph: Graph,
    states: list[PartitionState],
    inbox: Inbox,
    model: FrozenModel,
    features: list[StoredArray] | None,
) -> PartitionState:
    """A new hub is fitted to the first of its segments that has any offers, which is a sample."""
    state, sides = states[partition], graph.vertices(partition).sides
    rows, has_vector = state.rows.read(), state.has_vector.read().copy()
    columns = {name: array.copy() for name, array in fields_of(rows).items() if array is not None}
    own = features[partition].read() if features else None
    for number, segment in graph.lists(partition):
        if not (offers := inbox.records(number)):
            continue
        positions = index_in(
            segment.neighbours, np.concatenate([offer.vertices for offer in offers])
        )
        useful = ~has_vector[segment.owners] & (positions >= 0)
        ready, counts = np.unique(segment.owners[useful], return_counts=True)
        if len(ready):
            weights = segment.outgoing[useful], segment.incoming[useful]
            theirs = Adjacency(np.cumsum([0, *counts]), positions[useful], *weights)
            offered = concat([offer.rows for offer in offers])
            described = None if own is None else own[ready]
            for name, fitted in fold_in(
                model, theirs, sides[ready], offered, True, described
            ).items():
                columns[name][ready] = fitted
            has_vector[ready] = True
    flags = state.is_known.read(), has_vector, state.from_features.read()
    return write_state(folder, partition, replace(rows, **columns), *flags)


def write_state(
    folder: Location,
    partition: int,
    rows: KnownRows,
    is_known: np.ndarray,
    has_vector: np.ndarray,
    from_features: np.ndarray,
) -> PartitionState:
    with writing(folder, "state", partition) as writer:
        stored = writer.add_record(rows)
        known, fitted, predicted = map(writer.add, (is_known, has_vector, from_features))
    return PartitionState(stored, known, fitted, predicted, waiting=int((~has_vector).sum()))
