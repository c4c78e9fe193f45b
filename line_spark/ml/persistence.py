"""Saving a model: its params as Spark does, and beside them a store with a copy of its version."""

import atexit
import itertools
import uuid
from collections.abc import Callable
from typing import Any

from pyspark.ml.param import Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader
from pyspark.sql import SparkSession

from line_spark.errors import InputError
from line_spark.fs import Location, is_denied
from line_spark.inputs.in_memory import Path
from line_spark.inputs.workspace import Workspace, temporary_folder
from line_spark.spark.resources import resources_of
from line_spark.spark.session import current_session
from line_spark.store import blocklist, publishing
from line_spark.store.catalog import SAVED_STORE, Store
from line_spark.store.version import Version


class ModelWriter(DefaultParamsWriter):
    def __init__(self, model: Params, version: Version) -> None:
        super().__init__(model)
        self.version = version
        self.session(current_session())

    def save(self, path: Path) -> None:
        # Spark's overwrite deletes first, which would destroy the files that are to be copied.
        if Location.of(path).contains(self.version.folder):
            raise InputError(f"The model is read from {path}, so it cannot be saved there.")
        super().save(Workspace(self.sparkSession, None).from_here(path))

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        store = Store(Location.of(path) / SAVED_STORE)
        publishing.publish(store, _copy_version(self.version, store).name)


class ModelReader(MLReader):
    def __init__(self, make_model: Callable[[Version], Any]) -> None:
        super().__init__()
        self.make_model = make_model
        self.session(current_session())

    def load(self, path: Path) -> Any:
        spark = self.sparkSession
        saved = DefaultParamsReader.loadMetadata(
            Workspace(spark, None).from_here(path), getattr(spark, "sparkContext", spark)
        )
        version = Store(Location.of(path) / SAVED_STORE).open()
        model = self.make_model(_out_of_harms_way(spark, version))
        model._resetUid(saved["uid"])
        DefaultParamsReader.getAndSetParams(model, saved)
        return model


def _copy_version(version: Version, store: Store) -> Version:
    """With the record of the ids that its store has forgotten, which `infer` leaves out."""
    version.folder.copy_to(store.version(version.name).folder)
    forgotten = blocklist.read(blocklist.forgotten_file(Store.holding(version)))
    blocklist.write(blocklist.forgotten_file(store), forgotten)
    return store.open(version.name)


def _out_of_harms_way(spark: SparkSession, version: Version) -> Version:
    """A copy of a version that is saved inside a pipeline, to last as long as Python.

    Saving the pipeline over itself deletes its folder before any stage is asked to write.
    """
    model = Store.holding(version).root.parent
    outer = list(itertools.takewhile(_is_part_of_saved_model, model.ancestors()))
    if not outer:
        return version
    if resources_of(spark).local and model.is_local:
        return _copy_version(version, Store(temporary_folder()))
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
