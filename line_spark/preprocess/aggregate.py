"""Summing repeated pairs. On arrays, that is several times faster than Spark's groupBy."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark import thresholds
from line_spark.array_files import Stored, store
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed, mix
from line_spark.kernels.sparse import compact, group_by, pair_ends, pair_keys, sum_repeats_within
from line_spark.preprocess.graph import WEIGHT_TRANSFORMS
from line_spark.preprocess.ingest import Chunk, ChunkPairs
from line_spark.preprocess.vertex_index import VertexIndex
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

_BUCKET_PAIRS = 3_000_000
_PAIRS_TO_SPLIT = 500_000  # fewer are summed in less time than a second bucket's shuffles take


@dataclass(frozen=True)
class Arcs:
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    relations: np.ndarray | None = None


@dataclass(frozen=True)
class PairBucket:
    """A random share of the graph's distinct pairs."""

    pairs: Stored[Arcs]
    counts: np.ndarray  # by relation
    weights: np.ndarray
    checksum: int  # of ids and weights
    busy_vertices: np.ndarray  # those in so many of these pairs that they may be hubs


@dataclass(frozen=True)
class _PartialSums:
    pairs: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray  # of the two ids
    relations: np.ndarray


def sum_pairs(
    tasks: TaskRunner, chunks: list[Chunk], index: VertexIndex, transforms: list[str]
) -> list[PairBucket]:
    """There is a weight transform for each relation."""
    pairs = sum(chunk.pair_count for chunk in chunks)
    fewest = min(tasks.resources.cores, 2) if pairs >= _PAIRS_TO_SPLIT else 1
    buckets = max(-(-pairs // _BUCKET_PAIRS), fewest)
    stored = [chunk.pairs for chunk in chunks]
    sums = Shuffle(len(chunks), _send_pairs, stored, index, index.replies(), buckets)
    # A hub has more than its share in at least one bucket.
    busy = thresholds.HUB_PAIRS // buckets
    return tasks.map(
        "sum repeated pairs", buckets, _sum_bucket, tasks.folder, sums, transforms, busy
    )


def find_hubs(tasks: TaskRunner, buckets: list[PairBucket]) -> dict[int, int]:
    """The hubs, ascending, with the number of pairs that each is in."""
    candidates = np.unique(np.concatenate([bucket.busy_vertices for bucket in buckets]))
    if not len(candidates):
        return {}
    stored = [bucket.pairs for bucket in buckets]
    counts = sum(tasks.map("find hubs", len(buckets), _count_pairs, stored, candidates), Counter())
    return {hub: count for hub, count in sorted(counts.items()) if count > thresholds.HUB_PAIRS}


def _send_pairs(
    chunk: int, stored: list[Stored[ChunkPairs]], index: VertexIndex, replies: Inbox, buckets: int
) -> Iterator[Message]:
    own = stored[chunk].read()
    numbers, (sources, targets) = index.chunk_numbers(own.keys, replies), pair_ends(own.pairs)
    sums = _PartialSums(
        pairs=pair_keys(numbers[sources], numbers[targets]),
        weights=own.weights,
        hashes=hashed(own.keys[sources], own.keys[targets]),
        relations=own.relations,
    )
    for bucket, positions in group_by(sums.hashes % np.uint64(buckets)):
        yield Message(bucket, take(sums, positions))


def _sum_bucket(
    bucket: int, folder: Location, inbox: Inbox, transforms: list[str], busy: int
) -> PairBucket:
    nothing = _PartialSums(
        np.empty(0, np.int64), np.empty(0), np.empty(0, np.uint64), np.empty(0, np.uint8)
    )
    sent = concat(inbox.records() or [nothing])
    relations, pairs, weights, hashes = sum_repeats_within(
        sent.relations, sent.pairs, sent.weights, [sent.hashes]
    )
    indptr = np.searchsorted(relations, np.arange(len(transforms) + 1))
    by_relation = [slice(*each) for each in itertools.pairwise(indptr)]
    for own, transform in zip(by_relation, transforms, strict=True):
        weights[own] = WEIGHT_TRANSFORMS[transform](weights[own])
    if weights.max(initial=0) > np.finfo(np.float32).max:
        raise InputError(
            f"The weights of one pair add up to {weights.max():g}, which is too large. "
            "Scale them with --weight-expr, or use --weight-transform log1p."
        )
    # Rounding a sum in double to float makes it independent of the order of the rows.
    arcs = Arcs(*pair_ends(pairs), weights.astype(np.float32), relations)
    vertices, counts = _pairs_by_vertex(arcs)
    return PairBucket(
        pairs=store(folder, "pairs", bucket, arcs),
        counts=np.diff(indptr),
        weights=np.array([arcs.weights[own].sum(dtype=np.float64) for own in by_relation]),
        checksum=int(mix((hashes + relations) ^ arcs.weights.view(np.uint32)).sum()),
        busy_vertices=vertices[counts > busy],
    )


def _pairs_by_vertex(arcs: Arcs) -> tuple[np.ndarray, np.ndarray]:
    vertices, positions = compact(np.concatenate([arcs.sources, arcs.targets]))
    return vertices, np.bincount(positions, minlength=len(vertices))


def _count_pairs(bucket: int, stored: list[Stored[Arcs]], wanted: np.ndarray) -> Counter[int]:
    vertices, counts = _pairs_by_vertex(stored[bucket].read())
    found = np.isin(vertices, wanted)
    return Counter(dict(zip(vertices[found].tolist(), counts[found].tolist(), strict=True)))
