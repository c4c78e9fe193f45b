"""The tuning job: read the graph, hold out what is to be scored, search, and clear up."""

import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.analysis.hold_out import require_few_vertices
from line_spark.analysis.labels import MOST_LABELLED
from line_spark.analysis.links import require_limits
from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.features.stages import open_for_training
from line_spark.fs import Location
from line_spark.inputs.features import FeatureTable
from line_spark.inputs.in_memory import is_path
from line_spark.inputs.local import read_local
from line_spark.parsers import duration, duration_of, now, parse_all, real, whole
from line_spark.preprocess.source import Source, open_source
from line_spark.spark.session import task_runner
from line_spark.spark.storage import require_shared
from line_spark.store.catalog import Store
from line_spark.store.outputs import require_place_for_store
from line_spark.store.publishing import Draft
from line_spark.tuning.changes import GraphTraits, changes_from, tunable
from line_spark.tuning.config_file import has_credentials, portable
from line_spark.tuning.graphs import PreparedGraphs
from line_spark.tuning.label_scoring import LabelScoring
from line_spark.tuning.link_scoring import LinkScoring, Split
from line_spark.tuning.result import FEWEST_RUNS, Tuning
from line_spark.tuning.search import Search
from line_spark.tuning.trials import Scoring, TrialRunner

_HOLD_OUT = 0.2
_K = 100  # a long list tells settings apart on far fewer edges than the top ten do
_PARSERS = {
    "budget": duration,
    "max_trials": whole(1),
    "min_gain": real(0, 1),
    "hold_out": real(0.001, 0.999),
    "max_labelled": whole(2),
}


def tune(
    spark: SparkSession,
    given: Mapping[str, Any],
    edges: DataFrame | None = None,
    *,
    labels: Any = None,
    budget: str | timedelta = "10min",
    max_trials: int = 20,
    min_gain: float = 0.01,
    keep: Collection[str] = (),
    relation: str | None = None,
    hold_out: float | None = None,
    k: int | None = None,
    max_users: int | None = None,
    side: str | None = None,
    max_labelled: int | None = None,
) -> Tuning:
    """Try changes to the given settings, and keep only a gain that is confirmed. No store is touched.

    given: `train`'s settings by their names in a config file.
    edges: the rows, unless the settings name a table.
    labels: a table with `id` and `label` to score on; else some edges are held out.
    budget: the time for all of it, such as "90s" or "2h".
    max_trials: the most settings to try, with the given ones.
    min_gain: the least gain that counts, as a share of the score.
    keep: options that must stay as they are, such as "dim".
    relation, hold_out, k, max_users: for edges. The relation to predict, the share to hold out
        (0.2), the length of each list (100), and the most sources to score.
    side, max_labelled: for labels. The type that they are of, and the most vertices to score.
    """
    started, settings = time.monotonic(), Settings.parse(given)
    budget = f"{budget.total_seconds():.3f}s" if isinstance(budget, timedelta) else budget
    numbers = budget, max_trials, min_gain, hold_out, max_labelled
    parse_all(dict(zip(_PARSERS, numbers, strict=True)), _PARSERS, flag)
    options = tunable(labels is None and settings.links, [keep] if isinstance(keep, str) else keep)
    if labels is None:
        _refuse("needs --labels", side=side, max_labelled=max_labelled)
        require_limits(k := _K if k is None else k, max_users)
    else:
        for_edges = {"relation": relation, "hold_out": hold_out, "top": k, "max_users": max_users}
        _refuse("has no effect with --labels", **for_edges)
        _require_readable(labels)

    def seconds_left() -> float:
        return duration_of(budget).total_seconds() - (time.monotonic() - started)

    with _scratch(settings, labels) as folder:
        settings = dated = _for_trials(settings)
        source, features = _open(spark, folder, settings, edges)
        scoring_for: Callable[[Embeddings], Scoring]
        if labels is None:
            split = Split.of(source.edges, relation, hold_out or _HOLD_OUT)
            source = replace(source, edges=split.past)
            settings = replace(settings, as_of=split.as_of or settings.as_of)
            scoring_for = partial(LinkScoring, split, k=k or _K, max_users=max_users)
        else:
            most = max_labelled or MOST_LABELLED
            scoring_for = partial(LabelScoring, labels, side=side, most=most)
        graphs = PreparedGraphs(spark, folder / "graphs", settings, source, features)
        if labels is None:
            require_few_vertices(graphs.given.stats.totals.vertices)
        _require_time(graphs.likely_plan(settings).duration.total, seconds_left())
        traits = GraphTraits.of(graphs.given.stats, graphs.given.graph.arcs, dated)
        runner = TrialRunner(spark, folder / "runs", graphs, scoring_for)
        steps = partial(changes_from, graph=traits, options=options)
        found = Search(runner, settings, steps, seconds_left, min_gain).run(max_trials)
    assert runner.scoring
    return Tuning(
        verdict=found.verdict,
        changes=found.changes,
        config=portable({**given, **found.changes}),
        measure=runner.scoring.measure,
        held_out=runner.scoring.held_out,
        trials=found.trials,
        confirmation=found.confirmation,
        untried=found.untried,
        seconds=time.monotonic() - started,
        warnings=["The config has the addresses without their credentials."]
        * has_credentials(given),
    )


def _refuse(reason: str, **values: object) -> None:
    for name, value in values.items():
        if value is not None:
            raise InputError(f"{flag(name)} {reason}. Leave it out.")


def _require_readable(labels: Any) -> None:
    """Now, and not after the first trial."""
    require_analysis()
    if is_path(labels):
        read_local(os.fspath(labels), "string", ["label"])


def _require_time(a_run: float, left: float) -> None:
    if a_run > left:
        raise InputError(
            f"One run would take at least {a_run:,.0f} s, and reading the graph has left "
            f"{max(0, left):,.0f} s of --budget. Allow for {FEWEST_RUNS} runs or more, or tune on "
            "a part of the graph with --where."
        )


@contextlib.contextmanager
def _scratch(settings: Settings, labels: Any) -> Iterator[Location]:
    inputs = [*settings.inputs, os.fspath(labels) if is_path(labels) else None]
    folder = Location.of(settings.work_dir or tempfile.gettempdir()) / f"tune-{uuid.uuid4().hex}"
    if not folder.replaces_atomically:  # each run writes a store there
        raise InputError("tune needs a --work-dir on s3://, gs:// or a shared mount.")
    require_place_for_store(folder, settings.work_dir, inputs)
    try:
        if folder.is_local and not settings.work_dir:  # others on this machine may not read the ids
            os.mkdir(folder.path, 0o700)
        yield folder
    finally:
        folder.delete()


def _for_trials(settings: Settings) -> Settings:
    """With nothing that leads to the user's store or tables, and with one clock for all runs."""
    without_store = replace(settings, work_dir=None, **Settings().group("Store"))
    return replace(without_store, as_of=settings.as_of or now())


def _open(
    spark: SparkSession, folder: Location, settings: Settings, edges: DataFrame | None
) -> tuple[Source, FeatureTable | None]:
    draft = Draft(Store(folder).version("none"), str(settings.as_of), parent=None, snapshots={})
    with task_runner(spark, folder, settings.task_memory) as tasks:
        source = open_source(tasks, settings, draft, edges)
        features = open_for_training(tasks, settings, draft)
        try:
            require_shared(tasks, [folder])
        except InputError:
            raise InputError(
                f"The executors cannot use {folder.parent}. Give a --work-dir that every machine "
                "sees: s3://, gs:// or a shared mount."
            ) from None
    return source, features
