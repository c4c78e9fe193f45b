"""Signatures of each vertex's neighbours, by which a later version sees what has changed."""

import numpy as np

from line_spark.exchange.packs import Parcel
from line_spark.graph.parts import Graph
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import min_hashes


def signatures(graph: Graph, part: int) -> Parcel:
    """`neighbours`, an exact hash of the set, and `sketch`, which estimates overlap."""
    lists = graph.adjacency(part)
    keys = hashed(lists.told(graph.keys, part, "key"))
    exact = np.add.reduceat(keys, lists.bounds[:-1]).view(np.int64)
    return {"neighbours": exact, "sketch": min_hashes(lists.bounds, keys)}


def share_kept(now: Parcel, before: Parcel) -> np.ndarray:
    """The estimated share of each vertex's present neighbours that it had before."""
    jaccard = (now["sketch"] == before["sketch"]).mean(axis=1)
    return jaccard / (1 + jaccard) * (now["count"] + before["count"]) / now["count"]
