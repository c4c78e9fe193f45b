"""The estimator."""

import threading
from dataclasses import replace
from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import SparkSession

from line_spark.config import Settings
from line_spark.errors import GateError, InputError
from line_spark.kernels.trainer import compile_kernel
from line_spark.ml import trials
from line_spark.ml.model import LINEModel
from line_spark.ml.params import PARAMETER_HELP, PARAMETERS, LINEParams, checked
from line_spark.ml.tables import Input, table_in
from line_spark.ml.tuning import TUNING_PARAMETERS, ParamTuning, tune_params
from line_spark.pipeline import train
from line_spark.python_calls import python_call, taking
from line_spark.store.version import Version


class LINE(LINEParams, Estimator, DefaultParamsReadable, DefaultParamsWritable):
    __doc__ = f"""Trains graph embeddings. With `output`, `fit` refreshes that store as the job does.

{PARAMETER_HELP}
    """

    @taking(PARAMETERS)
    @python_call
    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        Settings.parse(self._given())

    @python_call
    def fit(self, dataset: Any = None, params: Any = None) -> LINEModel:  # type: ignore[override]
        """Train, on the session that there is, or else on a new local one.

        dataset: the edges, as a Spark, pandas, Polars or Arrow table, a networkx graph, a scipy
            sparse matrix, a path or "table:db.name". It is not read if `edges` is set.
        params: a param map or a list of them, as for any estimator.
        """
        return super().fit(dataset, params)

    @python_call
    def _fit(self, dataset: Any) -> LINEModel:
        if not SparkSession.getActiveSession():
            # A local one leaves a core idle as it starts, and its workers share our numba cache.
            shape = checked(self, "dim"), checked(self, "negatives")
            threading.Thread(target=compile_kernel, args=shape).start()
        given = self._open(dataset)
        workspace, settings = given.workspace, given.settings
        if trials.is_trial():
            version = trials.train_trial(workspace, settings, given.frame, self._given())
        elif settings.output:
            version = train(workspace.spark, settings, given.frame)
        else:
            version = _train_without_store(given)
        return self._copyValues(LINEModel(version, given))

    @taking(TUNING_PARAMETERS)
    @python_call
    def tune(self, dataset: Any = None, **options: Any) -> ParamTuning:
        """Try changes to these params on held-out edges or on `labels`, within the `budget`.

        `dataset` is as for `fit`, and the rest as for `line-spark tune`. Nothing is published, and
        this estimator does not change: pass the result's `params` to `setParams`.
        """
        return tune_params(self._open(dataset), self._given(), options)

    def _open(self, dataset: Any) -> Input:
        given = self._given()
        graph = table_in(given.pop("edges"), "edges") if "edges" in given else dataset
        own = [each.get("edges") for each in given.get("relations", [])]
        if graph is None and not (own and all(own)):
            raise InputError("There are no edges. Give them to `fit`, or set the param edges.")
        return Input.of(graph, given, session_from=dataset)


def _train_without_store(given: Input) -> Version:
    settings = replace(given.settings, output=given.workspace.folder().address)
    try:
        return train(given.workspace.spark, settings, given.frame)
    except GateError as error:  # whose advice is about a store
        failures = str(error).splitlines()[0]
        raise GateError(
            f"{failures}\nTo get the model all the same, set --gate off.", error.details
        ) from None
