"""One search: choosing between exact and approximate, and running it a batch of askers at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from line_spark import thresholds
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.log import log
from line_spark.search.index import Index, build
from line_spark.search.ivf import recall_of
from line_spark.search.questions import Question
from line_spark.search.runner import Runner
from line_spark.search.scan import Askers, scan
from line_spark.search.selection import Readable, Selection, batches, read_ahead, slices
from line_spark.store.tables import part_name
from line_spark.store.version import Version

RECALL = 0.95
_MOST_ASKERS = 2**18  # in a batch, which reads every candidate once; fewer above 128 dimensions
_MOST_CELLS = 2**23  # of a batch's results, or of its probes
_PAIRS_A_TASK = 10**8  # fewer are not worth another task


@dataclass(frozen=True)
class Goal:
    k: int = 10
    recall: float = RECALL  # 1 asks for an exact search

    def __post_init__(self) -> None:
        if not isinstance(self.k, int | np.integer) or self.k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {self.k!r}.")
        if not isinstance(self.recall, int | float) or not 0 < self.recall <= 1:
            raise InputError(f"The recall must be above 0 and at most 1, not {self.recall!r}.")


@dataclass(frozen=True)
class Searched:
    askers: int
    candidates: int
    rows: int
    exact: bool = True
    recall: float = 1.0  # measured on askers that had no part in the tuning


@dataclass(frozen=True)
class Sink:
    """Where results go: a Parquet file for each batch."""

    folder: Location
    version: Version
    # From id, rank, found and score to the command's own columns.
    present: Callable[[pa.Table], pa.Table]

    def write(self, number: int, found: pa.Table) -> None:
        origin = {"line_spark.version": self.version.name}
        with (self.folder / part_name(number)).replacing() as stream:
            pq.write_table(self.present(found).replace_schema_metadata(origin), stream)

    def finish(self, id_type: pa.DataType) -> None:
        """With no results, readers still need a file to learn the columns from."""
        if not self.parts():
            columns = {"id": id_type, "rank": pa.int32(), "found": id_type, "score": pa.float32()}
            self.write(0, pa.schema(columns).empty_table())

    def parts(self) -> list[Location]:
        return [file for file in self.folder.children() if file.name.startswith("part-")]


def search(
    runner: Runner,
    question: Question,
    askers: list[Selection],
    candidates: list[Selection],
    goal: Goal,
    sink: Sink,
) -> Searched:
    asked, offered = sum(map(len, askers)), sum(map(len, candidates))
    k = max(1, min(goal.k, offered))
    is_cheap = asked * offered <= thresholds.EXACT_PAIRS
    if goal.recall == 1 or is_cheap or min(asked, offered) <= thresholds.INDEXED_VERTICES:
        rows, _ = run_batches(runner, question, askers, slices(candidates), offered, k, sink)
        return Searched(asked, offered, rows)
    index = build(runner, question, askers, candidates, k, goal.recall)
    if 2 * index.probes > index.lists:
        log.info(f"An index would need most of its lists for a recall of {goal.recall}.")
        rows, _ = run_batches(runner, question, askers, index.shards, offered, k, sink)
        return Searched(asked, offered, rows)
    log.info(f"Each of {asked:,} vertices probes {index.probes:,} of {index.lists:,} lists.")
    rows, scores = run_batches(runner, question, askers, index.shards, offered, k, sink, index)
    recall = round(recall_of(scores, index.true_scores), 4)
    log.info(f"Recall@{k} against an exact search is {recall:.3f}, on {len(scores):,} vertices.")
    return Searched(asked, offered, rows, exact=False, recall=recall)


def run_batches(
    runner: Runner,
    question: Question,
    askers: list[Selection],
    blocks: Sequence[Readable],
    candidates: int,
    k: int,
    sink: Sink,
    index: Index | None = None,
) -> tuple[int, np.ndarray]:
    """Returns the number of rows written, and the scores of the askers that the index checks."""
    asked = sum(map(len, askers))
    most = _MOST_ASKERS * 128 // max(128, sink.version.settings.dim)
    most = max(1, min(most, _MOST_CELLS // max(k, index.probes if index else 0)))
    count = max(-(-asked // most), min(runner.slots, asked * candidates // _PAIRS_A_TASK), 1)
    if count > runner.slots:  # so that no slot is idle in the last wave
        count += -count % runner.slots
    size = max(1, -(-asked // count))
    work = _Work(question, blocks, k, index, runner.threads, size, sink, len(sink.parts()))
    cut = batches(askers, size)
    results = runner.map("search", len(cut), _search, cut, work)
    scores = [np.empty((0, k), np.float32), *(scores for _, scores in results)]
    return sum(rows for rows, _ in results), np.concatenate(scores)


@dataclass(frozen=True)
class _Work:
    question: Question
    blocks: Sequence[Readable]
    k: int
    index: Index | None
    threads: int
    batch_size: int
    sink: Sink
    first_part: int


def _search(number: int, cut: list[list[Selection]], work: _Work) -> tuple[int, np.ndarray]:
    askers = Askers.concat([piece.as_askers(work.question) for piece in cut[number]])
    if not (index := work.index):
        found = scan(askers, read_ahead(work.blocks, work.threads), work.k).table(askers.ids)
        work.sink.write(work.first_part + number, found)
        return len(found), np.empty((0, work.k), np.float32)
    probes = index.quantizer.read().probes(askers.queries, index.probes)
    best = scan(askers, read_ahead(work.blocks, 1), work.k, probes)
    found, scores = best.table(askers.ids), best.scores
    # An asker whose lists held too few candidates, once its links are left out, looks at them all.
    if len(short := np.flatnonzero(scores[:, -1] == -np.inf)):
        again = askers.subset(short)
        exact = scan(again, read_ahead(work.blocks, 1), work.k)
        kept = found.filter(pc.invert(pc.is_in(found["id"], again.ids)))
        found, scores[short] = pa.concat_tables([kept, exact.table(again.ids)]), exact.scores
    work.sink.write(work.first_part + number, found)
    checked = index.checked - number * work.batch_size
    return len(found), scores[checked[(checked >= 0) & (checked < len(askers))]]
