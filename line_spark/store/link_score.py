"""How the link model's rows become `query` and `target`. docs/method.md gives the reasons."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LinkScore:
    """query . target = cosine / temperature + popularity * log(the target's degree)."""

    temperature: float
    popularity: float
    blend: float  # of a vertex's context in its query, and of its vector in its target

    def directions(
        self, vectors: np.ndarray, contexts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the queries and of the targets."""
        from line_spark.kernels.sparse import unit  # so that opening a store does not load numba

        vectors, contexts, blend = unit(vectors), unit(contexts), np.float32(self.blend)
        return unit(vectors + blend * contexts), unit(contexts + blend * vectors)

    def columns(
        self, vectors: np.ndarray, contexts: np.ndarray, degrees: np.ndarray
    ) -> dict[str, np.ndarray]:
        """An error of one size moves a score alike in any place of a target, as an index assumes."""
        queries, targets = self.directions(vectors, contexts)
        last = (self.temperature * self.popularity * np.log(degrees)).astype(np.float32)[:, None]
        return {
            "query": np.hstack([queries, np.ones_like(last)]) / np.float32(self.temperature),
            "target": np.hstack([targets, last]),
        }
