"""The best new links for each vertex, by query . target: an exact search on the executors."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from line_spark.analysis.ranking import scored_blocks, top
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.preprocess.ids import vertex_ids
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.validate import clean_arcs
from line_spark.store.tables import ARROW_IDS, EMBEDDINGS, as_matrix
from line_spark.store.version import Version

MOST_PAIRS = 10**12
_QUERIES_A_TASK = 16_384


def recommend(
    version: Version, edges: DataFrame, settings: Settings, k: int, ids: DataFrame | None
) -> DataFrame:
    """id, rank, recommended and score, leaving out the links in `edges`.

    With --bipartite, sources are recommended targets.
    """
    if not version.settings.links:
        raise InputError(
            "This version has no link vectors. Train with --link-vectors or --bipartite."
        )
    spark, two_sided, id_type = (
        edges.sparkSession,
        version.settings.bipartite,
        version.manifest.id_type,
    )
    vertices = spark.read.parquet((version.folder / EMBEDDINGS).spark_path)
    queries = vertices.where("side = 'src'") if two_sided else vertices
    if ids is not None:
        wanted = ids.select(F.col("id").alias("wanted")).distinct()
        same = F.col("id").cast("string") == F.col("wanted")
        if unknown := wanted.join(queries, same, "anti").limit(3).collect():
            raise InputError(
                f"The version has no vertex {', '.join(repr(row.wanted) for row in unknown)}."
            )
        queries = queries.join(wanted, same, "semi")
    asked = queries.count()
    targets = version.manifest.vertices - (
        vertices.where("side = 'src'").count() if two_sided else 0
    )
    if asked * targets > MOST_PAIRS:
        raise InputError(
            f"{asked:,} vertices times {targets:,} targets is more than the {MOST_PAIRS:.0e} pairs that an "
            "exact search takes. Pass fewer with --ids, or serve the link vectors from an index such as FAISS."
        )
    pairs = clean_arcs(edges, settings)
    queries = queries.select("id", F.col("id").cast("string").alias("src"))
    linked = (
        pairs.join(queries.select("src"), "src", "semi")
        .groupBy("src")
        .agg(F.collect_set("dst").alias("linked"))
    )
    none = F.array().cast("array<string>")
    own = none if two_sided else F.array("src")
    work = queries.join(linked, "src", "left").select(
        "id", F.concat(F.coalesce("linked", none), own).alias("masked")
    )

    def search(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if held := list(batches):
            yield from _search(version, pa.Table.from_batches(held), k).to_batches()

    tasks = max(-(-asked // _QUERIES_A_TASK), min(8, -(-asked * targets // 10**8)), 1)
    return work.repartition(tasks).mapInArrow(
        search, f"id {id_type}, rank int, recommended {id_type}, score float"
    )


def _search(version: Version, work: pa.Table, k: int) -> pa.Table:
    """Streams the targets, keeping each query's best so far."""
    # Spark decodes Parquet's lists slowly, so the vectors are read here.
    queries = Lookup(version, vertex_ids(work["id"], 0)).column(EMBEDDINGS, "query")
    masked = work["masked"].combine_chunks()
    askers, masked_ids = pc.list_parent_indices(masked).to_numpy(), masked.flatten()
    best, scores = (
        np.zeros((len(queries), k), np.int64),
        np.full((len(queries), k), -np.inf, np.float32),
    )
    seen, offset = [], 0
    for part in range(version.parts):
        for batch in version.batches(EMBEDDINGS, part, [*version.id_columns, "target"]):
            if not len(
                batch := batch.filter(pc.field("side") == "dst")
                if version.settings.bipartite
                else batch
            ):
                continue
            places = (
                pc.index_in(masked_ids, batch["id"].cast(masked_ids.type)).fill_null(-1).to_numpy()
            )
            mask = askers[places >= 0], places[places >= 0]
            for first, block in scored_blocks(queries, as_matrix(batch["target"]), mask):
                mine, found = slice(first, first + len(block)), top(block, k)
                pooled = np.hstack([scores[mine], np.take_along_axis(block, found, 1)])
                kept = top(pooled, k)
                best[mine] = np.take_along_axis(np.hstack([best[mine], found + offset]), kept, 1)
                scores[mine] = np.take_along_axis(pooled, kept, 1)
            seen += batch["id"].chunks
            offset += len(batch)
    asker, rank = np.nonzero(np.isfinite(scores))
    recommended = pa.chunked_array(seen, ARROW_IDS[version.manifest.id_type]).take(
        best[asker, rank]
    )
    columns = {"id": work["id"].take(asker), "rank": (rank + 1).astype(np.int32)}
    return pa.table(columns | {"recommended": recommended, "score": scores[asker, rank]})
