"""The best new links for each vertex, by query . target, and the most popular ones for strangers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from line_spark.array_files import store
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.log import log
from line_spark.records import concat, take
from line_spark.search.job import Goal, Sink, run_batches, search
from line_spark.search.links import with_links
from line_spark.search.questions import LinkQuestion
from line_spark.search.runner import Runner
from line_spark.search.scan import Block
from line_spark.search.selection import Selection, select, selection_of, slices
from line_spark.search.sources import Sources
from line_spark.store.tables import widened

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The links with their bonuses, given the askers' ids if they are listed. It may give others too.
ExistingLinks = Callable[[pa.Array | None], "pa.Table | DataFrame"]


@dataclass(frozen=True)
class Recommended:
    """For the summary and the status file."""

    relation: str | None
    k: int
    users: int
    unknown_users: int  # of those
    candidates: int
    rows: int
    exact: bool
    recall: float


@dataclass(frozen=True)
class Recommend:
    """Writes id, rank, recommended, score and popular. The lists are as `read_ids` gives them."""

    sources: Sources
    question: LinkQuestion
    goal: Goal
    existing: ExistingLinks
    ids: pa.Table | None = None
    allowed: pa.Table | None = None

    def __call__(self, runner: Runner, folder: Location) -> Recommended:
        sources, question = self.sources, self.question
        arcs = self.existing(None if self.ids is None else widened(self.ids["id"]))
        candidates = select(runner, sources, question.candidates, self.allowed)
        if not len(candidates):
            raise InputError("None of the candidates is a vertex that can be recommended.")
        if len(candidates.unknown):
            log.warning(f"{len(candidates.unknown):,} of the candidates have no vector.")
        askers = select(runner, sources, question.askers, self.ids)
        unknown = askers.unknown
        strangers = selection_of(
            runner.folder, None, question.askers, np.arange(len(unknown)), unknown
        )
        *known, strangers = with_links(runner, [*askers.parts, strangers], arcs, sources.id_type)
        id_types = [
            sources.id_type_of(role.side) for role in (question.askers, question.candidates)
        ]
        id_types[0] = _holding(unknown, id_types[0])
        sink = Sink(folder, sources.version, partial(_present, id_types, False))
        searched = search(runner, question, known, candidates.parts, self.goal, sink)
        rows = searched.rows
        if len(unknown):
            log.warning(
                f"{len(unknown):,} of the ids, such as {unknown[0].as_py()!r}, have no vector, "
                "and get the most popular candidates."
            )
            trained = candidates.parts[: sources.version.parts]
            sink = replace(sink, present=partial(_present, id_types, True))
            rows += _most_popular(runner, question, strangers, trained, self.goal.k, sink)
        sink.finish(sources.id_type)
        return Recommended(
            relation=question.relation,
            k=self.goal.k,
            users=len(askers) + len(unknown),
            unknown_users=len(unknown),
            candidates=len(candidates),
            rows=rows,
            exact=searched.exact,
            recall=searched.recall,
        )


def _most_popular(
    runner: Runner,
    question: LinkQuestion,
    strangers: Selection,
    candidates: list[Selection],
    k: int,
    sink: Sink,
) -> int:
    """The same search, with popularity for scores, among as few candidates as are sure to be enough."""
    candidates = [replace(part, role=question.popularity) for part in candidates if len(part)]
    if not candidates:
        return 0
    linked = strangers.links.read().askers if strangers.links else np.empty(0, int)
    enough = k + int(np.bincount(linked, minlength=1).max())
    tops = runner.map("find the most popular", len(candidates), _top_of, candidates, enough)
    top = _top(concat(tops), enough)
    blocks, count = [store(runner.folder, "popular", 0, top)], len(top.ids)
    return run_batches(runner, question, [strangers], blocks, count, min(k, count), sink)[0]


def _top_of(number: int, candidates: list[Selection], count: int) -> Block:
    return _top(concat([piece.read() for piece in slices([candidates[number]])]), count)


def _top(block: Block, count: int) -> Block:
    return take(block, np.argsort(-block.vectors[:, 0], kind="stable")[:count])


def _holding(ids: pa.Array, id_type: pa.DataType) -> pa.DataType:
    """The version's type of id, unless an unknown id is too large for it."""
    try:
        return ids.cast(id_type).type
    except pa.ArrowInvalid:
        return pa.int64()


def _present(id_types: list[pa.DataType], popular: bool, found: pa.Table) -> pa.Table:
    return pa.table(
        {
            "id": found["id"].cast(id_types[0]),
            "rank": found["rank"],
            "recommended": found["found"].cast(id_types[1]),
            "score": pa.nulls(len(found), pa.float32()) if popular else found["score"],
            "popular": pa.repeat(popular, len(found)),
        }
    )
