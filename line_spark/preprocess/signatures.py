"""Signatures of each vertex's neighbours, by which a later version sees what has changed."""

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import min_hashes, set_bits
from line_spark.preprocess.graph import Graph
from line_spark.spark.packs import Parcel

FILTER_BYTES = 64


def signatures(graph: Graph, part: int) -> Parcel:
    """`neighbours`, an exact hash of the set; `sketch`, which estimates overlap; and `filter`.

    The last is a Bloom filter of the edges that have weight, and so were trained on.
    """
    lists = graph.adjacency(part)
    theirs = lists.told(graph.keys, part, "key")
    keys = hashed(theirs)
    weighted = (lists.outgoing > 0) | (lists.incoming > 0)
    owners = lists.owners[weighted]
    bits = _filter_bits(graph.part(part, "key")["key"][owners], theirs[weighted])
    filters = np.zeros((len(lists.counts), FILTER_BYTES), np.uint8)
    set_bits(owners, bits, filters)
    return {
        "neighbours": np.add.reduceat(keys, lists.bounds[:-1]).view(np.int64),
        "sketch": min_hashes(lists.bounds, keys),
        "filter": filters,
    }


def neighbours_kept(now: Parcel, before: Parcel) -> np.ndarray:
    """The estimated number of each vertex's present neighbours that it had before."""
    jaccard = (now["sketch"] == before["sketch"]).mean(axis=1)
    return jaccard / (1 + jaccard) * (now["count"] + before["count"])


def may_hold(
    filters: np.ndarray, keys: np.ndarray, owners: np.ndarray, neighbour_keys: np.ndarray
) -> np.ndarray:
    """Whether the filter of each of these rows may hold a neighbour."""
    bits = _filter_bits(keys[owners], neighbour_keys)
    return filters[owners, bits >> 3] >> (bits & 7) & 1 == 1


def are_new(
    filters: np.ndarray, keys: np.ndarray, one: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """Which edges between these rows are certainly not in the filters."""
    return ~(may_hold(filters, keys, one, keys[other]) & may_hold(filters, keys, other, keys[one]))


def chances_to_tell(filters: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How likely `are_new` is to recognise each of these edges, were it new."""
    ones_in_byte = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 8).sum(1, np.uint8)
    full = ones_in_byte[filters].sum(axis=1) / (8 * FILTER_BYTES)
    return 1 - full[one] * full[other]


def _filter_bits(own_keys: np.ndarray, their_keys: np.ndarray) -> np.ndarray:
    return (hashed(own_keys, their_keys) % np.uint64(8 * FILTER_BYTES)).astype(np.int32)
