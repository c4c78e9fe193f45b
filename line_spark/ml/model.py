"""The trained model."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd
from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from line_spark.analysis.embeddings import Embeddings, Similar
from line_spark.analysis.labels import MOST_LABELLED, SHARES, evaluate_labels
from line_spark.analysis.links import evaluate_links
from line_spark.analysis.report import Report, report
from line_spark.analysis.scores import HeldOutEvaluation, LabelEvaluation, LinkEvaluation
from line_spark.errors import InputError
from line_spark.inputs.columns import find
from line_spark.inputs.in_memory import Path, is_path
from line_spark.ml.history import History
from line_spark.ml.look_up import LookUp, as_vectors, read_vectors
from line_spark.ml.params import TRANSFORM_PARAMETERS, checked
from line_spark.ml.persistence import ModelReader, ModelWriter
from line_spark.ml.serving import Serving
from line_spark.ml.tables import Input
from line_spark.python_calls import python_call, taking
from line_spark.search.questions import ends_of, relations_like
from line_spark.store.catalog import Store
from line_spark.store.version import Version


class LINEModel(Serving, Model, DefaultParamsReadable, DefaultParamsWritable):
    """A graph's vectors, from `LINE.fit`, `LINEModel.open` or `LINEModel.load`."""

    def __init__(self, trained: Version, fitted_on: Input | None = None) -> None:
        super().__init__(srcCol=trained.settings.src_col, dstCol=trained.settings.dst_col)
        self.trained, self._input = trained, fitted_on
        self._setDefault(store=Store.holding(trained).root.public_address)

    @classmethod
    @taking(TRANSFORM_PARAMETERS)
    @python_call
    def open(
        cls,
        store: Path,
        version: str | None = None,
        as_of: str | date | None = None,
        **params: Any,
    ) -> "LINEModel":
        """A version of a store: by name, the one that was current at a time, or the published one."""
        return cls(Store.at(store).open(version, as_of)).setParams(**params)

    def __repr__(self) -> str:
        manifest = self.trained.manifest
        return (
            f"LINEModel: uid={self.uid}, vertices={manifest.stored_vertices:,}, "
            f"edges={manifest.edges:,}, version={self.trained.name}"
        )

    @property
    def vectors(self) -> DataFrame:
        """The version's `embeddings/`, with `vector` as vectorType says."""
        rows = read_vectors(self._workspace().spark, self.trained)
        vectors = as_vectors(F.col("vector"), "vector", self.trained, checked(self, "vectorType"))
        return rows.select(*(vectors if name == "vector" else name for name in rows.columns))

    def to_pandas(self, column: str = "vector", side: str | None = None) -> pd.DataFrame:
        """A row for each vertex, indexed by id, and a column for each dimension."""
        return self.embeddings.to_pandas(column, side)

    def similar(self, id_: Any, k: int = 10, side: str | None = None) -> list[Similar]:
        """The k nearest vertices of the same type, as (id, cosine)."""
        return self.embeddings.similar(id_, k, side)

    @python_call
    def evaluate(
        self,
        labels: Any = None,
        test: Any = None,
        *,
        against: "LINEModel | None" = None,
        side: str | None = None,
        shares: Sequence[float] = SHARES,
        max_labelled: int = MOST_LABELLED,
        k: int = 10,
        relation: str | None = None,
        history: bool = True,
        edges: Any = None,
        test_where: str | None = None,
        leave_out: str | None = None,
        max_users: int | None = None,
    ) -> LabelEvaluation | LinkEvaluation | HeldOutEvaluation:
        """Scores on labels or on later edges, beside baselines. With neither, on held-out edges.

        labels: a dict or a Series by id, an array by vertex number, or a table or a path with `id`
            and `label`. `evaluate_labels` explains `side`, `shares` and `max_labelled`.
        test: later edges, in any form that `fit` takes. `evaluate_links` explains the rest.
        against: another model, which is scored on the same rows.
        """
        other = against.embeddings if against else None
        if labels is not None and test is not None:
            raise InputError("Give labels or test, not both.")
        if labels is not None:
            return evaluate_labels(
                self.embeddings,
                labels,
                shares=shares,
                against=other,
                side=side,
                max_labelled=max_labelled,
            )
        if test is not None:
            return self._evaluate_links(
                test,
                against=other,
                k=k,
                relation=relation,
                history=history,
                edges=edges,
                test_where=test_where,
                leave_out=leave_out,
                max_users=max_users,
            )
        if against:
            raise InputError("Two models hold out different edges. Give labels or test.")
        return HeldOutEvaluation.of(self.trained.manifest.gate)

    def _evaluate_links(self, test: Any, **options: Any) -> LinkEvaluation:
        model, work_dir = Embeddings(self._with_training_rows()), self._param("workDir")
        test = self._workspace(test).address(test) if is_path(test) else test
        return evaluate_links(model, test, work_dir=work_dir, **options)

    @python_call
    def report(
        self,
        labels: Any = None,
        test: Any = None,
        *,
        side: str | None = None,
        relation: str | None = None,
        k: int = 10,
        edges: Any = None,
        earlier: int | None = None,
    ) -> Report:
        """A page with a map of the vertices, the gate's figures, and the scores of `evaluate`.

        A notebook shows it inline, and its `save` writes it to a file.

        earlier: how many of the store's earlier versions to score too; else up to 3.
        """

        def links(against: Embeddings | None) -> LinkEvaluation:
            return self._evaluate_links(test, against=against, relation=relation, k=k, edges=edges)

        scored = None if test is None else links
        return report(self.embeddings, labels=labels, links=scored, side=side, earlier=earlier)

    @python_call
    def _transform(self, dataset: DataFrame) -> DataFrame:
        """Add `outputCol` for `inputCol` (by default a column `id`), or else `<column>_vector` for
        whichever of srcCol and dstCol there is."""
        if is_path(dataset):
            raise InputError("transform takes a table, and not a path.")
        dataset = self._workspace(dataset).frame(dataset)
        relation, schema = self._param("relation"), self.trained.schema
        ends, look_up = list(self._columns(relation).values()), self._look_up(dataset)

        def side_of(name: str) -> str | None:
            return ends_of(schema, relations_like(schema, relation)[0])[ends.index(name)]

        output, present = self.getOrDefault("outputCol"), [n for n in ends if find(dataset, n)]
        if self.isSet("inputCol") or not present:
            name = self._param("inputCol") or "id"
            side = self._param("side") or (side_of(name) if name in ends else None)
            return look_up.add(dataset, name, output, side)
        if len(present) > 1 and self.isSet("outputCol"):
            raise InputError(
                f"Set inputCol to say whether outputCol is for '{ends[0]}' or '{ends[1]}'."
            )
        has_own_name = len(present) == 1 and (self.isSet("outputCol") or self.isSet("edges"))
        for name in present:
            dataset = look_up.add(
                dataset, name, output if has_own_name else f"{name}_vector", side_of(name)
            )
        return dataset

    def _look_up(self, dataset: DataFrame) -> LookUp:
        vector_type, history = checked(self, "vectorType"), None
        invalid = checked(self, "handleInvalid") or ("null" if vector_type == "array" else "error")
        if time_col := self._param("asOfCol"):
            own, address = Store.holding(self.trained), self.getOrDefault("store")
            store = own if address == own.root.public_address else Store.at(address)
            history = History.of(dataset, time_col, store, self.trained)
        return LookUp(self.trained, vector_type, invalid, history)

    def write(self) -> MLWriter:
        return ModelWriter(self, self.trained)

    @classmethod
    def read(cls) -> Any:
        return ModelReader(cls)
