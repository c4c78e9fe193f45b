"""Joining vectors to rows by id."""

import uuid
from dataclasses import dataclass

from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.inputs.columns import column, find, require
from line_spark.ml.history import History
from line_spark.store.tables import EMBEDDINGS
from line_spark.store.version import Version

_MOST_BROADCAST = 2_000_000  # rows whose ids are sent to every executor


@dataclass(frozen=True)
class LookUp:
    version: Version
    vector_type: str
    handle_invalid: str
    history: History | None  # if each row has a version of its own

    def add(self, rows: DataFrame, name: str, output: str, side: str | None) -> DataFrame:
        """The rows with a column `output`, of the vectors of the ids in the column `name`."""
        if find(rows, output):
            raise InputError(
                f"There is already a column '{output}'. Set outputCol to another name."
            )
        name = require(rows, name, "inputCol")
        if dict(rows.dtypes)[name] in ("float", "double"):
            raise InputError(
                f"Ids must be integers or text, but the column '{name}' is floating-point."
            )
        side = self._side(name, side)
        # As text, since Spark would otherwise match "007" with 7.
        keys = {"id": column(name).cast("string")}
        if self.history:
            keys["number"] = self.history.number
            vectors = self._of_history(self.history, rows, keys, side)
        else:
            vectors = _by_id(rows.sparkSession, self.version, side)
        own = {each: f"{each}_{uuid.uuid4().hex}" for each in vectors.columns}
        matches = [key == F.col(own[each]) for each, key in keys.items()]
        how = "inner" if self.handle_invalid == "skip" else "left"
        joined = rows.join(vectors.toDF(*own.values()), matches, how)
        vector = self._presented(F.col(own["vector"]), name, output)
        return joined.select("*", vector).drop(*own.values())

    def _side(self, name: str, side: str | None) -> str | None:
        schema = self.version.schema
        if not (schema.type_column and (side or len(schema.sides) > 1)):
            return None
        if side not in (types := [schema.types[each] for each in schema.sides]):
            raise InputError(
                f"Set side to {' or '.join(map(repr, types))}, to say what kind of vertex "
                f"'{name}' holds."
            )
        return side

    def _of_history(
        self, history: History, rows: DataFrame, keys: dict[str, Column], side: str | None
    ) -> DataFrame:
        frames = [
            _by_id(rows.sparkSession, version, side).withColumn("number", F.lit(number))
            for number, version in history.needed.items()
        ]
        while len(frames) > 1:  # in pairs, since a long chain of unions is slow to plan
            pairs = [frames[at : at + 2] for at in range(0, len(frames), 2)]
            frames = [pair[0].union(pair[1]) if pair[1:] else pair[0] for pair in pairs]
        if history.rows > _MOST_BROADCAST:
            return frames[0]
        # Else every vector of every version would pass through the shuffle.
        wanted = rows.select(*(key.alias(each) for each, key in keys.items()))
        return frames[0].join(F.broadcast(wanted), list(keys), "semi")

    def _presented(self, found: Column, name: str, output: str) -> Column:
        if self.handle_invalid == "keep":
            found = F.coalesce(found, F.array_repeat(F.lit(0).cast("float"), _width(self.version)))
        if self.handle_invalid == "error":
            message = F.concat(
                F.lit("The id "),
                F.coalesce(column(name).cast("string"), F.lit("null")),
                F.lit(f" in '{name}' has no vector{' at its time' if self.history else ''}. "),
                F.lit("Set handleInvalid to 'keep' for zeros, or to 'skip' to drop such rows."),
            )
            found = F.when(found.isNull(), F.raise_error(message)).otherwise(found)
        return as_vectors(found, output, self.version, self.vector_type)


def read_vectors(spark: SparkSession, version: Version) -> DataFrame:
    return spark.read.parquet((version.folder / EMBEDDINGS).spark_path)


def as_vectors(arrays: Column, name: str, version: Version, vector_type: str) -> Column:
    if vector_type == "array":
        # Spark reads any Parquet list as one that may hold nulls, which KMeans refuses.
        return F.transform(arrays, lambda each: F.coalesce(each, F.lit(0).cast("float"))).alias(
            name
        )
    size = {"ml_attr": {"num_attrs": _width(version)}}  # so that later stages need not look
    return F.when(arrays.isNotNull(), array_to_vector(arrays)).alias(name, metadata=size)


def _width(version: Version) -> int:
    return version.settings.dim * len(version.part_lengths)


def _by_id(spark: SparkSession, version: Version, side: str | None) -> DataFrame:
    """`id` as text, and `vector`. With the schema given, Spark runs no job to find it."""
    kinds = version.schema.type_column or "side"
    schema = f"id {version.manifest.id_type}, {kinds} string, vector array<float>"
    vectors = spark.read.schema(schema).parquet((version.folder / EMBEDDINGS).spark_path)
    vectors = vectors.where(F.col(kinds) == side) if side else vectors
    return vectors.select(F.col("id").cast("string"), "vector")
