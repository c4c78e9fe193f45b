"""Finding the vertices that play a role, file by file, and reading them a slice at a time."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.array_files import Stored, StoredArray, store, writing
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.ids import INTEGER
from line_spark.records import concat
from line_spark.search.questions import Question, Role
from line_spark.search.runner import Runner
from line_spark.search.scan import LEFT_OUT, Askers, Block, Links
from line_spark.search.sources import Sources, VertexFile
from line_spark.store.tables import GROUP_ROWS, as_matrix, wide_type, widened
from line_spark.store.version import Version


@dataclass(frozen=True)
class Ids:
    ids: pa.Array


class Readable(Protocol):
    def read(self) -> Block: ...


@dataclass(frozen=True)
class Selection:
    """A run of the vertices that were selected from one file."""

    file: VertexFile | None  # None for vertices with no vector, whose query is [1]
    role: Role
    rows: StoredArray
    stored_ids: Stored[Ids]  # of all that were selected
    start: int = 0  # of this run, among those
    links: Stored[Links] | None = None  # by position among those

    def __len__(self) -> int:
        return len(self.rows)

    def cut(self, start: int, stop: int) -> "Selection":
        rows = self.rows.rows(start, min(stop, len(self)))
        return replace(self, rows=rows, start=self.start + start)

    def ids(self) -> pa.Array:
        return self.stored_ids.read().ids[self.start : self.start + len(self)]

    def read(self) -> Block:
        if self.file is None:
            return Block(self.ids(), np.ones((len(self), 1), np.float32))
        column, operator = self.role.column, self.role.operator
        table = self.file.take(self.rows.read(), ["id", column])
        vectors = as_matrix(table[column]).astype(np.float32, copy=False).reshape(len(self), -1)
        return Block(widened(table["id"]), vectors if operator is None else vectors @ operator)

    def as_askers(self, question: Question) -> Askers:
        pieces = [piece.read() for piece in slices([self])]  # decoding takes thrice the memory
        ids = pa.concat_arrays([piece.ids for piece in pieces])
        queries = np.concatenate([piece.vectors for piece in pieces])
        queries *= np.float32(question.scale)
        own = len(self) if question.among_peers else 0
        linked = [Links(np.arange(own), ids[:own], np.full(own, LEFT_OUT, np.float32))]
        if self.links:
            links = self.links.read()
            inside = links.askers < self.start + len(self)
            if self.file is None:  # popularity is not on the scale of a bonus
                inside &= links.bonuses == LEFT_OUT
            linked.append(links.renumbered(np.where(inside, links.askers - self.start, -1)))
        return Askers(ids, queries, concat(linked))


@dataclass(frozen=True)
class Selected:
    parts: list[Selection]  # one for each file
    unknown: pa.Array  # the listed ids that no file has

    def __len__(self) -> int:
        return sum(map(len, self.parts))


def id_list(
    version: Version, ids: Iterable[Any] | None, side: str | None = None
) -> pa.Table | None:
    """A list of vertices, as `read_ids` gives one."""
    if ids is None:
        return None
    given = [ids] if isinstance(ids, str | int | np.integer) else list(ids)
    typed = [None if id_ is None else version.typed_id(id_) for id_ in given]
    if None in typed:
        raise InputError(
            f"{given[typed.index(None)]!r} cannot be an id of this version, whose ids are "
            f"{version.manifest.id_type}."
        )
    if version.manifest.id_types.get(side or "", "string") != "string":
        for id_ in typed:
            if not re.match(INTEGER, str(id_)):
                raise InputError(f"{id_!r} cannot be an id of '{side}', whose ids are integers.")
    kind = pa.string() if version.manifest.id_type == "string" else pa.int64()
    sides = pa.repeat(pa.scalar(side, pa.string()), len(typed))
    return pa.table({"id": pa.array(typed, kind), "side": sides})


def select(runner: Runner, sources: Sources, role: Role, listed: pa.Table | None) -> Selected:
    """All the vertices of a role, or those of them that are listed."""
    wanted, stored = pa.array([], wide_type(sources.id_type)), None
    if listed is not None:
        on_side = pc.equal(listed["side"], role.side).fill_null(True) if role.side else None
        wanted = pc.unique(
            widened(listed["id"] if on_side is None else listed["id"].filter(on_side))
        )
        stored = store(runner.folder, "listed", 0, Ids(wanted))
    files, known = sources.files, np.zeros(len(wanted), bool)
    job = files, role, sources.version.id_columns, stored, runner.folder
    found = runner.map("find the vertices", len(files), _select, *job)
    for _, places in found:
        known[places] = True
    return Selected([selection for selection, _ in found], pc.filter(wanted, ~known))


def _select(
    number: int,
    files: list[VertexFile],
    role: Role,
    id_columns: list[str],
    listed: Stored[Ids] | None,
    folder: Location,
) -> tuple[Selection, np.ndarray]:
    """Also returns where in the list its vertices are."""
    table = files[number].read(id_columns)
    ids, rows, places = widened(table["id"]), np.arange(len(table)), np.empty(0, np.int32)
    if role.side:
        rows = rows[pc.equal(table[id_columns[-1]], role.side).to_numpy()]
    if listed:
        places = pc.index_in(ids.take(rows), listed.read().ids).fill_null(-1).to_numpy()
        rows, places = rows[places >= 0], places[places >= 0]
    return selection_of(folder, files[number], role, rows, ids.take(rows)), places


def selection_of(
    folder: Location, file: VertexFile | None, role: Role, rows: np.ndarray, ids: pa.Array
) -> Selection:
    with writing(folder, "selected", 0) as writer:
        return Selection(file, role, writer.add(rows), writer.add_record(Ids(ids)))


def slices(parts: Iterable[Selection], size: int = GROUP_ROWS) -> list[Selection]:
    return [part.cut(first, first + size) for part in parts for first in range(0, len(part), size)]


def batches(parts: Iterable[Selection], size: int) -> list[list[Selection]]:
    """Runs of `size` vertices, across files."""
    result: list[list[Selection]] = []
    room = 0
    for part in parts:
        while len(part):
            if not room:
                result.append([])
                room = size
            piece = part.cut(0, room)
            result[-1].append(piece)
            part, room = part.cut(len(piece), len(part)), room - len(piece)
    return result


def sample(parts: Sequence[Selection], size: int) -> list[Selection]:
    """About `size` vertices. A file is in the order of a hash, so its first rows are a fair sample."""
    total = sum(map(len, parts))
    return [part.cut(0, -(-size * len(part) // total)) for part in parts if len(part)]


def read_ahead(pieces: Iterable[Readable], threads: int) -> Iterator[Block]:
    """Decoding Parquet takes longer than scoring a few askers, so threads share it."""
    if threads == 1:
        yield from (piece.read() for piece in pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        reads: deque[Future[Block]] = deque()
        for piece in pieces:
            reads.append(pool.submit(piece.read))
            if len(reads) > threads:
                yield reads.popleft().result()
        yield from (read.result() for read in reads)
