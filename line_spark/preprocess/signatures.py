"""Signatures of each vertex's neighbours, by which a later version sees what has changed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import (
    FILTER_BYTES,
    SKETCH,
    add_to_filters,
    add_to_hashes,
    filter_bit,
)
from line_spark.preprocess.graph import Graph, PartitionLists, Vertices
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.neighbours import send_to_neighbours, with_neighbours_values
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.store.tables import MODEL


@dataclass(frozen=True)
class Signatures:
    """The fields are the columns of a version's model table."""

    degree: np.ndarray
    count: np.ndarray
    neighbours: np.ndarray  # an exact hash of the set
    sketch: np.ndarray  # min-hashes, which estimate overlap
    filter: np.ndarray  # a Bloom filter of the edges that have weight, and so were trained on


def neighbours_keys(graph: Graph) -> Shuffle:
    """For each partition, what `signatures_of` needs."""
    return Shuffle(graph.partitions, _send_keys, graph)


def _send_keys(partition: int, graph: Graph) -> Iterator[Message]:
    return send_to_neighbours(graph.lists(partition), graph.vertices(partition).keys)


def signatures_of(lists: PartitionLists, vertices: Vertices, keys: Inbox) -> Signatures:
    sums = np.zeros(len(vertices), np.uint64)
    minima = np.full((len(vertices), SKETCH), np.iinfo(np.uint64).max, np.uint64)
    filters = np.zeros((len(vertices), FILTER_BYTES), np.uint8)
    for segment, theirs in with_neighbours_values(lists, keys):
        add_to_hashes(segment.indptr, hashed(theirs), sums, minima)
        has_weight = (segment.outgoing > 0) | (segment.incoming > 0)
        add_to_filters(segment.indptr, vertices.keys, theirs, has_weight, filters)
    sketches = (minima >> np.uint64(16)).astype(np.uint16)
    return Signatures(vertices.degrees, vertices.counts, sums.view(np.int64), sketches, filters)


def stored_signatures(stored: Lookup) -> Signatures:
    if "filter" in stored.version.columns(MODEL):
        filters = stored.column(MODEL, "filter", np.uint8)
    else:  # format 1: any edge of a known vertex may be an old one
        filters = np.outer(stored.known, np.full(FILTER_BYTES, 255, np.uint8))
    return Signatures(
        degree=stored.column(MODEL, "degree"),
        count=stored.column(MODEL, "count"),
        neighbours=stored.column(MODEL, "neighbours"),
        sketch=stored.column(MODEL, "sketch", np.uint16),
        filter=filters,
    )


def neighbours_kept(now: Signatures, before: Signatures) -> np.ndarray:
    """The estimated number of each vertex's present neighbours that it had before."""
    jaccard = (now.sketch == before.sketch).mean(axis=1)
    return jaccard / (1 + jaccard) * (now.count + before.count)


def may_hold(
    filters: np.ndarray, keys: np.ndarray, owners: np.ndarray, neighbour_keys: np.ndarray
) -> np.ndarray:
    """Whether the filter of each of these rows may hold a neighbour."""
    bits = filter_bit(keys[owners], neighbour_keys).astype(np.int32)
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
