"""From a table's rows to a graph: validate, index, sum repeated pairs, and build the lists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from line_spark.config import Settings
from line_spark.inputs.relations import Edges
from line_spark.log import log
from line_spark.preprocess.adjacency import MOST_VERTICES, build_lists, require_at_most
from line_spark.preprocess.aggregate import sum_pairs
from line_spark.preprocess.freshness import RowTimes
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ingest import ingest
from line_spark.preprocess.shares import scales_for, shares_of
from line_spark.preprocess.vertex_index import index_vertices
from line_spark.schema import Schema
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import Totals
from line_spark.store.manifest import RelationSummary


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
    id_types: dict[str, str]  # by named type
    schema: Schema
    relations: dict[str, RelationSummary]

    @property
    def fingerprint(self) -> str:
        """The same for the same pairs and weights, however they were ordered or split."""
        pairs = f"{self.id_type}-{self.totals.edges}-{self.checksum:016x}"
        if len(self.relations) == 1 and not self.id_types:
            return pairs
        return f"{pairs} {self.schema} {[round(each.share, 6) for each in self.relations.values()]}"


def prepare_graph(
    tasks: TaskRunner,
    edges: Edges,
    settings: Settings,
    blocked: pa.Table | None = None,
    scales: np.ndarray | None = None,
) -> tuple[Graph, GraphStats]:
    """The graph of some rows, without the blocked vertices. `scales` overrule the shares."""
    temporary, schema = tasks.within("rows"), edges.schema
    with tasks.progress.stage("clean"):
        ingested = ingest(temporary, edges, settings, blocked)
    with tasks.progress.stage("index"):
        index = index_vertices(temporary, ingested.chunks)
        require_at_most(index.count, MOST_VERTICES, "vertices")
        tables = map(edges.table_of, range(len(schema.relations)))
        transforms = [table.settings.weight_transform for table in tables]
        pairs = sum_pairs(temporary, ingested.chunks, index, transforms)
        counts = np.sum([each.counts for each in pairs], axis=0)
        weights = np.sum([each.weights for each in pairs], axis=0)
        given = {each.name: each.share for each in settings.relations if each.share}
        shares = shares_of(schema, counts, given)
        scales = scales_for(shares, weights) if scales is None else scales
        graph, degrees = build_lists(tasks, index, pairs, schema, scales, settings.dim)
        temporary.folder.delete()
    totals, rows = Totals(index.count, int(counts.sum()), float(weights.sum())), ingested.counts()
    summaries = map(RelationSummary, *(each.tolist() for each in (counts, weights, shares, scales)))
    relations = dict(zip(schema.names, summaries, strict=True))
    log.info(
        f"{totals.vertices:,} vertices and {totals.edges:,} edges; "
        f"rows dropped: {rows.reasons or 'none'}."
    )
    for name, each in relations.items() if len(relations) > 1 else []:
        log.info(
            f"The relation '{name}' has {each.edges:,} edges, and a share of {each.share:.1%}."
        )
    return graph, GraphStats(
        id_type=edges.id_types.common,
        rows=rows.rows.total(),
        dropped=rows.dropped,
        without_edges=index.without_edges,
        totals=totals,
        checksum=sum(each.checksum for each in pairs) % 2**64,
        degrees=degrees,
        times=ingested.times,
        id_types=edges.id_types.by_type,
        schema=schema,
        relations=relations,
    )
