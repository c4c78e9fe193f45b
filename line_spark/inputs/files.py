"""The files behind a path, listed and loaded by Spark, which has the cluster's credentials."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession

from line_spark.errors import InputError
from line_spark.fs import literal, parallel_map
from line_spark.inputs.columns import resolved
from line_spark.inputs.lakes import MARKERS, bare_files_error, folders_above

REQUESTS_AT_ONCE = 8
_SUMMARIES = ("/_metadata", "/_common_metadata")  # Parquet's, which Spark lists too
_DENIED = ("AccessDenied", "AccessControlException", "Permission denied", "403 Forbidden")


@dataclass(frozen=True)
class Files:
    spark: SparkSession
    path: str  # as the user gave it
    glob: str  # the same, as Spark must be given it
    names: list[str]  # every file's URI, sorted

    @classmethod
    def at(cls, spark: SparkSession, path: str) -> "Files":
        """A path that exists as it is written is not a glob."""
        for glob in dict.fromkeys([literal(path), re.sub(r"[\[\]]", r"\\\g<0>", path), path]):
            if (listing := _listing(spark, glob)) is not None:
                names = sorted(map(unquote, listing.inputFiles()))
                return cls(spark, path, glob, [n for n in names if not n.endswith(_SUMMARIES)])
        raise InputError(f"Cannot read {path}: the path does not exist.")

    def load(self, reader: Callable[[], DataFrameReader], names: Sequence[str]) -> DataFrame:
        """These files, with the partition columns of their folders."""
        groups = defaultdict(list)
        for name in names:
            groups[tuple(re.findall(r"/([^/=]+)=[^/]*(?=/)", name))].append(name)
        if len(names) == len(self.names):  # Spark lists a folder much faster than its files
            if list(groups) == [()]:
                return reader().option("recursiveFileLookup", True).load(self.glob)
            if len(groups) == 1 and all(_is_partition(folders_above(name)[0]) for name in names):
                return reader().load(self.glob)
        # Given a folder that mixes files, partitions and other folders, Spark leaves some out.
        is_folder = self.glob == literal(self.path) and len(self.names) > 1
        frames = []
        for keys, group in groups.items():
            options = {"basePath": self.path} if keys and is_folder else {}
            frames.append(reader().options(**options).load([*map(literal, group)]))
        return union(frames)

    def lake_format(self) -> str | None:
        """The format, if this is the root of a lake table. A part of such a table is refused."""
        # A table's thousands of partitions are too many to ask about, and are all alike.
        folders = {folder for name in self.names for folder in folders_above(name)}
        folders = {folder for folder in folders if not _is_partition(folder)}
        folders.update(*map(folders_above, self.names[:1] + self.names[-1:]))
        roots = sorted(folders)
        found = parallel_map(lambda root: self._lake_at(literal(root)), roots, REQUESTS_AT_ONCE)
        tables = [(lake, root) for lake, root in zip(found, roots, strict=True) if lake]
        if (tables or not self.names) and (lake := self._lake_at(literal(self.path))):
            return lake
        if tables:
            advice = "Give the table's root, and choose its rows with --where."
            raise bare_files_error(self.path, *tables[0], advice)
        return None

    def _lake_at(self, folder: str) -> str | None:
        def holds(marker: str) -> bool:
            try:
                # Twice, since for a lone glob that matches nothing Spark logs a stack trace.
                return _listing(self.spark, [f"{folder}/{marker}"] * 2) is not None
            except Exception as error:
                if any(sign in str(error) for sign in _DENIED):  # as above a granted prefix
                    return False
                raise

        if not holds("{" + ",".join(MARKERS.values()) + "}"):
            return None
        return next(lake for lake, marker in MARKERS.items() if holds(marker))


def union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)


def _is_partition(folder: str) -> bool:
    return "=" in folder.rpartition("/")[2]


def _listing(spark: SparkSession, glob: str | list[str]) -> DataFrame | None:
    try:
        return resolved(spark.read.load(glob, "binaryFile", recursiveFileLookup=True))
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise
