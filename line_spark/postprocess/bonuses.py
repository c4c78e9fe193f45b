"""How much a pair in one relation, such as a view, tells of its being in another, such as a purchase.

A score is a log probability, so a bonus is the log of a ratio: of the pairs that are in both
relations, to those that would be by chance if every vertex kept its degree. The bonuses are fitted
together, as a Poisson regression, so that a cart earns only what it adds to the view before it.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import pair_keys
from line_spark.preprocess.graph import Graph
from line_spark.records import concat
from line_spark.spark.tasks import TaskRunner

_WORK = 2**23  # in a partition: arcs times relations
_PATTERNS = 2**12  # the commonest of a partition
_SWEEPS = 20
_STANDARD_ERRORS = 3  # taken off each count, so that chance earns no bonus
_LEAST = 0.1  # a smaller bonus is not worth reading a table for


@dataclass(frozen=True)
class _Patterns:
    """Pairs, grouped by the relations that they are in. Both are (patterns, relations)."""

    found: np.ndarray  # how many of the pairs are in each relation: all or none
    expected: np.ndarray  # how many would be by chance


def measure_bonuses(tasks: TaskRunner, graph: Graph, partitions: int) -> list[dict[str, float]]:
    """For each relation, the bonuses of the others between the same types."""
    names = graph.schema.names
    ends = [(each.source, each.target) for each in graph.schema.relations]
    if len(set(ends)) == len(ends):
        return [{} for _ in ends]
    patterns, bonuses = concat(tasks.map("compare the relations", partitions, _count, graph)), []
    for own in range(len(ends)):
        others = [at for at, each in enumerate(ends) if at != own and each == ends[own]]
        members = [np.flatnonzero(patterns.found[:, other]) for other in others]
        fitted = _fit(members, patterns.found[:, own], patterns.expected[:, own])
        pairs = zip(others, fitted.tolist(), strict=True)
        bonuses.append({names[other]: bonus for other, bonus in pairs if bonus > _LEAST})
    return bonuses


def _fit(members: list[np.ndarray], found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Iterative scaling, for a bonus of zero or more on each of these sets of patterns."""
    counts = np.array([found[each].sum() for each in members])
    surely = np.maximum(counts - _STANDARD_ERRORS * np.sqrt(counts), 0)
    bonuses, expected = np.zeros(len(members)), expected.copy()
    for _ in range(_SWEEPS):
        for at in np.flatnonzero(surely):
            without = expected[members[at]] * np.exp(-bonuses[at])
            bonuses[at] = max(0, np.log((surely[at] + 1) / (without.sum() + 1)))
            expected[members[at]] = without * np.exp(bonuses[at])
    return bonuses


def _count(partition: int, graph: Graph) -> _Patterns:
    """The arcs are in the order of their pairs, so the first are those of a sample of sources."""
    arcs, count = graph.relation_arcs(partition), len(graph.schema.relations)
    sources, targets, relations = (
        each[: _WORK // count] for each in (arcs.sources, arcs.targets, arcs.relations)
    )
    is_first = np.diff(pair_keys(sources, targets), prepend=-1) > 0
    hashes = np.add.reduceat(hashed(1, relations.astype(np.int64)), np.flatnonzero(is_first))
    _, of_pair, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    of_arc, kept = of_pair[np.cumsum(is_first) - 1], np.argsort(-sizes, kind="stable")[:_PATTERNS]
    found, expected = np.zeros((2, len(kept), count))
    for relation in np.unique(relations):
        own = relations == relation
        out_degrees, in_degrees = (
            np.bincount(end[own], minlength=len(arcs.in_weights))[end[is_first]]
            for end in (sources, targets)
        )
        chances = np.minimum(out_degrees * in_degrees / own.sum(), 1)
        found[:, relation] = np.bincount(of_arc[own], minlength=len(sizes))[kept]
        expected[:, relation] = np.bincount(of_pair, chances)[kept]
    return _Patterns(found, expected)
