"""What every job does first: start a run, and turn its table into a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from line_spark.errors import InputError
from line_spark.exchange.session import crew_for, require_shared
from line_spark.exchange.tasks import Crew
from line_spark.graph.index import Census, build_graph
from line_spark.graph.parts import Graph
from line_spark.graph.stash import stash_rows
from line_spark.inputs.sources import read_edges
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.settings import Settings
from line_spark.store.catalog import Store
from line_spark.store.runs import Run, running


class Started(NamedTuple):
    run: Run
    crew: Crew
    graph: Graph
    census: Census


@contextmanager
def started_run(
    spark: SparkSession, settings: Settings, edges: DataFrame | None, watch: Stopwatch
) -> Iterator[Started]:
    """A run on the output folder, with the graph of `edges` or else of the settings' table."""
    if not settings.output:
        raise InputError("--output is required.")
    with watch("clean"):
        rows = read_edges(spark, settings) if edges is None else edges
    with running(Store.at(settings.output), settings.work_dir) as run:
        crew = crew_for(spark, run.folder)
        with watch("probe"):
            require_shared(crew, [run.folder, run.store.root])
        with watch("clean"):
            stash = stash_rows(crew.within("graph/rows"), rows, settings)
        with watch("index"):
            graph, census = build_graph(crew.within("graph"), stash, settings)
        log.info(
            f"{census.vertices:,} vertices and {census.edges:,} edges; "
            f"rows dropped: {stash.reasons or 'none'}."
        )
        yield Started(run, crew, graph, census)
