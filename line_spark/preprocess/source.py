"""The table that a training run reads, and the vertices that it leaves out."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.inputs.relations import Edges, open_edges
from line_spark.preprocess import exclusions
from line_spark.spark.tasks import TaskRunner
from line_spark.store.catalog import Store
from line_spark.store.manifest import Snapshot
from line_spark.store.publishing import Draft


@dataclass(frozen=True)
class Source:
    edges: Edges
    excluded: pa.Table  # by this version
    blocked: pa.Table  # those, and what the store has forgotten

    @property
    def snapshots(self) -> dict[str, Snapshot]:
        return {table.name: table.snapshot for table in self.edges.tables if table.snapshot}


def open_source(
    tasks: TaskRunner, settings: Settings, draft: Draft, given: DataFrame | None
) -> Source:
    earlier = draft.version if draft.version.is_complete else draft.parent
    with tasks.progress.stage("clean"), tasks.progress.job("open the table"):
        schema = earlier.schema if earlier else None
        edges = open_edges(tasks.spark, settings, given, schema, draft.snapshots)
        excluded = exclusions.excluded_from_training(edges, settings, earlier)
    blocked = exclusions.with_forgotten(Store.holding(draft.version), excluded)
    return Source(edges, excluded, blocked)
