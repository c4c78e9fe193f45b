"""The model's calls that search its vectors, or fit new ones."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from line_spark.analysis.earlier_rows import EarlierRows
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.existing_links import link_tables, plain_links
from line_spark.analysis.neighbours import Neighbours
from line_spark.analysis.recommend import Recommend
from line_spark.analysis.serving import Job, collect, publish
from line_spark.infer.job import infer
from line_spark.inputs.columns import reading
from line_spark.inputs.in_memory import Path, rows_like
from line_spark.inputs.like_version import for_new_edges, inputs_of, stored_options
from line_spark.inputs.workspace import Workspace
from line_spark.log import log
from line_spark.ml.params import LINEParams, Unsaved
from line_spark.ml.tables import Input
from line_spark.python_calls import python_call, taking
from line_spark.search.job import RECALL, Goal
from line_spark.search.questions import best_links
from line_spark.search.selection import id_list
from line_spark.search.sources import Sources
from line_spark.store.output_folder import OutputFolder
from line_spark.store.version import Version

_FOR_NEW_EDGES = ("weight_col", "weight_expr", "max_null_share", "exclude_ids", "work_dir")


@dataclass(frozen=True, kw_only=True)
class RecommendOptions:
    relation: str | None = None
    history: bool = True
    candidates: Iterable[Any] | None = None
    edges: Any = None
    leave_out: str | None = None
    inferred: Path | None = None
    recall: float = RECALL


_RECOMMEND_PARAMETERS = inspect.signature(RecommendOptions).parameters.values()


class Serving(LINEParams):
    trained: Version
    _input: Input | None  # of a model that was fitted in this process

    @cached_property
    def embeddings(self) -> Embeddings:
        """The same version as numpy arrays."""
        return Embeddings(self.trained)

    @taking(_RECOMMEND_PARAMETERS)
    @python_call
    def recommend(self, ids: Iterable[Any] | Any, k: int = 10, **options: Any) -> pd.DataFrame:
        """The k best new links of one vertex or several: `id`, `rank`, `recommended` and `score`.

        Without link vectors, they are ranked by cosine.

        relation: the kind of link to recommend.
        history: whether a pair in another relation gets that relation's bonus.
        candidates: the ids that may be recommended; else all.
        edges: the links to leave out, in any form that `fit` takes; else those trained on.
        leave_out: SQL condition for those of the links that are left out; else all.
        inferred: an output of `line-spark infer`, whose vertices take part.
        recall: the share of the true best that a large search must find; 1 is exact.
        """
        if isinstance(ids, tuple) and str(ids) in self.embeddings.ids:  # a node of networkx
            ids = [ids]
        job = self._recommendation(ids, k, RecommendOptions(**options), may_skip_spark=True)
        with reading("the links"):
            return collect(job, self.trained).to_pandas()

    @taking(_RECOMMEND_PARAMETERS)
    @python_call
    def recommend_all(
        self, k: int = 10, *, ids: Iterable[Any] | None = None, **options: Any
    ) -> DataFrame:
        """As `recommend`, but on the executors, and for every vertex unless `ids` are given."""
        asked = RecommendOptions(**options)
        job = self._recommendation(ids, k, asked, may_skip_spark=False)
        with reading("the links"):
            return self._searched(self._workspace(asked.edges), "recommend", job)

    def _recommendation(
        self, ids: Iterable[Any] | None, k: int, asked: RecommendOptions, may_skip_spark: bool
    ) -> Recommend:
        version, given = self._with_training_rows(), {}
        if not version.settings.links:
            log.warning("Ranking by cosine. A model trained with linkVectors=True ranks better.")
        question = best_links(version, asked.relation, asked.history)
        sources = Sources.of(version, asked.inferred, question.columns)
        if asked.edges is not None:
            rows = self._rows_of(asked.edges, asked.relation)
            given = self._columns(asked.relation) | {"edges": self._workspace(rows).address(rows)}
        tables = link_tables(sources, question, given, every=bool(asked.leave_out))

        def read_with_spark(_askers: object) -> DataFrame:
            earlier = EarlierRows.open(self._workspace(asked.edges).spark, version.schema, tables)
            return earlier.with_bonuses(question, asked.leave_out)

        may_be_plain = may_skip_spark and not asked.leave_out
        existing = (may_be_plain and plain_links(sources, question, tables)) or read_with_spark
        askers = id_list(version, ids, question.askers.side)
        allowed = id_list(version, asked.candidates, question.candidates.side)
        return Recommend(sources, question, Goal(k, asked.recall), existing, askers, allowed)

    @python_call
    def neighbours(
        self,
        k: int = 10,
        *,
        ids: Iterable[Any] | None = None,
        side: str | None = None,
        inferred: Path | None = None,
        recall: float = RECALL,
    ) -> DataFrame:
        """The k nearest of every vertex, on the executors: `id`, `rank`, `neighbour` and `cosine`."""
        sources = Sources.of(self.trained, inferred)
        job = Neighbours(sources, Goal(k, recall), id_list(self.trained, ids), side)
        return self._searched(self._workspace(), "neighbours", job)

    def _searched(self, workspace: Workspace, command: str, job: Job) -> DataFrame:
        output = workspace.folder()
        publish(job, self.trained, OutputFolder(output, command), workspace.spark)
        return workspace.spark.read.parquet(output.spark_path)

    @python_call
    def infer(
        self, edges: Any = None, relation: str | None = None, features: Any = None
    ) -> DataFrame:
        """`id` and `vector` for unseen vertices, from their edges, their features or both.

        The tables may have any form that `fit` takes. The model does not change.
        """
        given = {name: value for name, value in self._given().items() if name in _FOR_NEW_EDGES}
        if given.get("exclude_ids") == Unsaved.TEXT:  # the version has kept that list
            del given["exclude_ids"]
        given |= self._columns(relation) | {"features": features}
        new = Input.of(self._rows_of(edges, relation), given)
        output, spark = new.workspace.folder(), new.workspace.spark
        settings = for_new_edges(self.trained, new.options | {"output": output.address}, relation)
        infer(spark, self.trained, settings, new.frame)
        return spark.read.parquet(output.spark_path)

    def _workspace(self, *tables: Any) -> Workspace:
        return Workspace.of(self._param("workDir"), *tables, *inputs_of(self.trained))

    def _with_training_rows(self) -> Version:
        return self._input.known_to(self.trained) if self._input else self.trained

    def _rows_of(self, graph: Any, relation: str | None) -> Any:
        return rows_like(self.trained, graph, relation, self._columns(relation))

    def _columns(self, relation: str | None) -> dict[str, str]:
        """srcCol and dstCol if they were changed since training, and else the relation's own."""
        run, own = self.trained.manifest.settings, stored_options(self.trained, relation or "")
        columns = {"src_col": self.getOrDefault("srcCol"), "dst_col": self.getOrDefault("dstCol")}
        return {
            key: own[key] or name if name == run[key] else name for key, name in columns.items()
        }
