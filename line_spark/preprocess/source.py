"""The table that a training run reads, and the vertices that it leaves out."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.inputs.columns import reading
from line_spark.inputs.sources import absolute_address, edge_table
from line_spark.preprocess import exclusions
from line_spark.spark.tasks import TaskRunner
from line_spark.store.catalog import Store
from line_spark.store.manifest import Snapshot
from line_spark.store.publishing import Draft


@dataclass(frozen=True)
class Source:
    rows: DataFrame
    address: str | None  # None for a DataFrame
    snapshot: Snapshot | None
    excluded: pa.Table  # by this version
    blocked: pa.Table  # those, and what the store has forgotten


def open_source(
    tasks: TaskRunner, settings: Settings, draft: Draft, edges: DataFrame | None
) -> Source:
    progress = tasks.progress
    with (
        progress.stage("clean"),
        progress.job("open the table"),
        reading(settings.edges or "the edges"),
    ):
        table = edge_table(tasks.spark, settings, edges, draft.snapshot)
        rows = table.rows
        address = absolute_address(settings.edges, rows) if edges is None else None
        earlier = draft.version if draft.version.is_complete else draft.parent
        excluded = exclusions.excluded_from_training(rows, settings, earlier)
    blocked = exclusions.with_forgotten(Store.holding(draft.version), excluded)
    return Source(rows, address, table.snapshot, excluded, blocked)
