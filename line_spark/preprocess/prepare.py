"""From a table's rows to a graph: validate, index, sum repeated pairs, and build the lists."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.log import log
from line_spark.preprocess.adjacency import MOST_VERTICES, build_lists, require_at_most
from line_spark.preprocess.aggregate import sum_pairs
from line_spark.preprocess.freshness import RowTimes
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ingest import ingest
from line_spark.preprocess.vertex_index import index_vertices
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import Totals


@dataclass(frozen=True)
class GraphStats:
    """What became of the user's table."""

    id_type: str
    rows: int
    dropped: dict[str, int]  # rows by reason
    without_edges: int  # vertices that had only dropped rows
    totals: Totals
    checksum: int
    degrees: dict[int, int]  # vertices by their number of neighbours
    times: RowTimes | None

    @property
    def fingerprint(self) -> str:
        """The same for the same pairs and weights, however they were ordered or split."""
        return f"{self.id_type}-{self.totals.edges}-{self.checksum:016x}"


def prepare_graph(
    tasks: TaskRunner, table: DataFrame, settings: Settings, blocked: pa.Table | None = None
) -> tuple[Graph, GraphStats]:
    """The graph of a table's rows, without the blocked vertices."""
    temporary = tasks.within("rows")
    with tasks.progress.stage("clean"):
        ingested = ingest(temporary, table, settings, blocked)
    with tasks.progress.stage("index"):
        index = index_vertices(temporary, ingested.chunks)
        require_at_most(index.count, MOST_VERTICES, "vertices")
        pairs = sum_pairs(temporary, ingested.chunks, index, settings.weight_transform)
        graph, degrees = build_lists(tasks, index, pairs, settings)
        temporary.folder.delete()
    totals = Totals(
        index.count, sum(each.count for each in pairs), sum(each.weight for each in pairs)
    )
    log.info(
        f"{totals.vertices:,} vertices and {totals.edges:,} edges; "
        f"rows dropped: {ingested.reasons or 'none'}."
    )
    return graph, GraphStats(
        id_type=ingested.id_type,
        rows=ingested.rows.total(),
        dropped=ingested.dropped,
        without_edges=index.without_edges,
        totals=totals,
        checksum=sum(each.checksum for each in pairs) % 2**64,
        degrees=degrees,
        times=ingested.times,
    )
