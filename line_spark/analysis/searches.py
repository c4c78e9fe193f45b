"""The calls of `Embeddings` that search many vertices. They run in this process, without Spark."""

import os
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from line_spark.analysis.existing_links import given_links, link_tables, plain_links
from line_spark.analysis.faiss_index import ExportIndex
from line_spark.analysis.neighbours import Neighbours
from line_spark.analysis.recommend import Recommend
from line_spark.analysis.serving import collect, publish
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.in_memory import Path
from line_spark.inputs.like_version import inputs_of
from line_spark.python_calls import python_call
from line_spark.search.job import RECALL, Goal
from line_spark.search.questions import next_links
from line_spark.search.selection import id_list
from line_spark.search.sources import Sources
from line_spark.store.output_folder import OutputFolder
from line_spark.store.version import Version


class Searches:
    version: Version

    @python_call
    def recommend(
        self,
        ids: Iterable[Any] | None = None,
        k: int = 10,
        *,
        relation: str | None = None,
        history: bool = True,
        candidates: Iterable[Any] | None = None,
        edges: Any = None,
        inferred: Path | None = None,
        recall: float = RECALL,
    ) -> pa.Table:
        """`id`, `rank`, `recommended`, `score` and `popular`, for these vertices or all.

        `edges` is a table of the links to leave out, with the id columns of training. By
        default it is the rows that were trained on, if those are plain Parquet files. With a
        `relation`, rows of the others are not left out, and get a bonus unless `history` is off.
        """
        version, goal = self.version, Goal(k, recall)
        question = next_links(version, relation, history)
        sources = Sources.of(version, inferred, question.columns)
        if edges is None:
            existing = plain_links(sources, question, link_tables(sources, question, {}))
        else:
            existing = lambda _: given_links(sources, question, edges)  # noqa: E731
        if not existing:
            raise InputError(
                "The rows that were trained on cannot be read without Spark. "
                "Give `edges`, or use `LINEModel.recommend`."
            )
        lists = (
            id_list(version, ids, question.askers.side),
            id_list(version, candidates, question.candidates.side),
        )
        return collect(Recommend(sources, question, goal, existing, *lists), version)

    @python_call
    def neighbours(
        self,
        ids: Iterable[Any] | None = None,
        k: int = 10,
        *,
        side: str | None = None,
        inferred: Path | None = None,
        recall: float = RECALL,
    ) -> pa.Table:
        """`id`, `rank`, `neighbour` and `cosine`, and `side` or `type` if there are several."""
        version, sources = self.version, Sources.of(self.version, inferred)
        return collect(Neighbours(sources, Goal(k, recall), id_list(version, ids), side), version)

    @python_call
    def export_index(
        self,
        output: Path,
        column: str = "vector",
        *,
        side: str | None = None,
        relation: str | None = None,
        quantize: bool = False,
        inferred: Path | None = None,
        recall: float = RECALL,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write a folder with a FAISS index of `vector` or `target`. Returns its summary."""
        version, folder = self.version, OutputFolder(Location.of(output), "export")
        job = ExportIndex.of(
            version, inferred, column, side, relation, Goal(recall=recall), quantize
        )
        inputs = inputs_of(version)
        folder.require_writable([*inputs, os.fspath(inferred) if inferred else None], overwrite)
        return publish(job, version, folder, None)
