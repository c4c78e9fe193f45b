"""A version's side of a link evaluation: its candidates, and its scores for the sampled users."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.link_sample import Arcs, LinkSample, text_keys
from line_spark.analysis.rank_counts import ItemLists, RankCounts, RankingTask, user_blocks
from line_spark.analysis.scores import Coverage
from line_spark.errors import InputError
from line_spark.kernels.sparse import pair_keys, squares
from line_spark.preprocess.ids import vertex_ids
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.signatures import are_new, chances_to_tell, stored_signatures
from line_spark.records import concat, take
from line_spark.search.questions import LinkQuestion
from line_spark.search.runner import Runner
from line_spark.search.scan import summed_bonuses
from line_spark.search.selection import Selection, read_ahead, select, slices
from line_spark.search.sources import Sources
from line_spark.store.tables import row_groups

# Two routines round an inner product differently. Without this allowance, as a share of the
# product of the lengths, a link could beat all the candidates whose vector equals its own.
_ROUNDING = 1e-6
_READERS = 2
_LEAK_PROBES, _LEAST_EVIDENCE = 2_000, 20


class Catalogue:
    """Candidates are numbered in the order of the version's files."""

    def __init__(
        self, model: Embeddings, question: LinkQuestion, sample: LinkSample, k: int, name: str
    ) -> None:
        self.model, self.question, self.sample, self.k, self.name = model, question, sample, k, name
        relation = question.relations[0]
        if relation.within_type == sample.two_sided:
            raise InputError(f"In '{name}', the relation '{relation.name}' joins other types.")
        # In the sample, users are on side 0, and items of another type on side 1.
        sides = np.arange(len(model.version.schema.types)) + 2
        sides[relation.target], sides[relation.source] = 1, 0
        keys = text_keys(model.vertices["id"], sides[model.sides])
        self._vertices = pd.Index(keys)
        self._rows = np.flatnonzero(model.sides == relation.target)
        is_all = len(self._rows) == len(keys)
        self.candidates = self._vertices if is_all else pd.Index(keys[self._rows])
        self._user_rows = self._vertices.get_indexer(sample.users)

    def lists(self, arcs: Arcs) -> ItemLists:
        """Of the users' arcs, those that end at a candidate."""
        users = self.sample.users
        items = self.candidates.get_indexer(arcs.dst)
        return ItemLists.of(users.get_indexer(arcs.src[items >= 0]), items[items >= 0], len(users))

    @cached_property
    def task(self) -> RankingTask:
        users, tested, left_out = self.sample.users, self.sample.tested, self.sample.left_out
        if not self.sample.two_sided:
            left_out = concat([left_out, Arcs(users.to_numpy(), users.to_numpy())])
        open_links = take(tested, np.flatnonzero(~tested.among(left_out)))
        wanted = np.bincount(users.get_indexer(tested.src))
        return RankingTask(
            len(self.candidates), self.lists(open_links), self.lists(left_out), wanted, self.k
        )

    @cached_property
    def coverage(self) -> Coverage:
        known, task = self._user_rows >= 0, self.task
        items = self.candidates.get_indexer(np.unique(self.sample.tested.dst)) >= 0
        links = task.tested.lengths[known].sum() / task.wanted.sum()
        return Coverage(self.name, *map(float, (known.mean(), items.mean(), links)))

    @cached_property
    def popularity(self) -> np.ndarray:
        """For each candidate, a score from -1 to 0 that follows its degree in the relation."""
        with Runner.here() as runner:
            sources = Sources.of(self.model.version)
            pieces = slices(select(runner, sources, self.question.popularity, None).parts)
            values = np.concatenate([each[:, 0] for _, each in _numbered(pieces)])
        distinct, levels = np.unique(values, return_inverse=True)
        return (levels / len(distinct) - 1).astype(np.float32)

    def _bonuses(self, question: LinkQuestion) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The known users' pairs that have a bonus, by user: users, items and bonuses."""
        parts = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
        for name, bonus in question.bonuses.items():
            if name in self.sample.by_relation:  # another version may have other relations
                lists = self.lists(self.sample.by_relation[name])
                parts.append((lists.users, lists.items, np.full(len(lists.items), bonus)))
        users, items, bonuses = map(np.concatenate, zip(*parts, strict=True))
        known = self._user_rows[users] >= 0
        return summed_bonuses(users[known], items[known], bonuses[known])

    def rank(self, question: LinkQuestion) -> RankCounts:
        """An unknown user gets the most popular candidates, as from `recommend`."""
        task, known = self.task, self._user_rows >= 0
        queries = self.model.column(question.askers.column, rows=np.maximum(self._user_rows, 0))
        if question.askers.operator is not None:
            queries = queries @ question.askers.operator
        counts, (users, items, bonuses) = RankCounts.empty(task), self._bonuses(question)
        with Runner.here() as runner:
            selected = select(runner, Sources.of(self.model.version), question.candidates, None)
            pieces = slices(selected.parts)
            # The links' own scores must be known before their rivals are counted, hence two passes.
            self._score_links(counts, queries, _numbered(pieces))
            tested = pair_keys(task.tested.users, task.tested.items)
            places = pd.Index(pair_keys(users, items)).get_indexer(tested)
            counts.scores[places >= 0] += bonuses[places[places >= 0]]
            for first, targets in _numbered(pieces):
                for some in user_blocks(task.users, len(targets)):
                    block = queries[some] @ targets.T
                    block[~known[some]] = self.popularity[first : first + len(targets)]
                    own = np.arange(*np.searchsorted(users, [some.start, some.stop]))
                    own = own[(items[own] >= first) & (items[own] < first + len(targets))]
                    block[users[own] - some.start, items[own] - first] += bonuses[own]
                    counts.add(task, block, some.start, first)
        return counts

    def _score_links(
        self, counts: RankCounts, queries: np.ndarray, batches: Iterable[tuple[int, np.ndarray]]
    ) -> None:
        users, items = self.task.tested.users, self.task.tested.items
        counts.scores[:] = self.popularity[items]
        by_item = np.flatnonzero(self._user_rows[users] >= 0)
        by_item = by_item[np.argsort(items[by_item])]
        ascending = items[by_item]
        for first, targets in batches:
            inside = by_item[slice(*np.searchsorted(ascending, [first, first + len(targets)]))]
            for pairs in (inside[some] for some in row_groups(len(inside))):
                left, right = queries[users[pairs]], targets[items[pairs] - first]
                counts.scores[pairs] = np.einsum("ij,ij->i", left, right)
                counts.tolerances[pairs] = _ROUNDING * np.sqrt(squares(left) * squares(right))

    def share_trained_on(self, links: Arcs) -> float:
        """Estimated from the version's Bloom filters, so it needs no table. 0 if they cannot tell."""
        ends = np.stack([self._vertices.get_indexer(end) for end in (links.src, links.dst)])
        ends = ends[:, (ends >= 0).all(axis=0)]  # in the order of a hash, so the first are a sample
        known_share = ends.shape[1] / max(1, len(links))
        rows, places = np.unique(ends[:, :_LEAK_PROBES].ravel(), return_inverse=True)
        vertices = vertex_ids(self.model.vertices["id"].take(rows), self.model.sides[rows])
        filters = stored_signatures(Lookup(self.model.version, vertices)).filter
        one, other = places.reshape(2, -1)
        expected = chances_to_tell(filters, one, other).sum()
        if expected < _LEAST_EVIDENCE:
            return 0.0
        return known_share * (1 - are_new(filters, vertices.keys, one, other).sum() / expected)


def _numbered(pieces: list[Selection]) -> Iterator[tuple[int, np.ndarray]]:
    """The number of each piece's first candidate, and its vectors."""
    first = 0
    for block in read_ahead(pieces, _READERS):
        yield first, block.vectors
        first += len(block.vectors)
