"""Sending records of arrays from one stage's tasks to the next's, through Spark's shuffle.

A sender yields `Message`s. Each is pickled and cut into rows of a DataFrame, which Spark
repartitions. A receiver gets an `Inbox`, sorted by sender, so results do not depend on the order of
arrival. Spark owns the transport, its retries, its clean-up and its metrics.
"""

import os
import pickle
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

_HEADER = ("receiver", "input", "key", "sender", "serial", "part", "piece")
SCHEMA = ", ".join(f"{name} int" for name in ("route", *_HEADER)) + ", data binary"
_ROLL_CALL = -1  # the key of an empty message that tells a task which receivers are its own
_BYTES_IN_A_BATCH = 4 * 2**20
_INBOX_BYTES_IN_MEMORY = 16 * 2**20

Spans = list[tuple[int, int]]  # the start and the size of each piece, in the file of arrivals


class Message(NamedTuple):
    receiver: int
    record: Any
    key: int = 0  # lets the receiver take some of its messages at a time


class Shuffle:
    """What `send(sender, *arguments)` will yield for each sender. Nothing runs until it is received.

    Pass it as an argument to `TaskRunner.map` or to another Shuffle, and the function gets its own
    `Inbox` in that place. `send` may run more than once, so it must write no files.
    """

    def __init__(
        self, senders: int, send: Callable[..., Iterable[Message]], *arguments: Any
    ) -> None:
        self.senders, self.send, self.arguments = senders, send, arguments


class Inbox:
    """One receiver's messages from one Shuffle. Each is loaded only when it is asked for."""

    def __init__(self) -> None:
        self._loaders: dict[int, list[Callable[[], Any]]] = defaultdict(list)

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Inbox":
        """Straight from a sender in the same task."""
        inbox = cls()
        for message in messages:
            inbox.add(message.key, partial(lambda record: record, message.record))
        return inbox

    def add(self, key: int, load: Callable[[], Any]) -> None:
        self._loaders[key].append(load)

    def records(self, key: int = 0) -> list[Any]:
        return [load() for load in self._loaders[key]]


@dataclass(frozen=True)
class Envelope:
    """How one Shuffle's messages become rows."""

    input: int  # its place among the receiving function's arguments
    routes: np.ndarray  # for each receiver, a value that Spark's hash sends to its task
    piece_bytes: int

    def roll_call(self) -> pa.RecordBatch:
        count = len(self.routes)
        header = [np.arange(count), self.input, _ROLL_CALL, 0, 0, 0, 0]
        return _batch([self.routes, *header], pa.array([b""] * count, pa.binary()))

    def rows(self, sender: int, messages: Iterable[Message]) -> Iterator[pa.RecordBatch]:
        for serial, (receiver, record, key) in enumerate(messages):
            # The arrays stay out of the pickle, as parts of their own, and so are not copied.
            arrays: list[pickle.PickleBuffer] = []
            pickled = pickle.dumps(record, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
            for part, content in enumerate([pickled, *(array.raw() for array in arrays)]):
                for first, pieces in self._pieces(pa.py_buffer(content)):
                    numbers = first + np.arange(len(pieces))
                    header = [receiver, self.input, key, sender, serial, part, numbers]
                    yield _batch([self.routes[receiver], *header], pieces)

    def _pieces(self, content: pa.Buffer) -> Iterator[tuple[int, pa.Array]]:
        """A batch of pieces at a time, with the number of its first. No bytes make one empty piece."""
        step = _BYTES_IN_A_BATCH // self.piece_bytes * self.piece_bytes
        for start in range(0, max(1, len(content)), step):
            size = min(step, len(content) - start)
            ends = np.append(np.arange(0, max(1, size), self.piece_bytes), size).astype(np.int32)
            buffers = [None, pa.py_buffer(ends), content.slice(start, size)]
            yield (
                start // self.piece_bytes,
                pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers),
            )


def _batch(columns: list[Any], data: pa.Array) -> pa.RecordBatch:
    filled = [np.full(len(data), column, np.int32) for column in columns]
    return pa.record_batch([*filled, data], ["route", *_HEADER, "data"])


class Arrivals:
    """All that a task has been sent. Beyond a few megabytes, it waits on the local disk."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
        self._file = tempfile.SpooledTemporaryFile(_INBOX_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        pieces = [piece for batch in batches for piece in self._spool(batch)]
        messages: dict[tuple[int, ...], dict[int, Spans]] = defaultdict(lambda: defaultdict(list))
        for *header, part, _, start, size in sorted(pieces):
            messages[tuple(header)][part].append((start, size))
        self.inboxes: dict[int, dict[int, Inbox]] = defaultdict(lambda: defaultdict(Inbox))
        for (receiver, input_, key, _, _), parts in messages.items():
            self.inboxes[receiver][input_].add(key, partial(self._load, list(parts.values())))

    def close(self) -> None:
        self._file.close()

    def _spool(self, batch: pa.RecordBatch) -> Iterator[tuple[int, ...]]:
        """Each piece's header, and where in the file it lies."""
        data = batch.column("data")
        width = np.int64 if pa.types.is_large_binary(data.type) else np.int32
        _, offsets, content = data.buffers()
        ends = np.frombuffer(offsets, width)[data.offset : data.offset + len(data) + 1]
        starts = self._file.tell() + ends[:-1].astype(np.int64) - ends[0]
        self._file.write(memoryview(content or b"")[ends[0] : ends[-1]])
        header = [batch.column(name).to_pylist() for name in _HEADER]
        return zip(*header, starts.tolist(), np.diff(ends).tolist(), strict=True)

    def _load(self, parts: list[Spans]) -> Any:
        pickled, *arrays = map(self._join, parts)
        return pickle.loads(pickled, buffers=arrays)

    def _join(self, spans: Spans) -> memoryview:
        content = np.empty(sum(size for _, size in spans), np.uint8).data
        done = 0
        with self._lock:
            for start, size in spans:
                self._file.seek(start)
                content[done : done + size] = self._file.read(size)
                done += size
        return content


def routes_to(partitions: int) -> np.ndarray:
    """For each of Spark's partitions, an int that `repartition` sends there.

    Were Spark to change its hash, tasks would be less even, and results the same.
    """
    candidates = np.arange(32 * partitions + 64, dtype=np.uint32)
    reached, first = np.unique(_murmur3(candidates) % partitions, return_index=True)
    routes = np.zeros(partitions, np.int32)
    routes[reached] = first
    return routes


def _murmur3(values: np.ndarray, seed: int = 42) -> np.ndarray:
    """Spark's hash of an int."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    mixed = rotated(values * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    state = rotated(mixed ^ np.uint32(seed), 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(4)  # the length in bytes
    state = (state ^ state >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return (state ^ state >> np.uint32(16)).view(np.int32)
