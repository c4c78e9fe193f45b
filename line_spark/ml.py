"""LINE as a `pyspark.ml` estimator and model, over the same pipeline as the job."""

import atexit
import itertools
import re
import shutil
import tempfile
import traceback
import uuid
from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import date
from functools import cached_property
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLReader,
    MLWriter,
)
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.analysis.earlier_rows import EarlierRows
from line_spark.analysis.embeddings import Embeddings, Similar
from line_spark.analysis.existing_links import IN_MEMORY, link_tables
from line_spark.analysis.neighbours import Neighbours
from line_spark.analysis.recommend import Recommend
from line_spark.analysis.serving import Job, publish
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location, is_denied
from line_spark.infer.job import infer
from line_spark.inputs.columns import column, find, require
from line_spark.inputs.like_version import for_new_edges, stored_options
from line_spark.pipeline import train
from line_spark.search.job import RECALL, Goal
from line_spark.search.questions import ends_of, next_links, relations_like
from line_spark.search.selection import id_list
from line_spark.search.sources import Sources
from line_spark.spark.resources import resources_of
from line_spark.store import blocklist, publishing
from line_spark.store.catalog import Store
from line_spark.store.output_folder import OutputFolder
from line_spark.store.tables import EMBEDDINGS
from line_spark.store.version import Version

_FOR_FILES = ("edges", "format", "header", "delimiter", "status_file")
_OPTIONS = {
    re.sub(r"_(.)", lambda match: match[1].upper(), option.name): option
    for option in fields(Settings)
    if option.name not in _FOR_FILES
}


class _LINEParams(Params):
    """Each setting, in camel case, and the columns of `transform`."""

    inputCol: Param[str] = Param(
        Params._dummy(), "inputCol", "the ids to look up; else srcCol and dstCol"
    )
    outputCol: Param[str] = Param(Params._dummy(), "outputCol", "the column for inputCol's vectors")
    side: Param[str] = Param(Params._dummy(), "side", "inputCol's type; with bipartite, src or dst")
    relation: Param[str] = Param(
        Params._dummy(), "relation", "the one whose two ends are looked up"
    )

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(
            **{name: o.default for name, o in _OPTIONS.items() if o.default not in (None, ())}
        )
        self._setDefault(outputCol="vector")
        self.setParams(**params)

    def setParams(self, **params: Any) -> Any:
        Settings.parse(
            {
                _OPTIONS[name].name if name in _OPTIONS else name: value
                for name, value in params.items()
                if name in _OPTIONS or not self.hasParam(name)
            }
        )
        if unknown := [name for name in params if not self.hasParam(name)]:
            raise InputError(
                f"There is no param '{unknown[0]}'. Params are in camel case, such as srcCol."
            )
        return self._set(
            **{name: str(v) if hasattr(v, "__fspath__") else v for name, v in params.items()}
        )

    def _given(self) -> dict[str, Any]:
        return {
            option.name: self.getOrDefault(name)
            for name, option in _OPTIONS.items()
            if self.isSet(name)
        }

    def _scratch(self) -> Location:
        """A new folder in workDir or, on one machine, a temporary one that lasts as long as Python."""
        if self.isSet("workDir"):
            return Location.of(self.getOrDefault("workDir")) / f"line-{uuid.uuid4().hex[:12]}"
        return _temporary_folder()


def _temporary_folder() -> Location:
    folder = tempfile.mkdtemp(prefix="line-spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location.of(folder)


for _name, _option in _OPTIONS.items():
    setattr(_LINEParams, _name, Param(Params._dummy(), _name, _option.metadata["help"]))
for _name in [*_OPTIONS, "inputCol", "outputCol", "side", "relation"]:
    _title = _name[0].upper() + _name[1:]
    setattr(_LINEParams, f"get{_title}", lambda self, name=_name: self.getOrDefault(name))
    setattr(
        _LINEParams, f"set{_title}", lambda self, value, name=_name: self.setParams(**{name: value})
    )


class LINE(_LINEParams, Estimator, DefaultParamsReadable, DefaultParamsWritable):
    """Trains on a DataFrame of edges. With `output`, it refreshes that store as the job does."""

    def _fit(self, dataset: DataFrame) -> "LINEModel":
        settings = Settings.parse(self._given())
        if _is_tuning_trial():
            settings = replace(settings, output=None, output_table=None)
        settings = replace(settings, output=settings.output or self._scratch().address)
        return self._copyValues(LINEModel(train(dataset.sparkSession, settings, dataset)))


def _is_tuning_trial() -> bool:
    """Whether this fit is one of `fitMultiple`'s, such as a fold of a CrossValidator.

    A Pipeline tells its stages nothing of that, so only the call stack can.
    """
    return any(frame.f_code.co_name == "fitSingleModel" for frame, _ in traceback.walk_stack(None))


class LINEModel(_LINEParams, Model, DefaultParamsReadable, DefaultParamsWritable):
    def __init__(self, trained: Version) -> None:
        super().__init__(srcCol=trained.settings.src_col, dstCol=trained.settings.dst_col)
        self.trained = trained

    @classmethod
    def open(
        cls, store: str, version: str | None = None, as_of: str | date | None = None
    ) -> "LINEModel":
        """A version that the job wrote, chosen as by `Embeddings.open`."""
        return cls(Store.at(store).open(version, as_of))

    @property
    def vectors(self) -> DataFrame:
        return SparkSession.active().read.parquet((self.trained.folder / EMBEDDINGS).spark_path)

    @cached_property
    def embeddings(self) -> Embeddings:
        """The same version as numpy arrays."""
        return Embeddings(self.trained)

    def similar(self, id_: Any, k: int = 10, side: str | None = None) -> list[Similar]:
        return self.embeddings.similar(id_, k, side)

    def infer(self, edges: DataFrame, relation: str | None = None) -> DataFrame:
        """`id` and `vector` for the unseen vertices of these edges that have a path to the model."""
        kept = ("src_col", "dst_col", "weight_col", "weight_expr", "max_null_share", "exclude_ids")
        given = {name: value for name, value in self._given().items() if name in kept}
        given |= dict(zip(["src_col", "dst_col"], self._end_columns(relation), strict=True))
        output = self._scratch()
        infer(
            edges.sparkSession,
            self.trained,
            for_new_edges(self.trained, given | {"output": output.address}, relation),
            edges,
        )
        return edges.sparkSession.read.parquet(output.spark_path)

    def recommend(
        self,
        leave_out: DataFrame,
        k: int = 10,
        *,
        relation: str | None = None,
        history: bool = True,
        ids: Iterable[Any] | None = None,
        candidates: Iterable[Any] | None = None,
        inferred: str | None = None,
        recall: float = RECALL,
    ) -> DataFrame:
        """As `Embeddings.recommend`, on the executors. `leave_out` has the id columns of training."""
        version, spark = self.trained, leave_out.sparkSession
        question = next_links(version, relation, history)
        sources = Sources.of(version, inferred, question.columns)
        tables = link_tables(sources, question, IN_MEMORY)
        arcs = EarlierRows.open(spark, version.schema, tables, leave_out).with_bonuses(question)
        askers = id_list(version, ids, question.askers.side)
        allowed = id_list(version, candidates, question.candidates.side)
        job = Recommend(sources, question, Goal(k, recall), lambda _: arcs, askers, allowed)
        return self._searched(spark, "recommend", job)

    def neighbours(
        self,
        k: int = 10,
        *,
        ids: Iterable[Any] | None = None,
        side: str | None = None,
        inferred: str | None = None,
        recall: float = RECALL,
    ) -> DataFrame:
        """As `Embeddings.neighbours`, on the executors."""
        sources = Sources.of(self.trained, inferred)
        job = Neighbours(sources, Goal(k, recall), id_list(self.trained, ids), side)
        return self._searched(SparkSession.active(), "neighbours", job)

    def _searched(self, spark: SparkSession, command: str, job: Job) -> DataFrame:
        output = self._scratch()
        publish(job, self.trained, OutputFolder(output, command), spark)
        return spark.read.parquet(output.spark_path)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """Add `outputCol` for `inputCol` (by default a column `id`), or else `<column>_vector` for
        whichever of srcCol and dstCol there is. Unknown ids get null."""
        relation = self.getOrDefault("relation") if self.isSet("relation") else None
        schema, ends = self.trained.schema, self._end_columns(relation)

        def side_of(name: str) -> str | None:
            return ends_of(schema, relations_like(schema, relation)[0])[ends.index(name)]

        present = [name for name in ends if find(dataset, name)]
        if present and not self.isSet("inputCol"):
            if len(present) > 1 and self.isSet("outputCol"):
                raise InputError(
                    f"Set inputCol to say whether outputCol is for '{ends[0]}' or '{ends[1]}'."
                )
            for name in present:
                output = (
                    self.getOrDefault("outputCol") if self.isSet("outputCol") else f"{name}_vector"
                )
                dataset = self._look_up(dataset, name, output, side_of(name))
            return dataset
        name = self.getOrDefault("inputCol") if self.isSet("inputCol") else "id"
        side = self.getOrDefault("side") if self.isSet("side") else None
        side = side or (side_of(name) if name in ends else None)
        return self._look_up(dataset, name, self.getOrDefault("outputCol"), side)

    def _end_columns(self, relation: str | None) -> list[str]:
        """srcCol and dstCol if they were changed since training, and else the relation's own."""
        run, own = self.trained.manifest.settings, stored_options(self.trained, relation or "")
        columns = {"src_col": self.getOrDefault("srcCol"), "dst_col": self.getOrDefault("dstCol")}
        return [own[key] or name if name == run[key] else name for key, name in columns.items()]

    def _look_up(self, dataset: DataFrame, name: str, output: str, side: str | None) -> DataFrame:
        if find(dataset, output):
            raise InputError(
                f"There is already a column '{output}'. Set outputCol to another name."
            )
        vectors, key = self.vectors, f"id_{uuid.uuid4().hex}"
        schema = self.trained.schema
        if schema.type_column and (side or len(schema.sides) > 1):
            if side not in (types := [schema.types[each] for each in schema.sides]):
                raise InputError(
                    f"Set side to {' or '.join(map(repr, types))}, to say what kind of vertex "
                    f"'{name}' holds."
                )
            vectors = vectors.where(F.col(schema.type_column) == side)
        # As text, since Spark would otherwise match "007" with 7.
        vectors = vectors.select(
            F.col("id").cast("string").alias(key), F.col("vector").alias(output)
        )
        name = require(dataset, name, "inputCol")
        if dict(dataset.dtypes)[name] in ("float", "double"):
            raise InputError(
                f"Ids must be integers or text, but the column '{name}' is floating-point."
            )
        return dataset.join(vectors, column(name).cast("string") == F.col(key), "left").drop(key)

    def write(self) -> MLWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> Any:
        return _ModelReader()


class _ModelWriter(DefaultParamsWriter):
    """Saves the params, and beside them a store with a copy of the one version."""

    instance: LINEModel

    def save(self, path: str) -> None:
        # Spark's overwrite deletes first, which would destroy the files that are to be copied.
        if Location.of(path).contains(self.instance.trained.folder):
            raise InputError(f"The model is read from {path}, so it cannot be saved there.")
        super().save(path)

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        store = Store(Location.of(path) / "store")
        publishing.publish(store, _copy_version(self.instance.trained, store).name)


def _copy_version(version: Version, store: Store) -> Version:
    """With the record of the ids that its store has forgotten, which `infer` leaves out."""
    version.folder.copy_to(store.version(version.name).folder)
    forgotten = blocklist.read(blocklist.forgotten_file(Store.holding(version)))
    blocklist.write(blocklist.forgotten_file(store), forgotten)
    return store.open(version.name)


class _ModelReader(MLReader):
    def load(self, path: str) -> LINEModel:
        saved = DefaultParamsReader.loadMetadata(
            path, getattr(self.sparkSession, "sparkContext", self.sparkSession)
        )
        version = Store(Location.of(path) / "store").open()
        model = LINEModel(_out_of_harms_way(self.sparkSession, version))
        model._resetUid(saved["uid"])
        DefaultParamsReader.getAndSetParams(model, saved)
        return model


def _out_of_harms_way(spark: SparkSession, version: Version) -> Version:
    """A copy of a version that is saved inside a pipeline, to last as long as Python.

    Saving the pipeline over itself deletes its folder before any stage is asked to write.
    """
    model = Store.holding(version).root.parent
    outer = list(itertools.takewhile(_is_part_of_saved_model, model.ancestors()))
    if not outer:
        return version
    if resources_of(spark).local and model.is_local:
        return _copy_version(version, Store(_temporary_folder()))
    beside = outer[-1].parent / f".line-spark-{uuid.uuid4().hex[:12]}"  # where executors can see it
    try:
        copy = _copy_version(version, Store(beside))
    except OSError as error:
        if not is_denied(error):
            raise
        return version  # whoever may not write there cannot overwrite the pipeline either
    atexit.register(beside.delete)
    return copy


def _is_part_of_saved_model(folder: Location) -> bool:
    holder = folder.parent if folder.name == "stages" else folder
    return any(file.name.startswith("part-") for file in (holder / "metadata").children())
