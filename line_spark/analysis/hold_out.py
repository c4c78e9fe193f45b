"""Link prediction, on edges that are held out before training."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.link_sample import LinkSample, cached, sample_links
from line_spark.analysis.link_scores import Scorer, score_links
from line_spark.analysis.links import default_users, require_limits
from line_spark.analysis.scores import LinkEvaluation
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.columns import quoted, reading, require
from line_spark.pipeline import train
from line_spark.preprocess.validate import clean_arcs, standard_ends
from line_spark.schema import Relation

MOST_VERTICES = 5_000_000


def evaluate_hold_out(
    rows: DataFrame,
    settings: Settings,
    share: float = 0.1,
    k: int = 10,
    max_users: int | None = None,
) -> LinkEvaluation:
    """Train on the rest into a throwaway store, and rank the held-out edges."""
    require_limits(k, max_users)
    require_one_relation(settings)
    with reading(settings.edges or "the edges"):
        past, future = _split(rows, settings, share)
        settings = replace(
            settings,
            where=None,
            time_col=None,
            link_vectors=True,
            gate="off",
            output_table=None,
            no_publish=False,
        )
        _require_few_vertices(past, settings)
    with tempfile.TemporaryDirectory() as local:
        store = Location.of(settings.work_dir or local) / f"evaluate-{uuid.uuid4().hex}"
        try:
            version = train(rows.sparkSession, replace(settings, output=store.address), past)
            model = Embeddings(version)
            relation = version.schema.relation(None)
            users = max_users or default_users(model, relation)
            sample = _sample(past, future, settings, relation, users)
            scorers = [Scorer.of(model, "query . target")]
            if not settings.bipartite:
                scorers.append(Scorer.by_cosine(model, "cosine of vector"))
            return score_links(scorers, sample, k)
        finally:
            store.delete()


def require_one_relation(settings: Settings) -> None:
    if settings.relations or settings.relation_col:
        raise InputError(
            "evaluate --edges does not take relations. Train on the earlier rows, and then run "
            "evaluate STORE --test PATH --relation NAME."
        )


def _split(rows: DataFrame, settings: Settings, share: float) -> tuple[DataFrame, DataFrame]:
    rows = rows.where(settings.where) if settings.where else rows
    if settings.time_col:
        text = f"cast({quoted(require(rows, settings.time_col, '--time-col'))} as string)"
        time = F.expr(
            f"coalesce(try_cast({text} as double), double(try_cast({text} as timestamp)))"
        )
        last_kept = rows.agg(before_the_latest(time, share)).collect()[0][0]
        held = F.coalesce(time > last_kept, F.lit(False))
    else:
        held = is_held_pair(rows, settings, share)
    return rows.where(~held), rows.where(held)


def before_the_latest(time: Column, share: float) -> Column:
    """An aggregate: the time that this share of the rows come after."""
    return F.percentile_approx(time, 1 - share, 100_000)


def is_held_pair(rows: DataFrame, settings: Settings, share: float) -> Column:
    """By a hash of the pair, so that a repeated or reversed row cannot leak."""
    ends = standard_ends(rows, settings)
    if not (settings.directed or settings.bipartite):
        ends = F.least(*ends), F.greatest(*ends)
    return F.pmod(F.xxhash64(*ends, F.lit(settings.seed)), F.lit(10**6)) < share * 10**6


def _sample(
    past: DataFrame, future: DataFrame, settings: Settings, relation: Relation, users: int
) -> LinkSample:
    earlier, held = clean_arcs(past, settings), clean_arcs(future, replace(settings, min_degree=1))
    with rankable(held, earlier, earlier, relation) as tested:
        return sample_links(tested, earlier, None, [relation], users, {})


@contextmanager
def rankable(
    held: DataFrame, earlier: DataFrame, left_out: DataFrame, relation: Relation
) -> Iterator[DataFrame]:
    """The split is ours, so arcs that it has made impossible to rank must not count as misses."""
    held = held.join(left_out, ["src", "dst"], "anti")
    for end in ("src", "dst"):
        trained = F.explode(F.array("src", "dst")) if relation.within_type else F.col(end)
        held = held.join(earlier.select(trained.alias(end)), end, "semi")
    with cached(held):
        if held.isEmpty():
            raise InputError(
                "No held-out edge is new and joins two trained vertices. Raise --hold-out."
            )
        yield held


def _require_few_vertices(rows: DataFrame, settings: Settings) -> None:
    ends = F.posexplode(F.array(*standard_ends(rows, settings))).alias("side", "id")
    vertex = ["side", "id"] if settings.bipartite else ["id"]
    require_few_vertices(rows.select(ends).select(vertex).dropna().distinct().count())


def require_few_vertices(count: int) -> None:
    if count > MOST_VERTICES:
        raise InputError(
            f"Link evaluation takes up to {MOST_VERTICES:,} vertices, and this graph has "
            f"{count:,}. Sample it with --where."
        )
