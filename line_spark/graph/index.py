"""Numbering the vertices, and building the graph's parts from the stashed pairs.

Each chunk asks a bucket of keys for the numbers of its own distinct ids. That moves each id once a
chunk, where a join would move it once an edge, twice over.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from line_spark.errors import InputError
from line_spark.exchange.packs import Parcel, collect, join, post, read_parcel, take, write_pack
from line_spark.exchange.tasks import Crew
from line_spark.graph.ids import distinct, region_of
from line_spark.graph.parts import Adjacency, Graph, Layout, post_arcs
from line_spark.graph.stash import Stash
from line_spark.settings import Settings
from line_spark.storage import Location

MOST_VERTICES = 2**30  # so that the 2V rows of second order have 32-bit numbers
_BUCKET_IDS = 1_000_000
_PART_VERTICES, _PART_ARCS = 2**18, 3_000_000  # at 128 dimensions
_MOST_PARTS = 2**16 - 1


@dataclass(frozen=True)
class Census:
    without_edges: int  # vertices that had only dropped rows
    degrees: dict[int, int]  # vertices by their number of neighbours


@dataclass(frozen=True)
class _Bucket:
    replies: Location
    vertices: Location
    size: int
    without_edges: int


def build_graph(crew: Crew, stash: Stash, settings: Settings) -> tuple[Graph, Census]:
    passing, chunks = crew.within("indexing"), [chunk.pack for chunk in stash.chunks]
    count = -(-sum(chunk.vertices for chunk in stash.chunks) // _BUCKET_IDS)
    requests = passing.map(len(chunks), _request_numbers, chunks, count)
    buckets = passing.map(count, _number_bucket, requests)
    starts = np.cumsum([0] + [bucket.size for bucket in buckets])
    layout = _layout(int(starts[-1]), stash.pairs, settings.dim)
    both_ways = not settings.one_way
    mail = passing.map(len(chunks), _post_pairs, chunks, buckets, starts, layout, both_ways)
    vertices, lists, degrees, weights = zip(
        *crew.map(layout.parts, _build_part, layout, mail, buckets, starts, both_ways), strict=True
    )
    passing.folder.delete()
    arcs = stash.pairs * (1 + both_ways)
    graph = Graph(layout, vertices, lists, settings.bipartite, settings.one_way, arcs, sum(weights))
    without_edges = sum(bucket.without_edges for bucket in buckets)
    return graph, Census(without_edges, dict(sorted(sum(degrees, Counter()).items())))


def _layout(vertices: int, pairs: int, dim: int) -> Layout:
    """Parts depend on the graph and the dimension alone, so results do not depend on the cluster."""
    parts = math.ceil(max(vertices / _PART_VERTICES, 2 * pairs / _PART_ARCS) * max(1, dim / 128))
    if vertices > MOST_VERTICES or parts > _MOST_PARTS:
        raise InputError(
            f"The graph has {vertices:,} vertices and {pairs:,} edges. The limits are "
            f"{MOST_VERTICES:,} and, at 128 dimensions, {_MOST_PARTS * _PART_ARCS // 2:,}."
        )
    return Layout(vertices, -(-vertices // parts))


def _bucket_of(keys: np.ndarray, buckets: int) -> np.ndarray:
    return region_of(keys) * buckets >> 16


def _request_numbers(
    chunk: int, folder: Location, chunks: list[Location], buckets: int
) -> Location:
    vertices = read_parcel(chunks[chunk], 0, ["id", "side", "key", "linked"])
    return post(folder, _bucket_of(vertices["key"], buckets), buckets, vertices)


def _number_bucket(bucket: int, folder: Location, requests: list[Location]) -> _Bucket:
    asked = [read_parcel(pack, bucket) for pack in requests]
    vertices = join(asked)
    rows, places = distinct(vertices)
    linked = np.bincount(places, vertices.pop("linked"), len(rows)) > 0
    numbers = (np.cumsum(linked, dtype=np.int32) - 1)[places]
    ends = np.cumsum([len(parcel["key"]) for parcel in asked])
    return _Bucket(
        write_pack(folder, ({"number": piece} for piece in np.split(numbers, ends[:-1]))),
        write_pack(folder, [take(vertices, rows[linked])]),
        int(linked.sum()),
        int((~linked).sum()),
    )


def _post_pairs(
    chunk: int,
    folder: Location,
    chunks: list[Location],
    buckets: list[_Bucket],
    starts: np.ndarray,
    layout: Layout,
    both_ways: bool,
) -> Location:
    pairs = read_parcel(chunks[chunk], 0, ["key", "sources", "targets", "weights"])
    asked = np.argsort(_bucket_of(pairs["key"], len(buckets)).astype(np.uint16), kind="stable")
    numbers = np.empty(len(asked), np.int32)
    numbers[asked] = np.concatenate(
        [
            read_parcel(bucket.replies, chunk)["number"] + start
            for bucket, start in zip(buckets, starts, strict=False)
        ]
    )
    arcs = numbers[pairs["sources"]], numbers[pairs["targets"]], pairs["weights"]
    return post_arcs(folder, layout, arcs, both_ways)


def _build_part(
    part: int,
    folder: Location,
    layout: Layout,
    mail: list[Location],
    buckets: list[_Bucket],
    starts: np.ndarray,
    both_ways: bool,
) -> tuple[Location, Location, Counter[int], float]:
    span = layout.span(part)
    lists = Adjacency.of(span, collect(mail, part))
    first, last = np.searchsorted(starts, span[[0, -1]], "right") - 1
    nearby: Parcel = join([read_parcel(bucket.vertices) for bucket in buckets[first : last + 1]])
    vertices = take(nearby, span - starts[first])
    outgoing = lists.total(lists.outgoing)
    vertices["degree"] = outgoing if both_ways else outgoing + lists.total(lists.incoming)
    vertices["count"] = lists.counts.astype(np.int32)
    counts, often = np.unique(lists.counts, return_counts=True)
    degrees = Counter(dict(zip(counts.tolist(), often.tolist(), strict=True)))
    return write_pack(folder, [vertices]), lists.write(folder), degrees, float(outgoing.sum())
