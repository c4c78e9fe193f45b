"""Numbering the vertices of the stashed chunks.

Each chunk asks a bucket of keys for the numbers of its own distinct ids. That moves each id once a
chunk, where a join would move it once an edge, twice over.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.fs import Location
from line_spark.preprocess.ids import distinct, region_of
from line_spark.preprocess.ingest import Chunk
from line_spark.spark.packs import (
    Parcel,
    collect,
    join,
    post,
    read_parcel,
    read_parcels,
    take,
    write_pack,
)
from line_spark.spark.tasks import Crew

_BUCKET_IDS = 1_000_000


@dataclass(frozen=True)
class Numbering:
    replies: list[Location]  # of each bucket, with a parcel for each chunk
    vertices: list[Location]  # of each bucket
    starts: np.ndarray  # each bucket's first number, and then the count of all
    without_edges: int  # vertices that had only dropped rows, and so no number

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    def of_chunk(self, chunk: int, keys: np.ndarray) -> np.ndarray:
        """The number of each vertex in a chunk's own list, which has these keys."""
        asked = np.argsort(_bucket_of(keys, len(self.replies)).astype(np.uint16), kind="stable")
        numbers = np.empty(len(asked), np.int32)
        replies = zip(read_parcels(self.replies, chunk), self.starts, strict=False)
        numbers[asked] = np.concatenate([reply["number"] + start for reply, start in replies])
        return numbers

    def named(self, span: np.ndarray) -> Parcel:
        """The id, side and key of a run of numbers."""
        first, last = np.searchsorted(self.starts, span[[0, -1]], "right") - 1
        nearby = collect(self.vertices[first : last + 1], 0)
        return take(nearby, span - self.starts[first])


def number_vertices(crew: Crew, chunks: list[Chunk]) -> Numbering:
    buckets = -(-sum(chunk.vertices for chunk in chunks) // _BUCKET_IDS)
    requests = crew.map(len(chunks), _request_numbers, [chunk.pack for chunk in chunks], buckets)
    replies, vertices, sizes, unlinked = zip(
        *crew.map(buckets, _number_bucket, requests), strict=True
    )
    return Numbering([*replies], [*vertices], np.cumsum([0, *sizes]), sum(unlinked))


def _bucket_of(keys: np.ndarray, buckets: int) -> np.ndarray:
    return region_of(keys) * buckets >> 16


def _request_numbers(
    chunk: int, folder: Location, chunks: list[Location], buckets: int
) -> Location:
    vertices = read_parcel(chunks[chunk], 0, ["id", "side", "key", "linked"])
    return post(folder, _bucket_of(vertices["key"], buckets), buckets, vertices)


def _number_bucket(
    bucket: int, folder: Location, requests: list[Location]
) -> tuple[Location, Location, int, int]:
    asked = read_parcels(requests, bucket)
    vertices = join(asked)
    rows, places = distinct(vertices)
    linked = np.bincount(places, vertices.pop("linked"), len(rows)) > 0
    numbers = (np.cumsum(linked, dtype=np.int32) - 1)[places]
    ends = np.cumsum([len(parcel["key"]) for parcel in asked])
    return (
        write_pack(folder, ({"number": piece} for piece in np.split(numbers, ends[:-1]))),
        write_pack(folder, [take(vertices, rows[linked])]),
        int(linked.sum()),
        int((~linked).sum()),
    )
