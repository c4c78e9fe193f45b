"""Scoring versions and baselines on a sample of links. It needs no Spark."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from line_spark.analysis import baselines
from line_spark.analysis.catalogue import Catalogue
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.link_sample import LinkSample
from line_spark.analysis.measures import measure
from line_spark.analysis.scores import LinkEvaluation
from line_spark.errors import InputError
from line_spark.log import log
from line_spark.records import take
from line_spark.search.questions import LinkQuestion, best_links, similar_links

LEAK_SHARE = 0.2  # of the test links, above which having been trained on is worth a warning


class Scorer(NamedTuple):
    name: str
    model: Embeddings
    question: LinkQuestion  # which columns score a link

    @classmethod
    def of(
        cls, model: Embeddings, name: str, relation: str | None = None, history: bool = True
    ) -> "Scorer":
        """By link vectors, or else by cosine."""
        return cls(name, model, best_links(model.version, relation, history))

    @classmethod
    def by_cosine(cls, model: Embeddings, name: str) -> "Scorer":
        """Only for a graph with one kind of vertex."""
        return cls(name, model, similar_links(model.version))


def score_links(scorers: Sequence[Scorer], sample: LinkSample, k: int) -> LinkEvaluation:
    """One scorer or two. The baselines choose among the first one's candidates."""
    own = sample.by_relation.get(scorers[0].question.relation or "", sample.history)
    repeated = sample.tested.among(own)
    if repeated.all():
        raise InputError(
            "Every test link is also among the earlier rows, so the test would show nothing.\n"
            "Give later edges. If the training table has grown since, choose its rows of that "
            "time with --edges and --where."
        )
    firsts = {scorer.model: scorer for scorer in reversed(scorers)}
    catalogues = {
        model: Catalogue(model, each.question, sample, k, each.name)
        for model, each in firsts.items()
    }
    ranked = [catalogues[scorer.model] for scorer in scorers]
    for catalogue in ranked:
        if not catalogue.coverage.links:
            raise InputError(
                f"No test link is new and joins two vertices of '{catalogue.name}'. Check that the "
                "test has the same kind of ids, and that its two columns are not swapped."
            )
    first, has_history = ranked[0], not sample.history.among(sample.left_out).all()
    with ThreadPoolExecutor() as pool:
        popular = pool.submit(baselines.most_popular, first)
        counts = {
            "most popular": popular,
            "own history": pool.submit(baselines.own_history, first) if has_history else popular,
            "common neighbours": pool.submit(baselines.common_neighbours, first),
        }
        measures = [
            measure(catalogue.task, catalogue.rank(scorer.question))
            for scorer, catalogue in zip(scorers, ranked, strict=True)
        ]
    distinct = list(dict.fromkeys(ranked))
    return LinkEvaluation(
        k=k,
        test_users=sample.test_users,
        users=len(sample.users),
        items=len(np.unique(sample.tested.dst)),
        links=len(sample.tested),
        repeated_links=int(repeated.sum()),
        left_out_links=int(sample.tested.among(sample.left_out).sum()),
        scores=[each.scores(scorer.name) for scorer, each in zip(scorers, measures, strict=True)],
        difference=measures[0].minus(measures[1], "difference") if len(scorers) > 1 else None,
        baselines=[
            measure(first.task, each.result()).scores(name) for name, each in counts.items()
        ],
        coverage=[catalogue.coverage for catalogue in distinct],
        warnings=_leaks(distinct, sample, repeated),
    )


def _leaks(catalogues: Sequence[Catalogue], sample: LinkSample, repeated: np.ndarray) -> list[str]:
    warnings = []
    if repeated.mean() > LEAK_SHARE:
        warnings.append(
            f"{repeated.mean():.0%} of the test links are also among the earlier rows. Unless "
            "links do repeat that often, the test overlaps the training rows."
        )
    new = take(sample.tested, np.flatnonzero(~sample.tested.among(sample.history)))
    for catalogue in catalogues:
        if (share := catalogue.share_trained_on(new)) > LEAK_SHARE:
            warnings.append(
                f"'{catalogue.name}' was trained on about {share:.0%} of the test links that are "
                "not among the earlier rows, so its scores are too high."
            )
    for warning in warnings:
        log.warning(warning)
    return warnings
