"""Scoring a stored version on later edges."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from line_spark.analysis import link_sample
from line_spark.analysis.comparison import named
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.link_sample import sample_links
from line_spark.analysis.link_scores import Scorer, score_links
from line_spark.analysis.scores import LinkEvaluation
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from line_spark.inputs.lakes import TABLE
from line_spark.inputs.like_version import for_existing_links
from line_spark.inputs.sources import edge_table
from line_spark.preprocess.validate import clean_arcs
from line_spark.spark.session import start_session
from line_spark.store.manifest import is_hashed
from line_spark.store.version import Version

Edges = str | os.PathLike[str] | DataFrame
MOST_K = 1_000
MOST_USERS, FEW_USERS, MOST_SCORES = 100_000, 2_000, 2 * 10**9
# How a table is read, as against which of its rows are.
_READING = ("format", "header", "delimiter", "null_value", "id_type", "src_col", "dst_col")


def evaluate_links(
    model: Embeddings,
    test: Edges,
    *,
    k: int = 10,
    against: Embeddings | None = None,
    test_where: str | None = None,
    leave_out: str | None = None,
    edges: Edges | None = None,
    max_users: int | None = None,
    spark: SparkSession | None = None,
    **options: Any,
) -> LinkEvaluation:
    """Rank every candidate for each user in `test`, as `recommend` would, and score the ranks.

    against: another version, which is scored on the same users and the same earlier rows.
    test_where: SQL condition for the test rows.
    leave_out: SQL condition for the earlier rows that may not be recommended; else all.
    edges: the earlier rows; else those that `model` was trained on.
    max_users: score a sample of this many; else as many as is quick.
    options: input options. `where` and the others that choose rows are for the earlier rows.
        `src_col` and the others that say how to read are for `test` and `edges`.
    """
    require_limits(k, max_users)
    version, models = model.version, named(model, against)
    is_needed = edges is not None or is_hashed(version.manifest.settings.get("where"))
    if options.get("where") and not is_needed:
        raise InputError(
            "--where chooses the earlier rows, so give --edges with it. "
            "To choose the test rows, use --test-where."
        )
    how = {name: value for name, value in options.items() if name in _READING}
    which = {name: value for name, value in options.items() if name not in _READING}
    # Each row as it is written: its source is the user.
    tested_settings = _settings(version, test, how | {"where": test_where})
    tested_settings = replace(tested_settings, directed=True)
    settings = _settings(version, edges, which if edges is None else options)
    spark = spark or _session(test, settings.edges if edges is None else edges)
    with reading(f"{tested_settings.edges} or {settings.edges}"):
        tested = clean_arcs(_rows(spark, test, tested_settings), tested_settings)
        rows = _rows(spark, edges, settings)
        left_out = clean_arcs(rows.where(leave_out), settings) if leave_out else None
        users = max_users or default_users(model)
        sample = sample_links(tested, clean_arcs(rows, settings), left_out, settings, users)
    return score_links([Scorer.of(each, name) for name, each in models.items()], sample, k)


def require_limits(k: int, max_users: int | None) -> None:
    if not 1 <= k <= MOST_K:
        raise InputError(f"k must be from 1 to {MOST_K:,}, not {k}.")
    if max_users is not None and not 1 <= max_users < 2**31:
        raise InputError(f"The number of users must be from 1 to 2 billion, not {max_users}.")


def default_users(model: Embeddings) -> int:
    """Each user is scored against every candidate, and a large graph is collected only near them."""
    settings = model.version.settings
    arcs = model.version.manifest.edges * (1 if settings.directed or settings.bipartite else 2)
    if arcs > link_sample.MOST_ARCS:
        return FEW_USERS
    candidates = max(1, (model.sides == settings.bipartite).sum())
    return int(np.clip(MOST_SCORES // candidates, FEW_USERS, MOST_USERS))


def _settings(version: Version, table: Edges | None, options: Mapping[str, Any]) -> Settings:
    return for_existing_links(
        version, {**options, "edges": "a DataFrame" if isinstance(table, DataFrame) else table}
    )


def _rows(spark: SparkSession, table: Edges | None, settings: Settings) -> DataFrame:
    return edge_table(spark, settings, table if isinstance(table, DataFrame) else None, None).rows


def _session(*tables: Edges | None) -> SparkSession:
    if frames := [table for table in tables if isinstance(table, DataFrame)]:
        return frames[0].sparkSession
    catalog = any(str(table).startswith(TABLE) for table in tables)
    return SparkSession.getActiveSession() or start_session("line-spark evaluate", catalog)
