"""Scoring a stored version on later edges."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from line_spark.analysis import link_sample
from line_spark.analysis.comparison import named
from line_spark.analysis.earlier_rows import EarlierRows
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.link_sample import sample_links
from line_spark.analysis.link_scores import Scorer, score_links
from line_spark.analysis.scores import LinkEvaluation
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from line_spark.inputs.in_memory import is_path, rows_like
from line_spark.inputs.like_version import LinkTable, for_existing_links
from line_spark.inputs.workspace import Workspace
from line_spark.python_calls import python_call, settings_as_parameters, taking
from line_spark.schema import Relation
from line_spark.store.manifest import is_hashed
from line_spark.store.version import Version

MOST_K = 1_000
MOST_USERS, FEW_USERS, MOST_SCORES = 100_000, 2_000, 2 * 10**9
# How a table is read, as against which of its rows are.
_READING = (
    "format",
    "header",
    "delimiter",
    "null_value",
    "id_type",
    "src_col",
    "dst_col",
    "relation_col",
)
_UNUSED = ("exclude_ids", "max_null_share")
_OPTIONS = [name for name in Settings().group("Input") if name not in _UNUSED]


@taking(settings_as_parameters(_OPTIONS))
@python_call
def evaluate_links(
    model: Embeddings,
    test: Any,
    *,
    k: int = 10,
    relation: str | None = None,
    history: bool = True,
    against: Embeddings | None = None,
    test_where: str | None = None,
    leave_out: str | None = None,
    edges: Any = None,
    max_users: int | None = None,
    spark: SparkSession | None = None,
    work_dir: str | None = None,
    **options: Any,
) -> LinkEvaluation:
    """Rank every candidate for each user in `test`, as `recommend` would, and score the ranks.

    test: later edges, as a path or in any other form that `LINE.fit` takes.
    relation: the one to predict. Only its rows are tested, and by default left out.
    history: whether a pair in another relation gets its bonus.
    against: another version, which is scored on the same users and the same earlier rows.
    test_where: SQL condition for the test rows.
    leave_out: SQL condition for the earlier rows that may not be recommended; else all.
    edges: the earlier rows; else those that `model` was trained on.
    max_users: score a sample of this many; else as many as is quick.
    work_dir: where executors can read a copy of a table in memory.
    options: input options. `where` and the others that choose rows are for the earlier rows.
        `src_col` and the others that say how to read are for `test` and `edges`.
    """
    require_limits(k, max_users)
    version, models = model.version, named(model, against)
    scorers = [Scorer.of(each, name, relation, history) for name, each in models.items()]
    relations = scorers[0].question.relations
    is_needed = edges is not None or is_hashed(version.manifest.settings.get("where"))
    if options.get("where") and not is_needed:
        raise InputError(
            "--where chooses the earlier rows, so give --edges with it. "
            "To choose the test rows, use --test-where."
        )
    how = {name: value for name, value in options.items() if name in _READING}
    which = {name: value for name, value in options.items() if name not in _READING}
    # Each row as it is written: its source is the user.
    arcs = [replace(each, directed=True) for each in relations]
    test, edges = (rows_like(version, each, relation, how) for each in (test, edges))
    test_tables = _tables(version, test, how | {"where": test_where}, arcs)
    tables = _tables(version, edges, which if edges is None else options, relations)
    paths = [each.settings.edges for each in (*test_tables, *tables)]
    workspace = Workspace(spark, work_dir) if spark else Workspace.of(work_dir, test, edges, *paths)
    spark = workspace.spark
    with reading(" or ".join(map(str, dict.fromkeys(paths)))):
        later = EarlierRows.open(spark, version.schema, test_tables, _frame(workspace, test))
        earlier = EarlierRows.open(spark, version.schema, tables, _frame(workspace, edges))
        scored = {relation, *(name for each in scorers for name in each.question.bonuses)}
        by_relation = {
            each.name: earlier.of_relation(each.name) for each in relations if each.name in scored
        }
        sample = sample_links(
            later.of_relation(relation) if relation else later.arcs(),
            earlier.arcs(),
            earlier.arcs(leave_out) if leave_out else by_relation.get(relation or ""),
            relations,
            max_users or default_users(model, relations[0]),
            by_relation,
        )
    return score_links(scorers, sample, k)


def require_limits(k: int, max_users: int | None) -> None:
    if not 1 <= k <= MOST_K:
        raise InputError(f"k must be from 1 to {MOST_K:,}, not {k}.")
    if max_users is not None and not 1 <= max_users < 2**31:
        raise InputError(f"The number of users must be from 1 to 2 billion, not {max_users}.")


def default_users(model: Embeddings, relation: Relation) -> int:
    """Each user is scored against every candidate, and a large graph is collected only near them."""
    arcs = model.version.manifest.edges * (1 + relation.symmetric)
    if arcs > link_sample.MOST_ARCS:
        return FEW_USERS
    candidates = max(1, (model.sides == relation.target).sum())
    return int(np.clip(MOST_SCORES // candidates, FEW_USERS, MOST_USERS))


def _tables(
    version: Version, table: Any, options: Mapping[str, Any], relations: list[Relation]
) -> list[LinkTable]:
    address = table if table is None or is_path(table) else "a DataFrame"
    return for_existing_links(version, {**options, "edges": address}, relations)


def _frame(workspace: Workspace, table: Any) -> DataFrame | None:
    return None if table is None or is_path(table) else workspace.frame(table)
