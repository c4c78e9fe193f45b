"""The rows that a link evaluation needs, chosen with Spark and collected as 64-bit keys."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.kernels.hashing import hashed
from line_spark.preprocess.ids import keys_of, widened
from line_spark.records import concat, take
from line_spark.schema import Relation
from line_spark.spark.tasks import map_partitions

MOST_ARCS = 10_000_000  # of earlier rows. Beyond that, only those near the users are collected.
_FAN_OUT, _PEERS = 100, 50


def text_keys(ids: pa.Array | pa.ChunkedArray, sides: np.ndarray | int) -> np.ndarray:
    """Of ids as they are written, so that tables and versions need not agree on a type."""
    return keys_of(widened(ids.cast(pa.large_string())), sides)


@dataclass(frozen=True)
class Arcs:
    """The keys of their ends. An arc is there once for each of its rows."""

    src: np.ndarray
    dst: np.ndarray

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def keys(self) -> np.ndarray:
        return hashed(self.src, self.dst)

    def distinct(self) -> "Arcs":
        return take(self, np.unique(self.keys, return_index=True)[1])

    def among(self, others: "Arcs") -> np.ndarray:
        return pd.Index(self.keys).isin(others.keys)

    def leaving(self, sources: np.ndarray) -> "Arcs":
        return take(self, np.flatnonzero(pd.Index(self.src).isin(sources)))


@dataclass(frozen=True)
class LinkSample:
    """Some users' test links and earlier rows. Any number of versions can be scored on it."""

    two_sided: bool
    test_users: int  # before sampling
    tested: Arcs  # distinct
    history: Arcs  # the users' own earlier rows
    left_out: Arcs  # those that may not be recommended
    graph: Arcs  # all earlier rows, or those near the users
    # Of the history: the relation that is tested, and those that have a bonus.
    by_relation: dict[str, Arcs] = field(default_factory=dict)

    @cached_property
    def users(self) -> pd.Index:
        return pd.Index(np.unique(self.tested.src))

    def of_users(self, users: np.ndarray) -> "LinkSample":
        return replace(
            self,
            tested=self.tested.leaving(users),
            history=self.history.leaving(users),
            left_out=self.left_out.leaving(users),
            by_relation={name: arcs.leaving(users) for name, arcs in self.by_relation.items()},
        )


def sample_links(
    tested: DataFrame,
    earlier: DataFrame,
    left_out: DataFrame | None,
    relations: Sequence[Relation],
    most_users: int,
    by_relation: Mapping[str, DataFrame],
) -> LinkSample:
    """From frames of arcs as `clean_arcs` gives them. Without `left_out`, all of `earlier` is."""
    two_sided = not relations[0].within_type
    collect = partial(_collect, two_sided=two_sided)
    users = tested.select("src").distinct()
    if not (test_users := users.count()):
        raise InputError("The test has no row with two ids. Check its condition and its columns.")
    users = F.broadcast(users.orderBy(F.xxhash64("src"), "src").limit(most_users))

    def of_users(arcs: DataFrame) -> DataFrame:
        return arcs.join(users, "src", "semi")

    links = collect(of_users(tested) if test_users > most_users else tested).distinct()
    if earlier.count() <= MOST_ARCS:
        if not all(each.symmetric for each in relations):
            graph = collect(earlier)
        else:  # each edge is there both ways, so only half need travel
            half = collect(earlier.where("src < dst"))
            graph = concat([half, Arcs(half.dst, half.src)])
        history = graph.leaving(links.src)
    else:
        with cached(of_users(earlier)) as own, cached(_peers(own, earlier, two_sided)) as peers:
            history, each = collect(own), max(1, MOST_ARCS // max(1, peers.count()))
            theirs = _first(earlier.join(F.broadcast(peers), "src", "semi"), "src", each)
            graph = concat([history, collect(theirs)])
    hidden = history if left_out is None else collect(of_users(left_out))
    parts = {name: collect(of_users(arcs)) for name, arcs in by_relation.items()}
    return LinkSample(two_sided, test_users, links, history, hidden, graph, parts)


def _peers(own: DataFrame, earlier: DataFrame, two_sided: bool) -> DataFrame:
    """As `src`: the users' neighbours or, with two sides, those who share most items with them."""
    near = _first(own.distinct(), "src", _FAN_OUT).withColumnRenamed("src", "user")
    if not two_sided:
        return near.select(F.col("dst").alias("src")).distinct()
    fans = _first(earlier.join(F.broadcast(near), "dst", "semi"), "dst", _FAN_OUT)
    shared = near.join(fans, "dst").where("user != src").groupBy("user", "src").count()
    return _first(shared, "user", _PEERS, F.desc("count")).select("src").distinct()


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    try:
        yield frame.persist()
    finally:
        frame.unpersist()


def _first(rows: DataFrame, group: str, most: int, *order: Column) -> DataFrame:
    """Up to `most` rows of each group: the first in this order, and else a fixed random choice."""
    window = Window.partitionBy(group).orderBy(*order, F.xxhash64(*rows.columns))
    numbered = rows.withColumn("place", F.row_number().over(window))
    return numbered.where(F.col("place") <= most).drop("place")


def _collect(arcs: DataFrame, two_sided: bool) -> Arcs:
    def as_keys(batches: Iterator[pa.RecordBatch]) -> Iterator[Arcs]:
        for batch in batches:
            yield Arcs(text_keys(batch["src"], 0), text_keys(batch["dst"], int(two_sided)))

    none = np.empty(0, np.uint64)
    return concat([Arcs(none, none), *map_partitions(arcs.select("src", "dst"), as_keys)])
