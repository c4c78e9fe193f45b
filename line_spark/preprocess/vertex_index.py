"""Giving each vertex a number.

Each chunk sends its own distinct ids to buckets of keys, and gets their numbers back. That moves
an id once for each chunk, where a join would move it once for each edge, twice over.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import Stored, writing
from line_spark.fs import Location
from line_spark.kernels.sparse import group_by
from line_spark.preprocess.ids import PREFIX_BITS, VertexIds, distinct, hash_prefix
from line_spark.preprocess.ingest import Chunk, ChunkVertices
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

_BUCKET_IDS = 1_000_000


@dataclass(frozen=True)
class _Request:
    chunk: int
    vertices: ChunkVertices


@dataclass(frozen=True)
class _Replies:
    """chunks[i] asked for the vertices numbers[indptr[i]:indptr[i + 1]], counted within the bucket."""

    chunks: np.ndarray
    indptr: np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True)
class _Bucket:
    vertices: Stored[VertexIds] | None  # None if no id fell here
    replies: Stored[_Replies] | None
    count: int
    without_edges: int


@dataclass(frozen=True)
class VertexIndex:
    buckets: list[_Bucket]
    starts: np.ndarray  # each bucket's first number, and then the count of all

    @property
    def count(self) -> int:
        return int(self.starts[-1])

    @property
    def without_edges(self) -> int:
        """Vertices that had only dropped rows, and so have no number."""
        return sum(bucket.without_edges for bucket in self.buckets)

    def replies(self) -> Shuffle:
        """For each chunk, what `chunk_numbers` needs."""
        return Shuffle(len(self.buckets), _send_replies, self)

    def chunk_numbers(self, keys: np.ndarray, replies: Inbox) -> np.ndarray:
        """The number of each of a chunk's vertices, which have these keys."""
        numbers = np.empty(len(keys), np.int32)
        asked = group_by(_bucket_of(keys, len(self.buckets)))
        for (_, positions), reply in zip(asked, replies.records(), strict=True):
            numbers[positions] = reply
        return numbers

    def ids_of(self, span: np.ndarray) -> VertexIds:
        """The vertices with a run of numbers."""
        first, last = np.searchsorted(self.starts, span[[0, -1]], "right") - 1
        nearby = [
            bucket.vertices.read() for bucket in self.buckets[first : last + 1] if bucket.vertices
        ]
        return take(concat(nearby), span - self.starts[first])


def index_vertices(tasks: TaskRunner, chunks: list[Chunk]) -> VertexIndex:
    count = -(-sum(chunk.vertex_count for chunk in chunks) // _BUCKET_IDS)
    requests = Shuffle(len(chunks), _send_requests, [chunk.vertices for chunk in chunks], count)
    buckets = tasks.map("index the vertices", count, _number_bucket, tasks.folder, requests)
    return VertexIndex(buckets, np.cumsum([0, *(bucket.count for bucket in buckets)]))


def _bucket_of(keys: np.ndarray, buckets: int) -> np.ndarray:
    return hash_prefix(keys) * buckets >> PREFIX_BITS


def _send_requests(
    chunk: int, stored: list[Stored[ChunkVertices]], buckets: int
) -> Iterator[Message]:
    vertices = stored[chunk].read()
    for bucket, positions in group_by(_bucket_of(vertices.keys, buckets)):
        yield Message(bucket, _Request(chunk, take(vertices, positions)))


def _number_bucket(bucket: int, folder: Location, inbox: Inbox) -> _Bucket:
    requests: list[_Request] = inbox.records()
    if not requests:
        return _Bucket(None, None, 0, 0)
    asked = concat([request.vertices for request in requests])
    rows, positions = distinct(asked)
    has_edge = np.bincount(positions, asked.has_edge, len(rows)) > 0
    replies = _Replies(
        chunks=np.array([request.chunk for request in requests]),
        indptr=np.cumsum([0, *(len(request.vertices) for request in requests)]),
        numbers=(np.cumsum(has_edge, dtype=np.int32) - 1)[positions],
    )
    numbered = take(VertexIds(asked.ids, asked.sides, asked.keys), rows[has_edge])
    with writing(folder, "ids", bucket) as writer:
        stored = writer.add_record(numbered), writer.add_record(replies)
    return _Bucket(*stored, count=len(numbered), without_edges=len(rows) - len(numbered))


def _send_replies(bucket: int, index: VertexIndex) -> Iterator[Message]:
    if stored := index.buckets[bucket].replies:
        replies = stored.read()
        numbers = replies.numbers + np.int32(index.starts[bucket])
        for chunk, reply in zip(
            replies.chunks, np.split(numbers, replies.indptr[1:-1]), strict=True
        ):
            yield Message(int(chunk), reply)
