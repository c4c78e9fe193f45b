"""Which vertices a run leaves out, so that none that was excluded or forgotten returns unnoticed."""

import pyarrow as pa
from pyspark.sql import SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.relations import Edges
from line_spark.inputs.sources import read_ids
from line_spark.log import log
from line_spark.schema import SIDES, Schema
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.version import Version


def excluded_from_training(edges: Edges, settings: Settings, parent: Version | None) -> pa.Table:
    """The list that was given, or else the parent's."""
    before = excluded_from(parent, settings) if parent else blocklist.SCHEMA.empty_table()
    if not settings.exclude_ids:
        if len(before):
            log.info(
                f"Leaving out the {blocklist.count(before):,} ids that the parent excluded. "
                "To let them in, give --exclude-ids an empty list."
            )
        return before
    listed = given_list(edges, settings)
    if returning := blocklist.count(blocklist.difference(before, listed)):
        log.info(
            f"{returning:,} ids that the parent excluded are no longer listed, and may return."
        )
    return listed


def given_list(edges: Edges, settings: Settings) -> pa.Table:
    spark, kinds = edges.tables[0].rows.sparkSession, edges.id_types
    return listed_ids(spark, settings, edges.schema, kinds.common, kinds.by_type)


def listed_ids(
    spark: SparkSession, settings: Settings, schema: Schema, id_type: str, by_type: dict[str, str]
) -> pa.Table:
    """Those of --exclude-ids."""
    if not settings.exclude_ids:
        return blocklist.SCHEMA.empty_table()
    named = dict.fromkeys(schema.types[len(SIDES) :], "string") | by_type
    return blocklist.of_ids(
        read_ids(spark, settings.exclude_ids, id_type, bool(schema.type_column), named)
    )


def excluded_from(version: Version, settings: Settings) -> pa.Table:
    unrecorded = version.manifest.format_version == 1 and version.settings.exclude_ids
    if unrecorded and not settings.exclude_ids:
        raise InputError(
            f"The version '{version.name}' left out the ids in {version.settings.exclude_ids}. "
            "Give --exclude-ids again, with an empty list to let them in."
        )
    return blocklist.read(version.excluded_file)


def with_forgotten(store: Store, excluded: pa.Table) -> pa.Table:
    forgotten = blocklist.read(blocklist.forgotten_file(store))
    if len(forgotten):
        log.info(
            f"Leaving out the {blocklist.count(forgotten):,} ids that the store has forgotten. "
            "`line-spark readmit` lets them in again."
        )
    return blocklist.union(excluded, forgotten)
