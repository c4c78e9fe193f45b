"""What every job does first: turn its table into a graph."""

import pyarrow as pa
from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.preprocess.adjacency import Census, build_graph
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ingest import stash_rows
from line_spark.spark.session import crew_for, require_shared
from line_spark.spark.tasks import Crew
from line_spark.store.lease import Run


def index_rows(
    run: Run, rows: DataFrame, settings: Settings, blocked: pa.Table, watch: Stopwatch
) -> tuple[Crew, Graph, Census]:
    """The graph of these rows, without the blocked vertices, in the run's work folder."""
    crew = crew_for(rows.sparkSession, run.folder)
    with watch("probe"):
        require_shared(crew, [run.folder, run.store.root])
    with watch("clean"):
        stash = stash_rows(crew.within("graph/rows"), rows, settings, blocked)
    with watch("index"):
        graph, census = build_graph(crew.within("graph"), stash, settings)
    log.info(
        f"{census.vertices:,} vertices and {census.edges:,} edges; "
        f"rows dropped: {stash.reasons or 'none'}."
    )
    return crew, graph, census
