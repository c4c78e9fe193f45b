"""Scoring trials on edges that are held out from all of them."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.analysis.catalogue import Catalogue
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.hold_out import before_the_latest, is_held_pair, rankable
from line_spark.analysis.link_sample import LinkSample, cached, sample_links
from line_spark.analysis.link_scores import Scorer
from line_spark.analysis.links import default_users
from line_spark.analysis.measures import measure
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, reading, require
from line_spark.inputs.relations import Edges, RelationTable
from line_spark.inputs.times import microseconds, moment_at, selected, time_of
from line_spark.parsers import instant
from line_spark.preprocess.validate import clean_arcs
from line_spark.schema import Relation
from line_spark.search.questions import relations_like
from line_spark.tuning.gains import Score

_FEWEST_USERS = 60  # in both halves together


@dataclass(frozen=True)
class Split:
    """The rows to train on, and the arcs to predict."""

    past: Edges
    held: DataFrame  # as `clean_arcs` gives them
    relation: str | None
    as_of: str | None  # in a split by time, the end of the past

    @classmethod
    def of(cls, edges: Edges, relation: str | None, share: float) -> "Split":
        """Of one relation, or of all if they join the same two types."""
        alike = relations_like(edges.schema, relation)
        tested = alike[:1] if relation else alike
        with reading("the edges"):
            if all(_table_of(edges, each).settings.time_col for each in tested):
                return _by_time(edges, tested, relation, share)
            return _by_pair(edges, tested, relation, share)


def _by_time(edges: Edges, tested: list[Relation], relation: str | None, share: float) -> Split:
    """The past is what a run with an earlier --as-of reads, with its window and its half-life."""
    parts = [_part(edges, each) for each in tested]
    times = _union(
        [selected(rows, own).select(time_of(rows, own).alias("time")) for rows, own in parts]
    )
    last_kept, last = times.agg(before_the_latest(F.col("time"), share), F.max("time")).collect()[0]
    if last is None:
        raise InputError("There is no row to hold out. Check --where, --window and --as-of.")
    end = moment_at(min(last_kept + 1, last))  # the last day may have more than the share
    held = [
        clean_arcs(rows.where(time_of(rows, own) >= microseconds(end)), own) for rows, own in parts
    ]
    as_of = instant(end)
    tables = [replace(each, settings=replace(each.settings, as_of=as_of)) for each in edges.tables]
    return Split(replace(edges, tables=tables), _union(held), relation, as_of)


def _by_pair(edges: Edges, tested: list[Relation], relation: str | None, share: float) -> Split:
    tables, names, held = list(edges.tables), [table.name for table in edges.tables], []
    for each in tested:
        (rows, own), place = _part(edges, each), names.index(_table_of(edges, each).name)
        held.append(clean_arcs(rows.where(is_held_pair(rows, own, share)), own))
        is_held = _is_of(tables[place], each) & is_held_pair(rows, own, share)
        tables[place] = replace(tables[place], rows=tables[place].rows.where(~is_held))
    return Split(replace(edges, tables=tables), _union(held), relation, None)


def _table_of(edges: Edges, relation: Relation) -> RelationTable:
    return edges.table_of(edges.schema.relations.index(relation))


def _is_of(table: RelationTable, relation: Relation) -> Column:
    if not (name := table.settings.relation_col):
        return F.lit(True)
    labels = column(require(table.rows, name, "--relation-col")).cast("string")
    return labels.eqNullSafe(relation.name)


def _part(edges: Edges, relation: Relation) -> tuple[DataFrame, Settings]:
    """One relation's rows, and how to read them as a graph of their own."""
    table = _table_of(edges, relation)
    settings = replace(
        table.settings,
        bipartite=not relation.within_type,
        directed=relation.directed,
        min_degree=1,
        half_life=None,  # an old row is still a link, however light
    )
    return table.rows.where(_is_of(table, relation)), settings


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.union(other), frames)


class LinkScoring:
    """NDCG of what `recommend` would rank first, or else of the nearest by cosine."""

    def __init__(self, split: Split, first: Embeddings, k: int, max_users: int | None) -> None:
        """`first` is any trial's version."""
        self._relation, self._k = split.relation, k
        relations = relations_like(split.past.schema, split.relation)
        with reading("the edges"):
            sample = _sample(split, relations, max_users or default_users(first, relations[0]))
        users = np.random.default_rng(0).permutation(sample.users.to_numpy())
        if len(users) < _FEWEST_USERS:
            raise InputError(
                f"Only {len(users)} vertices have a held-out edge to score, and it takes "
                f"{_FEWEST_USERS} to compare settings. Raise --hold-out or --max-users."
            )
        self._halves = sample.of_users(users[0::2]), sample.of_users(users[1::2])
        columns = "query . target" if first.version.settings.links else "the cosine of vector"
        self.measure = f"NDCG@{k} of {columns}"
        self.column = "target" if first.version.settings.links else "vector"
        which = f"edges from {split.as_of[:19]} on" if split.as_of else "held-out edges"
        self.held_out = f"half of {len(users):,} vertices with {len(sample.tested):,} {which}"

    def score(self, model: Embeddings, confirming: bool) -> Score:
        question = Scorer.of(model, "trial", self._relation).question
        catalogue = Catalogue(model, question, self._halves[confirming], self._k, "trial")
        ndcg = measure(catalogue.task, catalogue.rank(question)).ratios["ndcg"]
        return Score(ndcg.value, ndcg.influences)


def _sample(split: Split, relations: list[Relation], users: int) -> LinkSample:
    held = split.held
    if relations[0].symmetric:  # at both its ends, an edge would count twice and be in both halves
        held = held.where(F.xxhash64("src", "dst") < F.xxhash64("dst", "src"))
    by_name = [
        clean_arcs(*_part(split.past, each)).withColumn("relation", F.lit(number))
        for number, each in enumerate(relations)
    ]
    with cached(_union(by_name)) as past:
        earlier = past.drop("relation")
        parts = {
            each.name: past.where(F.col("relation") == number).drop("relation")
            for number, each in enumerate(relations)
            if split.relation  # the others give bonuses
        }
        own = parts[split.relation] if split.relation else None
        with rankable(held, earlier, earlier if own is None else own, relations[0]) as tested:
            return sample_links(tested, earlier, own, relations, users, parts)
