"""Building shards: each one's rows of the model, and its alias tables of arcs and negatives."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import Stored, StoredArray, writing
from line_spark.fs import Location, parallel_map
from line_spark.kernels.sampling import Draws, Sampler, build_sampler
from line_spark.kernels.sparse import (
    compact,
    group_by,
    index_in,
    indptr_of,
    pair_ends,
    pair_keys,
    totals_by,
)
from line_spark.preprocess.graph import Adjacency
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.edge_weights import Objective, SourceWeights
from line_spark.train.negatives import Negatives, as_negatives, following_arcs
from line_spark.train.partition import ShardedSegment, Sharding, choose_sharding
from line_spark.train.plan import Plan

_ARCS, _NEGATIVES, _PRIVATE = 0, 1, 2  # the keys of messages
_PARTITIONS_AT_ONCE = 4


@dataclass(frozen=True)
class HeldRows:
    """Some rows of the model, ascending. Those in block b are numbers[indptr[b]:indptr[b + 1]]."""

    numbers: StoredArray
    indptr: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def in_block(self, block: int) -> slice:
        return slice(*self.indptr[block : block + 2].tolist())


@dataclass(frozen=True)
class Shard:
    """Its local rows are the private ones, which no other shard holds, and then the shared ones."""

    private: HeldRows
    shared: HeldRows
    sampler: Stored[Sampler]
    neighbours: tuple[StoredArray, StoredArray] | None  # as CSR, to mask negatives by
    weight: float  # its share of the samples, up to a factor


@dataclass(frozen=True)
class _SampledArcs:
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _LocalRows:
    """A shard's rows, and the local index of each arc's ends and of each negative."""

    private: np.ndarray
    shared: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    negatives: np.ndarray

    def __len__(self) -> int:
        return len(self.private) + len(self.shared)


def build_shards(
    tasks: TaskRunner, objective: Objective, plan: Plan, clusters: list[StoredArray]
) -> list[Shard]:
    """The shards that have any arcs."""
    alone, folder = tasks.one_at_a_time, tasks.folder
    if plan.shards == 1:
        shards = alone.map("build the shard", 1, _build_lone_shard, folder, objective, plan)
    else:
        sharding = choose_sharding(tasks, objective, plan, clusters)
        homes = sharding.neighbours_homes()
        sent = Shuffle(objective.graph.partitions, _send_to_shards, sharding, homes, plan)
        shards = alone.map(
            "build the shards", plan.shards, _build_shard, folder, sent, objective, plan
        )
    return [shard for shard in shards if shard]


def _build_lone_shard(_: int, folder: Location, objective: Objective, plan: Plan) -> Shard | None:
    """It needs every partition, so reading them is quicker than a shuffle."""

    def messages(partition: int) -> list[Message]:
        weights, sides = (
            SourceWeights(objective, partition),
            objective.graph.vertices(partition).sides,
        )
        arcs = [Message(0, _arcs_of(each, weights), _ARCS) for _, each in weights.lists]
        return [*arcs, Message(0, as_negatives(weights, sides), _NEGATIVES)]

    read = parallel_map(
        messages, range(objective.graph.partitions), min(plan.threads, _PARTITIONS_AT_ONCE)
    )
    return _build_shard(0, folder, Inbox.of(itertools.chain(*read)), objective, plan)


def _arcs_of(segment: Adjacency, weights: SourceWeights) -> _SampledArcs:
    outgoing = weights.objective.outgoing(segment)
    entries = np.flatnonzero(outgoing)
    owners = segment.owners[entries]
    return _SampledArcs(
        sources=weights.lists.span[owners],
        targets=segment.neighbours[entries],
        weights=weights.sampling_weights(owners, outgoing[entries]),
    )


def _send_to_shards(
    partition: int, sharding: Sharding, neighbours_homes: Inbox, plan: Plan
) -> Iterator[Message]:
    objective = sharding.objective
    weights, sides = SourceWeights(objective, partition), objective.graph.vertices(partition).sides
    everyone, holders = as_negatives(weights, sides), _Holders(objective, weights.lists.span)
    for segment in sharding.segments(weights.lists, neighbours_homes):
        holders.add(segment)
        arcs = _arcs_of(segment.lists, weights)
        for shard, positions in group_by(segment.outgoing[objective.outgoing(segment.lists) > 0]):
            yield Message(shard, take(arcs, positions), _ARCS)
        if not plan.global_negatives:
            for shard, negatives in following_arcs(everyone, weights, segment):
                yield Message(shard, negatives, _NEGATIVES)
    if plan.global_negatives:
        yield from (Message(shard, everyone, _NEGATIVES) for shard in range(plan.shards))
    else:
        unreached = take(everyone, np.flatnonzero(weights.in_weights == 0))
        for shard, positions in group_by(sharding.by_hash(unreached.vertices)):
            yield Message(shard, take(unreached, positions), _NEGATIVES)
    for shard, rows in holders.private_rows(plan.global_negatives):
        yield Message(shard, rows, _PRIVATE)


class _Holders:
    """For each row of a partition's vertices, the first and the last shard with an arc at it."""

    def __init__(self, objective: Objective, span: np.ndarray) -> None:
        self._objective, self._first_row = objective, objective.kind.tables * span[0]
        self._first = np.full(objective.kind.tables * len(span), np.iinfo(np.int32).max, np.int32)
        self._last = np.full(objective.kind.tables * len(span), -1, np.int32)

    def add(self, segment: ShardedSegment) -> None:
        objective, tables = self._objective, self._objective.kind.tables
        for table, weights, shards in [
            (0, objective.outgoing(segment.lists), segment.outgoing),
            (tables - 1, objective.incoming(segment.lists), segment.incoming),
        ]:
            rows = tables * segment.lists.owners[weights > 0] + table
            np.minimum.at(self._first, rows, shards[weights > 0])
            np.maximum.at(self._last, rows, shards[weights > 0])

    def private_rows(self, global_negatives: bool) -> Iterator[tuple[int, np.ndarray]]:
        """By shard, the rows that no other holds."""
        is_private, tables = self._first == self._last, self._objective.kind.tables
        if global_negatives:
            is_private[tables - 1 :: tables] = False
        rows = np.flatnonzero(is_private).astype(np.int32)
        for shard, positions in group_by(self._last[rows]):
            yield shard, self._first_row + rows[positions]


def _build_shard(
    shard: int, folder: Location, inbox: Inbox, objective: Objective, plan: Plan
) -> Shard | None:
    pieces = inbox.records(_ARCS)
    if not any(piece.weights.any() for piece in pieces):
        return None
    arcs, negatives = concat(pieces), concat(inbox.records(_NEGATIVES))
    del pieces
    private = inbox.records(_PRIVATE) if plan.shards > 1 else None
    rows = _local_rows(arcs, negatives, objective, private)
    shares = _row_shares(arcs, negatives, rows, objective) if objective.kind.is_softmax else None
    sampler = build_sampler(_draws(arcs, negatives, rows), len(rows), plan.threads, shares)
    first_rows = (
        ParameterBlocks(objective.graph.partitioning, plan.blocks).first_vertices
        * objective.kind.tables
    )
    with writing(folder, "shard", shard) as writer:
        neighbours = None
        if objective.masks_neighbours:
            sources, targets = pair_ends(np.sort(pair_keys(rows.sources, rows.targets)))
            neighbours = writer.add(indptr_of(sources, len(rows))), writer.add(targets)
        return Shard(
            private=HeldRows(writer.add(rows.private), np.searchsorted(rows.private, first_rows)),
            shared=HeldRows(writer.add(rows.shared), np.searchsorted(rows.shared, first_rows)),
            sampler=writer.add_record(sampler),
            neighbours=neighbours,
            weight=float(arcs.weights.sum(dtype=np.float64)),
        )


def _local_rows(
    arcs: _SampledArcs, negatives: Negatives, objective: Objective, private: list[np.ndarray] | None
) -> _LocalRows:
    tables = np.int32(objective.kind.tables)
    sources = tables * arcs.sources
    targets, drawn = (tables * each + (tables - 1) for each in (arcs.targets, negatives.vertices))
    if private is None:  # a lone shard holds the whole model, just as that is stored
        everything = np.arange(tables * objective.graph.partitioning.vertices, dtype=np.int32)
        return _LocalRows(everything, everything[:0], sources, targets, drawn)

    rows, positions = compact(np.concatenate([sources, targets, drawn]))
    is_shared = index_in(rows, np.concatenate([rows[:0], *private])) < 0
    local = np.empty(len(rows), np.int32)
    local[np.argsort(is_shared, kind="stable")] = np.arange(len(rows))
    ends = np.split(local[positions], [len(sources), 2 * len(sources)])
    return _LocalRows(rows[~is_shared], rows[is_shared], *ends)


def _row_shares(
    arcs: _SampledArcs, negatives: Negatives, rows: _LocalRows, objective: Objective
) -> np.ndarray:
    """About the share of all shards' samples that has each row as its source or its target."""
    as_target = np.zeros(len(rows))
    as_target[rows.negatives] = negatives.shares
    as_source = totals_by(rows.sources, arcs.weights, len(rows)) / objective.graph.arcs
    if objective.kind.tables == 1:  # it is each as often, though this shard may see only one
        return 2 * np.maximum(as_source, as_target)
    return as_source + as_target


def _draws(arcs: _SampledArcs, negatives: Negatives, rows: _LocalRows) -> list[Draws]:
    """One for each type of target, from which their negatives come."""
    sides = np.zeros(len(rows), np.int8)
    sides[rows.negatives] = negatives.sides  # every target is among them
    by_side = [*group_by(sides[rows.targets])] if sides.any() else [(0, slice(None))]
    groups = []
    for side, own in by_side:
        weights = np.bincount(
            rows.negatives, negatives.weights * (negatives.sides == side), len(rows)
        )
        candidates = np.flatnonzero(weights).astype(np.int32)
        groups.append(
            Draws(
                rows.sources[own],
                rows.targets[own],
                arcs.weights[own],
                candidates,
                weights[candidates],
            )
        )
    return groups
