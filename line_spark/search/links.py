"""Giving each asker its existing links, which a search leaves out or gives a bonus."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.array_files import Stored, store
from line_spark.search.runner import Runner
from line_spark.search.scan import Links
from line_spark.search.selection import Selection
from line_spark.spark.credentials import with_drivers_credentials
from line_spark.spark.shuffle import routes_to
from line_spark.spark.tasks import Batches, map_partitions
from line_spark.store.tables import widened

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BROADCAST_ASKERS = 2**18


def with_links(
    runner: Runner, askers: list[Selection], arcs: "pa.Table | DataFrame", id_type: pa.DataType
) -> list[Selection]:
    """`arcs` has `src`, `dst` and `bonus`. Its ids are of `id_type` in Arrow, and text in Spark."""
    if not sum(map(len, askers)):
        return askers
    if not isinstance(arcs, pa.Table):
        if pa.types.is_integer(id_type):  # as text, 007 is not 7
            arcs = arcs.where("cast(try_cast(dst as long) as string) = dst")
            arcs = arcs.selectExpr("src", "try_cast(dst as long) as dst", "bonus")
        if not runner.tasks:  # the work folder is then on the driver's own disk
            arcs = _collected(askers, arcs)
    attach = _from_table if isinstance(arcs, pa.Table) else _from_frame
    stored = dict(attach(runner, askers, arcs))
    return [replace(part, links=stored.get(number)) for number, part in enumerate(askers)]


def _collected(askers: list[Selection], arcs: "DataFrame") -> pa.Table:
    from line_spark.inputs.sources import spark_frame

    ids = pa.concat_arrays([part.ids() for part in askers])
    asked = spark_frame(arcs.sparkSession, pa.table({"src": ids.cast(pa.string())}), "src string")
    schema = pa.schema({"src": ids.type, "dst": ids.type, "bonus": pa.float32()})
    batches = map_partitions(arcs.join(asked, "src", "semi").distinct(), iter)
    return pa.Table.from_batches([batch.cast(schema) for batch in batches], schema)


def _from_table(
    runner: Runner, askers: list[Selection], arcs: pa.Table
) -> Iterator[tuple[int, Stored[Links]]]:
    sources, targets, bonuses = widened(arcs["src"]), widened(arcs["dst"]), arcs["bonus"].to_numpy()
    for number, part in enumerate(askers):
        owners = pc.index_in(sources, part.ids()).fill_null(-1).to_numpy()
        links = Links(owners, targets, bonuses).renumbered(owners)
        yield number, store(runner.folder, "links", number, links)


def _from_frame(
    runner: Runner, askers: list[Selection], arcs: "DataFrame"
) -> list[tuple[int, Stored[Links]]]:
    """Spark joins the arcs with the askers, and brings each file's together."""
    spark, folder, routes = arcs.sparkSession, runner.folder, routes_to(len(askers))

    def list_askers(batches: Batches) -> Batches:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            ids = askers[number].ids().cast(pa.string())
            columns = [np.full(len(ids), each, np.int32) for each in (routes[number], number)]
            yield pa.record_batch(
                [ids, *columns, np.arange(len(ids), dtype=np.int32)],
                ["src", "route", "part", "asker"],
            )

    def keep(batches: Batches) -> Iterator[tuple[int, Stored[Links]]]:
        if held := list(batches):
            table = pa.Table.from_batches(held)
            for number in pc.unique(table["part"]).to_pylist():
                own = table.filter(pc.equal(table["part"], number))
                links = Links(own["asker"].to_numpy(), widened(own["dst"]), own["bonus"].to_numpy())
                yield number, store(folder, "links", number, links)

    listed = spark.range(len(askers), numPartitions=len(askers)).mapInArrow(
        with_drivers_credentials(spark, list_askers), "src string, route int, part int, asker int"
    )
    # Spark would guess this table's size from the range's, and broadcast it however long it is.
    listed = listed.hint("broadcast" if sum(map(len, askers)) <= _BROADCAST_ASKERS else "merge")
    routed = arcs.join(listed, "src").drop("src").repartition(len(askers), "route")
    # An event table may repeat a pair many times. This needs no other shuffle.
    return map_partitions(routed.distinct(), keep)
