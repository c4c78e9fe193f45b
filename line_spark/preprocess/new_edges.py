"""Asking the parent about tonight's new edges: how many there are, and whether they look real."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from line_spark.models import ORDERS
from line_spark.preprocess.edge_auc import InnerEdges, Wins, count_wins
from line_spark.preprocess.graph import PartitionLists, Vertices
from line_spark.preprocess.holdout import FEWEST_TO_SCORE, are_candidates
from line_spark.preprocess.ids import keys_of
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.signatures import are_new, chances_to_tell, may_hold
from line_spark.records import take
from line_spark.store.figures import Auc, share
from line_spark.store.tables import MODEL
from line_spark.store.version import Version


@dataclass(frozen=True)
class NewEdges(Wins):
    """Sums over the edges inside partitions. The wins are the parent's, on the new ones."""

    edges: int = 0
    between_known: int = 0  # vertices that the parent has
    seen_as_new: int = 0
    chances_to_see: float = 0  # since a Bloom filter misses some
    not_shifted_up: int = 0
    not_shifted_down: int = 0

    @property
    def share_of_all(self) -> float:
        return share(self.seen_as_new, self.chances_to_see) * share(self.between_known, self.edges)

    @property
    def off_by_one(self) -> float:
        """From 0 if as many fit a shift up as a shift down, to 1 if all fit one of them."""
        fewer, more = sorted([self.not_shifted_up, self.not_shifted_down])
        return 1 - fewer / more if more >= FEWEST_TO_SCORE else 0.0

    @property
    def auc(self) -> Auc | None:
        return self.auc_if_at_least(FEWEST_TO_SCORE)


def best_order(parent: Version) -> tuple[int, Auc | None]:
    """The parent's order that best predicted edges it had not seen, and how well."""
    report = parent.manifest.gate
    for order, figures in report.orders.items():
        if figures.held_out_auc and figures.held_out_auc == report.held_out_auc:
            return order, figures.held_out_auc
    return max(parent.settings.orders), report.graph.new_edge_auc if report.graph else None


def examine_new_edges(
    lists: PartitionLists, vertices: Vertices, stored: Lookup, filters: np.ndarray
) -> NewEdges:
    inner = InnerEdges.of(lists, vertices)
    # The parent's filters lack the edges that it held out, though those are not new.
    usable = inner.is_forward & ~are_candidates(lists.graph, vertices.keys, inner)
    between_known = usable & stored.known[inner.sources] & stored.known[inner.targets]
    known_ends = inner.sources[between_known], inner.targets[between_known]
    is_new = between_known.copy()
    is_new[between_known] = are_new(filters, vertices.keys, *known_ends)
    new_ends = inner.sources[is_new], inner.targets[is_new]
    return NewEdges(
        **vars(_parents_wins(stored.version, vertices, inner, inner.sample(is_new))),
        edges=int(usable.sum()),
        between_known=int(between_known.sum()),
        seen_as_new=int(is_new.sum()),
        chances_to_see=float(chances_to_tell(filters, *known_ends).sum()),
        not_shifted_up=_count_not_shifted(vertices, filters, *new_ends, by=1),
        not_shifted_down=_count_not_shifted(vertices, filters, *new_ends, by=-1),
    )


def _count_not_shifted(
    vertices: Vertices, filters: np.ndarray, one: np.ndarray, other: np.ndarray, by: int
) -> int:
    """How many of these edges cannot be an old one with this much added to an id.

    Where near ids are related, shifted edges can be predicted like real ones.
    """
    if not pa.types.is_integer(vertices.ids.type):
        return 0
    old_keys = keys_of(pa.array(vertices.ids.to_numpy() - by), vertices.sides)
    shifted = may_hold(filters, vertices.keys, one, old_keys[other])
    shifted |= may_hold(filters, vertices.keys, other, old_keys[one])
    return int((~shifted).sum())


def _parents_wins(
    parent: Version, vertices: Vertices, inner: InnerEdges, ends: tuple[np.ndarray, np.ndarray]
) -> Wins:
    if not len(ends[0]):
        return Wins()
    columns = ORDERS[best_order(parent)[0]].columns
    vectors = Lookup(parent, take(vertices, ends[0])).column(MODEL, columns[0])
    contexts = Lookup(parent, take(vertices, ends[1])).column(MODEL, columns[-1])
    return count_wins(inner, ends, vectors, contexts)
