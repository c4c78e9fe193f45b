"""Link prediction, on edges that are held out before training."""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.ranking import link_measures, scored_blocks
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.columns import quoted, reading, require
from line_spark.pipeline import train
from line_spark.preprocess.validate import clean_arcs, standard_ends

MOST_QUERIES, MOST_VERTICES = 2_000, 5_000_000


def evaluate_links(
    rows: DataFrame,
    settings: Settings,
    share: float,
    k: int,
    scratch: Location,
) -> list[dict[str, Any]]:
    """Train on the rest into a throwaway store, and rank the held-out edges."""
    time_col = settings.time_col
    with reading(settings.edges or "the edges"):
        rows = rows.where(settings.where) if settings.where else rows
        settings = replace(
            settings,
            where=None,
            time_col=None,
            link_vectors=True,
            gate="off",
            output_table=None,
            no_publish=False,
        )
        source, target = standard_ends(rows, settings)
        if time_col:
            name = quoted(require(rows, time_col, "--time-col"))
            text = f"cast({name} as string)"
            time = F.expr(
                f"coalesce(try_cast({text} as double), double(try_cast({text} as timestamp)))"
            )
            held = time > rows.agg(F.percentile_approx(time, 1 - share, 100_000)).collect()[0][0]
        else:  # by pair, so that a repeated or reversed row cannot leak
            ends = (
                (source, target)
                if settings.directed or settings.bipartite
                else (F.least(source, target), F.greatest(source, target))
            )
            held = F.pmod(F.xxhash64(*ends, F.lit(settings.seed)), F.lit(10**6)) < share * 10**6
        held = F.coalesce(held, F.lit(False))
        past, future = rows.where(~held), rows.where(held)
        _require_few_vertices(past, settings)
    store = scratch / f"evaluate-{uuid.uuid4().hex}"
    try:
        embeddings = Embeddings(
            train(rows.sparkSession, replace(settings, output=store.address), past)
        )
        tested = clean_arcs(future, replace(settings, min_degree=1))
        asked = tested.select("src").distinct().orderBy(F.xxhash64("src")).limit(MOST_QUERIES)
        known, tested = (
            arcs.join(asked, "src", "semi").distinct().toPandas()
            for arcs in (clean_arcs(past, settings), tested)
        )
        return rank_links(embeddings, known, tested, k)
    finally:
        store.delete()


def _require_few_vertices(rows: DataFrame, settings: Settings) -> None:
    ends = F.posexplode(F.array(*standard_ends(rows, settings))).alias("side", "id")
    vertex = ["side", "id"] if settings.bipartite else ["id"]
    if (count := rows.select(ends).select(vertex).dropna().distinct().count()) > MOST_VERTICES:
        raise InputError(
            f"Link evaluation takes up to {MOST_VERTICES:,} vertices, and this graph has "
            f"{count:,}. Sample it with --where."
        )


def rank_links(
    embeddings: Embeddings, known: pd.DataFrame, tested: pd.DataFrame, k: int
) -> list[dict[str, Any]]:
    """The measures of each score, over tested arcs (src, dst) that are new and have known ends."""
    count, two_sided = len(embeddings.ids), embeddings.version.settings.bipartite

    def keys(arcs: pd.DataFrame) -> np.ndarray:
        arcs = arcs[embeddings.has(arcs["src"], "src") & embeddings.has(arcs["dst"], "dst")]
        return embeddings.rows(arcs["src"], "src") * count + embeddings.rows(arcs["dst"], "dst")

    old = keys(known)
    sources, targets = np.divmod(np.setdiff1d(keys(tested), old), count)
    if not len(sources):
        raise InputError(
            "No held-out edge is new and joins two trained vertices. Raise --hold-out."
        )
    queries, askers = np.unique(sources, return_inverse=True)
    candidates = np.flatnonzero(embeddings.sides == two_sided)
    if not two_sided:
        old = np.concatenate([old, queries * (count + 1)])
    old = old[np.isin(old // count, queries)]
    masked = np.searchsorted(queries, old // count), np.searchsorted(candidates, old % count)
    held = askers, np.searchsorted(candidates, targets)
    scorers = {
        "query . target": ("query", "target"),
        "cosine of vector": ("vector", "vector"),
        "degree only": ("degree", "degree"),
    }
    results = []
    for name, (query, target) in scorers.items():
        if not (two_sided and query == "vector"):
            left, right = (
                embeddings.column(query, rows=queries),
                embeddings.column(target, rows=candidates),
            )
            blocks = scored_blocks(
                left.reshape(len(left), -1), right.reshape(len(right), -1), masked
            )
            results.append({"score": name, **link_measures(blocks, held, k)})
    return results
