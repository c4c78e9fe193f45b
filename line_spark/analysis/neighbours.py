"""The nearest vertices of each vertex, by cosine."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import UnknownIdError
from line_spark.fs import Location
from line_spark.log import log
from line_spark.search.job import Goal, Sink, search
from line_spark.search.questions import nearest
from line_spark.search.runner import Runner
from line_spark.search.selection import Selected, select
from line_spark.search.sources import Sources
from line_spark.store.tables import widened


@dataclass(frozen=True)
class Listed:
    """For the summary and the status file."""

    k: int
    vertices: int
    unknown_ids: int
    rows: int
    exact: bool
    recall: float  # with several types, the lowest


@dataclass(frozen=True)
class Neighbours:
    """Writes id, rank, neighbour and cosine, and the side or type if there are several."""

    sources: Sources
    goal: Goal
    ids: pa.Table | None = None  # as `read_ids` gives them
    side: str | None = None

    def __call__(self, runner: Runner, folder: Location) -> Listed:
        sources, searches = self.sources, []
        questions = nearest(sources.version, self.side)
        asking = [select(runner, sources, question.askers, self.ids) for question in questions]
        unknown = self._count_unknown(asking)
        # A column has one kind of id, so several types share the version's.
        id_type = sources.id_type_of(None if questions[1:] else questions[0].askers.side)
        column = sources.version.schema.type_column
        for question, askers in zip(questions, asking, strict=True):
            present = partial(_present, id_type, column, question.askers.side)
            sink = Sink(folder, sources.version, present)
            if len(askers):
                is_all = self.ids is None
                peers = askers if is_all else select(runner, sources, question.candidates, None)
                searches.append(
                    search(runner, question, askers.parts, peers.parts, self.goal, sink)
                )
        sink.finish(sources.id_type)
        return Listed(
            k=self.goal.k,
            vertices=sum(each.askers for each in searches),
            unknown_ids=unknown,
            rows=sum(each.rows for each in searches),
            exact=all(each.exact for each in searches),
            recall=min((each.recall for each in searches), default=1.0),
        )

    def _count_unknown(self, asking: list[Selected]) -> int:
        """A few listed ids that are not vertices are skipped. If all are, the list is wrong."""
        if self.ids is None or not len(self.ids):
            return 0
        known = pa.concat_arrays([part.ids() for askers in asking for part in askers.parts])
        listed = pc.unique(widened(self.ids["id"]))
        unknown = listed.filter(pc.invert(pc.is_in(listed, known)))
        if not len(known):
            raise UnknownIdError(
                f"The version '{self.sources.version.name}' has no vertex {listed[0].as_py()!r}"
                + (", nor any other of these ids." if len(listed) > 1 else ".")
            )
        if len(unknown):
            log.warning(
                f"{len(unknown):,} of the ids, such as {unknown[0].as_py()!r}, have no vector, "
                "and get no rows."
            )
        return len(unknown)


def _present(
    id_type: pa.DataType, column: str | None, side: str | None, found: pa.Table
) -> pa.Table:
    columns = {
        "id": found["id"].cast(id_type),
        "rank": found["rank"],
        "neighbour": found["found"].cast(id_type),
        "cosine": found["score"].to_numpy().clip(-1, 1),
    }
    return pa.table(columns | {column: pa.repeat(side, len(found))} if column else columns)
