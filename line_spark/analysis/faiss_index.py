"""A FAISS index that is ready to serve, with the id of each of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark import thresholds
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.log import log
from line_spark.search.index import SAMPLE, train_quantizer
from line_spark.search.ivf import Quantizer, recall_of
from line_spark.search.job import Goal
from line_spark.search.questions import Question, nearest, next_links, one_type
from line_spark.search.runner import Runner
from line_spark.search.scan import Askers, Best, Block, scan
from line_spark.search.selection import read_ahead, sample, select, slices
from line_spark.search.sources import Sources
from line_spark.store.output_folder import INDEX, INDEX_IDS
from line_spark.store.tables import write_table
from line_spark.store.version import Version

_MORE_PROBES = 1.5  # at each step, while rounding keeps a quantized index short of its target


@dataclass(frozen=True)
class Exported:
    """For the summary and the status file."""

    column: str
    side: str | None
    relation: str | None
    rows: int
    quantized: bool
    lists: int  # 0 in a flat index
    probes: int
    recall: float


@dataclass(frozen=True)
class ExportIndex:
    sources: Sources
    question: Question
    relation: str | None
    goal: Goal
    quantize: bool

    @classmethod
    def of(
        cls,
        version: Version,
        inferred: Any,
        column: str,
        side: str | None,
        relation: str | None,
        goal: Goal,
        quantize: bool,
    ) -> "ExportIndex":
        if column not in ("vector", "target"):
            raise InputError(f"An index holds 'vector' or 'target', not {column!r}.")
        if column == "target":
            question = _by_stored_queries(next_links(version, relation))
            if side and one_type(version, side) != question.candidates.side:
                raise InputError(
                    f"Only '{question.candidates.side}' is recommended, so only it has an index "
                    "of targets."
                )
        elif relation:
            raise InputError("--relation needs --faiss target: `vector` is the same for all.")
        else:
            [question] = nearest(version, one_type(version, side))
        sources = Sources.of(version, inferred, question.columns)
        return cls(sources, question, relation, goal, quantize)

    def __call__(self, runner: Runner, folder: Location) -> Exported:
        import faiss

        question, k = self.question, self.goal.k
        parts = select(runner, self.sources, question.candidates, None).parts
        drawn = sample(select(runner, self.sources, question.askers, None).parts, SAMPLE)
        if not (drawn and any(parts)):
            raise InputError("The version has no vertices to index.")
        askers = Askers.concat([piece.as_askers(question) for piece in drawn])
        ids = pa.concat_arrays([part.ids() for part in parts])
        is_flat = self.goal.recall == 1 or len(ids) <= thresholds.INDEXED_VERTICES
        quantizer = None if is_flat else train_quantizer(parts, askers.queries)[0]
        extremes, lists = [], []

        def surveyed() -> Iterator[Block]:
            for block in read_ahead(slices(parts), runner.threads):
                extremes.extend([block.vectors.min(axis=0), block.vectors.max(axis=0)])
                lists.append(quantizer.assign(block.vectors) if quantizer else None)
                yield replace(block, lists=lists[-1])

        truth = scan(askers, surveyed(), k)
        index = _empty_index(np.array(extremes), quantizer, self.quantize)
        for block, own in zip(read_ahead(slices(parts), runner.threads), lists, strict=True):
            _add(index, block.vectors, own)
        check = _Check(index, askers, truth, pc.index_in(truth.ids, ids), question.among_peers)
        if quantizer:
            self._tune(check, quantizer)
        recall = round(check.recall(slice(1, None, 2)), 4)
        tell = log.info if recall >= self.goal.recall else log.warning
        tell(f"The index's recall@{k} against an exact search is {recall:.3f}.")
        with (folder / INDEX).writer() as stream:
            sink = faiss.PyCallbackIOWriter(stream.write)  # type: ignore[attr-defined]
            faiss.write_index(index, sink)
        role = question.candidates
        own_ids = ids.cast(self.sources.id_type_of(role.side))
        write_table(folder / INDEX_IDS, pa.table({"id": own_ids}))
        count, probes = (index.nlist, index.nprobe) if quantizer else (0, 0)
        return Exported(
            role.column, role.side, self.relation, len(ids), self.quantize, count, probes, recall
        )

    def _tune(self, check: "_Check", quantizer: Quantizer) -> None:
        index, tuning, target = check.index, slice(0, None, 2), self.goal.recall
        queries = check.askers.queries[tuning]
        index.nprobe = quantizer.probes_needed(queries, check.truth.of(tuning), target)
        most = min(index.nlist, 8 * index.nprobe)
        while self.quantize and index.nprobe < most and check.recall(tuning) < target:
            index.nprobe = min(most, int(index.nprobe * _MORE_PROBES) + 1)


@dataclass(frozen=True)
class _Check:
    """Measures an index on askers whose true best are known."""

    index: Any
    askers: Askers
    truth: Best
    rows: pa.Array  # in the index, of `truth.ids`
    finds_itself: bool

    def recall(self, some: slice) -> float:
        truth = self.truth.of(some)
        queries = np.ascontiguousarray(self.askers.queries[some])
        _, found = self.index.search(queries, truth.scores.shape[1] + self.finds_itself)
        # Quantized scores are not the true ones, so results are matched by row.
        wanted = np.append(self.rows.to_numpy(), -2)[truth.found]
        was_found = (wanted[:, :, None] == found[:, None, :]).any(axis=2)
        return recall_of(np.where(was_found, truth.scores, -np.inf), truth.scores)


def _by_stored_queries(question: Question) -> Question:
    """With a relation's operator moved into the targets, so that a server needs only `query`."""
    askers, operator = question.askers, question.askers.operator
    targets = replace(question.candidates, operator=None if operator is None else operator.T)
    return Question(replace(askers, operator=None), targets)


def _empty_index(extremes: np.ndarray, quantizer: Quantizer | None, quantize: bool) -> Any:
    """Each column is quantized over its whole range: a sample's would clip the most popular."""
    import faiss

    width, metric = extremes.shape[1], faiss.METRIC_INNER_PRODUCT
    bits = faiss.ScalarQuantizer.QT_8bit
    index: faiss.Index
    if quantizer is None:
        index = (
            faiss.IndexScalarQuantizer(width, bits, metric)
            if quantize
            else faiss.IndexFlatIP(width)
        )
    else:
        coarse, lists = faiss.IndexFlatIP(width), len(quantizer.centroids)
        coarse.add(quantizer.centroids)
        index = (
            faiss.IndexIVFScalarQuantizer(coarse, width, lists, bits, metric, False)
            if quantize
            else faiss.IndexIVFFlat(coarse, width, lists, metric)
        )
    index.train(extremes)
    return index


def _add(index: Any, vectors: np.ndarray, lists: np.ndarray | None) -> None:
    from faiss.contrib.ivf_tools import add_preassigned

    if lists is None:
        index.add(vectors)
    else:
        add_preassigned(index, np.ascontiguousarray(vectors), lists.astype(np.int64))
