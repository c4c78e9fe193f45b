"""Each relation's share of the samples, which it gets by a factor on its weights."""

from collections.abc import Mapping

import numpy as np

from line_spark.errors import InputError
from line_spark.schema import Schema

_MOST_BOOST = (
    100  # about how much more often a rare relation's edge is sampled than the commonest's
)


def shares_of(schema: Schema, edges: np.ndarray, given: Mapping[str, float]) -> np.ndarray:
    """Those with none given divide the rest about equally, but a very small one gets less.

    If all are given, only their proportions count.
    """
    shares = np.array([given.get(name, 0.0) for name in schema.names])
    is_free, rest = shares == 0, 1 - shares.sum()
    if is_free.any() and rest <= 0:
        raise InputError(
            f"The shares add up to {shares.sum():g}, which leaves nothing for the relation "
            f"'{schema.names[int(is_free.argmax())]}'. Lower them, or give it a share too."
        )
    claims = (edges / (edges + edges.max() / _MOST_BOOST))[is_free]
    shares[is_free] = rest * claims / claims.sum()
    return shares / shares.sum()


def scales_for(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """They keep the graph's total weight."""
    return shares * (weights.sum() / weights)
