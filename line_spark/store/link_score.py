"""How the link model's rows become `query` and `target`. docs/method.md gives the reasons."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class RelationScore:
    popularity: float
    strength: float  # of its operator, from none to one
    unit: float  # the weight of its mean edge
    # By other relation between the same types: what a pair that is in it adds to its score.
    bonuses: dict[str, float] = field(default_factory=dict)

    def log_degrees(self, in_weights: np.ndarray) -> np.ndarray:
        """With half an edge more, so that a vertex with none can still be a target."""
        return np.log(in_weights / self.unit + 0.5)


@dataclass(frozen=True)
class LinkScore:
    """query . target = cosine / temperature + popularity * log(the target's degree)."""

    temperature: float
    popularity: float
    blend: float  # of a vertex's context in its query, and of its vector in its target
    relations: dict[str, RelationScore] = field(default_factory=dict)  # empty with only one

    def directions(
        self, vectors: np.ndarray, contexts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the queries and of the targets."""
        from line_spark.kernels.sparse import unit  # so that opening a store does not load numba

        vectors, contexts, blend = unit(vectors), unit(contexts), np.float32(self.blend)
        return unit(vectors + blend * contexts), unit(contexts + blend * vectors)

    def columns(
        self,
        vectors: np.ndarray,
        contexts: np.ndarray,
        degrees: np.ndarray,
        in_weights: np.ndarray | None,
    ) -> dict[str, np.ndarray]:
        """A target is a direction, its popularity, and then its popularity in each relation.

        `in_weights` is (vertices, relations). An error of one size moves a score alike in any place
        of a target, as an index assumes.
        """
        # A row that features predict is a mean of directions, and shorter the less they agree. At
        # full length it would outrank every vertex that it is the mean of.
        longer = np.maximum(*(np.linalg.norm(each, axis=1) for each in (vectors, contexts)))
        lengths = np.minimum(longer, 1)[:, None]
        queries, targets = (each * lengths for each in self.directions(vectors, contexts))
        terms = [self.popularity * np.log(degrees)]
        for number, each in enumerate(self.relations.values()):
            assert in_weights is not None
            terms.append(each.popularity * each.log_degrees(in_weights[:, number]))
        last = (self.temperature * np.column_stack(terms)).astype(np.float32)
        picks = np.zeros_like(last)
        picks[:, 0] = 1
        return {
            "query": np.hstack([queries, picks]) / np.float32(self.temperature),
            "target": np.hstack([targets, last]),
        }
