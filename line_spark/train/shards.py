"""Building shards: each one's rows of the model, and its alias tables of arcs and negatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import Stored, StoredArray, writing
from line_spark.fs import Location
from line_spark.kernels.sampling import Draws, Sampler, build_samplers
from line_spark.kernels.sparse import compact, group_by, indptr_of, pair_ends, pair_keys
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.edge_weights import Objective, SourceWeights
from line_spark.train.negatives import Negatives, negatives_by_shard
from line_spark.train.partition import Sharding, choose_sharding
from line_spark.train.plan import Plan

_ARCS, _NEGATIVES = 0, 1  # the keys of messages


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
    samplers: list[Stored[Sampler]]
    hot: np.ndarray  # local rows so busy that each thread gets copies
    neighbours: tuple[StoredArray, StoredArray] | None  # as CSR, to mask negatives by
    weight: float  # its share of the samples, up to a factor


@dataclass(frozen=True)
class _SampledArcs:
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    sides: np.ndarray | None  # of the sources, if there are two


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


def build_shards(tasks: TaskRunner, objective: Objective, plan: Plan) -> list[Shard]:
    """The shards that have any arcs."""
    sharding = choose_sharding(tasks, objective, plan.shards)
    sent = Shuffle(objective.graph.partitions, _send_to_shards, objective, sharding, plan)
    shards = tasks.one_at_a_time.map(
        "build the shards", plan.shards, _build_shard, tasks.folder, sent, objective, sharding, plan
    )
    return [shard for shard in shards if shard]


def _send_to_shards(
    partition: int, objective: Objective, sharding: Sharding, plan: Plan
) -> Iterator[Message]:
    weights, sides = SourceWeights(objective, partition), objective.graph.vertices(partition).sides
    for _, segment in weights.lists:
        outgoing = objective.outgoing(segment)
        entries = np.flatnonzero(outgoing)
        owners = segment.owners[entries]
        arcs = _SampledArcs(
            sources=weights.lists.span[owners],
            targets=segment.neighbours[entries],
            weights=weights.sampling_weights(owners, outgoing[entries]),
            sides=sides[owners] if objective.graph.two_sided else None,
        )
        if sharding.count == 1:  # spare the sort and the copy
            yield Message(0, arcs, _ARCS)
            continue
        for shard, positions in group_by(sharding.shard_of(arcs.sources, arcs.targets)):
            yield Message(shard, take(arcs, positions), _ARCS)
    for shard, negatives in negatives_by_shard(weights, sides, sharding, plan.global_negatives):
        yield Message(shard, negatives, _NEGATIVES)


def _build_shard(
    shard: int, folder: Location, inbox: Inbox, objective: Objective, sharding: Sharding, plan: Plan
) -> Shard | None:
    pieces = inbox.records(_ARCS)
    if not any(piece.weights.any() for piece in pieces):
        return None
    arcs, negatives = concat(pieces), concat(inbox.records(_NEGATIVES))
    del pieces
    rows = _local_rows(arcs, negatives, objective, sharding)
    samplers, hot = build_samplers(_draws(arcs, negatives, rows), len(rows), plan.threads)
    first_rows = (
        ParameterBlocks(objective.graph.partitioning, plan.blocks).first_vertices * objective.order
    )
    with writing(folder, "shard", shard) as writer:
        neighbours = None
        if objective.settings.skip_neighbour_negatives:
            sources, targets = pair_ends(np.sort(pair_keys(rows.sources, rows.targets)))
            neighbours = writer.add(indptr_of(sources, len(rows))), writer.add(targets)
        return Shard(
            private=HeldRows(writer.add(rows.private), np.searchsorted(rows.private, first_rows)),
            shared=HeldRows(writer.add(rows.shared), np.searchsorted(rows.shared, first_rows)),
            samplers=[writer.add_record(sampler) for sampler in samplers],
            hot=hot,
            neighbours=neighbours,
            weight=float(arcs.weights.sum(dtype=np.float64)),
        )


def _local_rows(
    arcs: _SampledArcs, negatives: Negatives, objective: Objective, sharding: Sharding
) -> _LocalRows:
    order = np.int32(objective.order)
    sources = order * arcs.sources
    targets, drawn = (order * each + (order - 1) for each in (arcs.targets, negatives.vertices))
    if sharding.count == 1:  # it holds the whole model, just as that is stored
        everything = np.arange(order * objective.graph.partitioning.vertices, dtype=np.int32)
        return _LocalRows(everything, everything[:0], sources, targets, drawn)

    rows, positions = compact(np.concatenate([sources, targets, drawn]))
    vertices, tables = np.divmod(rows, order)
    # Any shard may hold a target's row. A source's is its home's alone, unless it is spread.
    is_shared = (tables == order - 1) | np.isin(vertices, sharding.spread_sources)
    local = np.empty(len(rows), np.int32)
    local[np.argsort(is_shared, kind="stable")] = np.arange(len(rows))
    ends = np.split(local[positions], [len(sources), 2 * len(sources)])
    return _LocalRows(rows[~is_shared], rows[is_shared], *ends)


def _draws(arcs: _SampledArcs, negatives: Negatives, rows: _LocalRows) -> list[Draws]:
    """One for each side that has sources, since their negatives come from the other side."""
    groups = []
    for side in [0] if arcs.sides is None else np.unique(arcs.sides):
        own = slice(None) if arcs.sides is None else arcs.sides == side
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
