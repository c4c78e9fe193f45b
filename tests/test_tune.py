import json
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli
from sklearn.metrics import roc_auc_score

from line_spark import pipeline
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import DivergedError
from line_spark.inputs.relations import open_edges
from line_spark.preprocess.validate import validated_rows
from line_spark.tuning import tune
from line_spark.tuning.changes import GraphTraits, changes_from, tunable
from line_spark.tuning.config_file import as_toml, has_credentials, portable
from line_spark.tuning.gains import Score
from line_spark.tuning.label_scoring import roc_auc
from line_spark.tuning.link_scoring import Split
from line_spark.tuning.search import ScoredRun, Search
from tests.helpers import files_in
from tests.shop import shop

GRAPH = GraphTraits(vertices=1000, arcs=10_000, is_weighted=True, period=None)


@dataclass
class Simulation:
    """Runs whose true score is known, with noise from the users and from the seed, and a clock."""

    truth: object
    world: int = 0
    user_noise: float = 0.005
    seed_noise: float = 0.0
    fails_gate: object = lambda settings: False
    clock: float = 0
    runs: list = field(default_factory=list)

    def run(self, settings, confirming=False):
        self.runs.append(settings)
        self.clock += self.forecast(settings)
        model = [self.world, *repr(self.identity(settings)).encode()]
        luck = np.random.default_rng([*model, settings.seed]).normal(0, self.seed_noise)

        def half(number):
            users = np.random.default_rng([number, *model]).normal(0, self.user_noise, 400)
            return Score(self.truth(settings) + luck + users.mean(), users - users.mean())

        failures = ["it collapsed"] * self.fails_gate(settings)
        return ScoredRun(half(0), half(1) if confirming else None, 1.0, settings.dim, failures)

    def forecast(self, settings, confirming=False):
        return settings.dim / 128

    def identity(self, settings):
        return *(settings.group("Model") | {"seed": 0}).values(), settings.weight_transform

    def search(self, budget=1000, max_trials=20, min_gain=0.01, keep=()):
        steps = partial(changes_from, graph=GRAPH, options=tunable(False, keep))
        return Search(self, Settings(), steps, lambda: budget - self.clock, min_gain).run(
            max_trials
        )


def test_the_search_builds_on_its_winners():
    def truth(settings):
        return 0.3 + 0.1 * (settings.smooth == "off") + 0.1 * np.log2(settings.dim / 128)

    simulation = Simulation(truth)
    found = simulation.search()
    assert (found.verdict, found.changes) == ("improved", {"smooth": "off", "dim": 512})
    assert found.confirmation.gain.value == pytest.approx(0.3, abs=0.05)
    assert len({(simulation.identity(each), each.seed) for each in simulation.runs}) == len(
        simulation.runs
    )
    assert Simulation(truth).search(keep=["--dim"]).changes == {"smooth": "off"}
    assert Simulation(truth).search(min_gain=0.5).changes == {}


@pytest.mark.parametrize("seed_noise", [0, 0.02])
def test_noise_seldom_wins(seed_noise):
    verdicts = [
        Simulation(lambda _: 0.5, world, 0.2, seed_noise).search().verdict for world in range(60)
    ]
    assert verdicts.count("not_confirmed") >= 2  # so the search alone would have been fooled
    assert verdicts.count("improved") <= 2


@pytest.mark.parametrize("budget", [1, 3, 5, 9, 14, 25])
def test_the_budget_holds_and_leaves_room_to_confirm(budget):
    simulation = Simulation(lambda settings: 0.3 + 0.2 * (settings.weight_transform == "log1p"))
    found = simulation.search(budget)
    assert simulation.clock <= budget
    assert found.verdict == ("improved" if budget >= 5 else "out_of_time")


def test_a_trial_that_diverges_or_fails_the_gate_cannot_win():
    def truth(settings):
        if settings.learning_rate > 0.025:
            raise DivergedError("It diverged.")
        return 0.3 + 0.2 * (settings.order == "2")

    found = Simulation(truth, fails_gate=lambda each: each.order == "2").search(max_trials=30)
    problems = {trial.problem for trial in found.trials}
    assert found.changes == {}
    assert {"It diverged.", "It would fail the quality gate: it collapsed."} < problems


def test_link_vectors_get_only_the_changes_that_move_them():
    steps = changes_from(Settings(bipartite=True, order="2"), GRAPH, tunable(True, ()))
    assert set().union(*steps) == {"samples", "dim", "weight_transform", "sampling_floor"}


def test_no_half_life_is_tried_that_would_drop_the_oldest_rows():
    graph, settings, tried = replace(GRAPH, period=timedelta(days=160)), Settings(time_col="at"), []
    while steps := [*filter(None, changes_from(settings, graph, ["half_life"]))]:
        settings = replace(settings, **steps[0])
        tried.append(settings.half_life)
    assert tried == ["40d", "10d", "60h"]


def test_the_error_of_roc_auc_is_that_of_new_samples():
    random, truth = np.random.default_rng(0), np.arange(600) < 40
    samples = [random.normal(size=600) + truth for _ in range(400)]
    scores = [roc_auc(each, truth) for each in samples]
    assert scores[0].value == pytest.approx(roc_auc_score(truth, samples[0]))
    errors = [each.influences.std() / 600**0.5 for each in scores]
    assert np.mean(errors) == pytest.approx(np.std([each.value for each in scores]), rel=0.12)


def test_the_config_keeps_text_and_drops_secrets_and_the_run():
    where = 'note = "a\\b"\n[x] # é'
    given = {
        "edges": "s3://key:secret@lake/edges?region=eu-west-1",
        "where": where,
        "time-col": "at",
        "as_of": "2027-01-01",
        "version": "monday",
        "features": Path("words.parquet"),
        "samples": None,
        "relations": [{"name": "buy", "edges": "s3://key:secret@lake/buy", "time_col": None}],
    }
    assert has_credentials(given) and not has_credentials(portable(given))
    assert tomli.loads(as_toml(portable(given), ["A comment."])) == {
        "edges": "s3://lake/edges?region=eu-west-1",
        "where": where,
        "time_col": "at",
        "features": "words.parquet",
        "relations": [{"name": "buy", "edges": "s3://lake/buy", "time_col": ""}],
    }


def split_of(spark, rows, relation=None, **options):
    """The past's pairs, those held out, and the split."""
    settings = Settings.parse(options)
    split = Split.of(open_edges(spark, settings, spark.createDataFrame(rows)), relation, 0.2)
    past = validated_rows(split.past, settings).toPandas()
    return past, {(int(row.src), int(row.dst)) for row in split.held.collect()}, split


def test_a_held_out_pair_is_trained_in_neither_direction_nor_relation(spark):
    rows = planted(100, 500, 4).assign(kind="call")
    rows = pd.concat([rows, rows.rename(columns={"src": "dst", "dst": "src"}).assign(kind="text")])
    past, held, _ = split_of(spark, rows, relation_col="kind")
    assert 0.1 < len(held) / len(rows) < 0.3
    assert not held & set(zip(past.src, past.dst, strict=True))


def test_a_split_by_time_is_an_earlier_night(spark):
    days = pd.date_range("2026-01-01", periods=30).astype(str)
    rows = pd.DataFrame({"src": range(30), "dst": range(100, 130), "day": days})
    options = {"time_col": "day", "window": "10d", "as_of": "2026-01-21", "directed": True}
    past, held, _ = split_of(spark, rows, **options)
    assert held == {(18, 118), (19, 119)}
    assert sorted(past.src) == [*range(8, 18)]


def test_wild_weights_are_tamed_and_no_store_is_touched(cli, clubs, tmp_path, monkeypatch):
    edges = pd.read_parquet(clubs / "edges.parquet")
    is_stray = edges.src.str.split("-").str[0] != edges.dst.str.split("-").str[0]
    edges.assign(weight=np.where(is_stray, 20, 1)).to_parquet(tmp_path / "edges.parquet")
    config, best, work = tmp_path / "given.toml", tmp_path / "best.toml", tmp_path / "work"
    nightly = f'output = "{tmp_path / "store"}"\nstatus_file = "{tmp_path / "night.json"}"\n'
    config.write_text(nightly + 'version = "monday"\ndim = 16\norder = 1\nsamples = "500K"\n')
    reads, prepare_graph = [], pipeline.prepare_graph
    monkeypatch.setattr(pipeline, "prepare_graph", lambda *a: reads.append(1) or prepare_graph(*a))
    printed = cli(
        *("tune", "--edges", tmp_path / "edges.parquet", "--labels", clubs / "labels.parquet"),
        *("--config", config, "--output", best, "--status-file", tmp_path / "status.json"),
        *("--work-dir", work, "--budget=1h", "--max-trials=2", "--keep", "dim", "order", "samples"),
    )
    status = json.loads((tmp_path / "status.json").read_text())
    assert (status["outcome"], status["verdict"]) == ("success", "improved")
    assert status["confirmation"]["gain"]["value"] > 0.1
    assert "The best settings are the given ones with --weight-transform log1p." in printed
    assert len(reads) == 2  # for seven runs: once for each choice of weights
    assert set(files_in(tmp_path)) == {"edges.parquet", "given.toml", "best.toml", "status.json"}

    cli("train", "--config", best)
    (manifest,) = (tmp_path / "store").glob("*/manifest.json")
    stored = json.loads(manifest.read_text())["settings"]
    assert (stored["weight_transform"], stored["dim"], stored["version"]) == ("log1p", 16, None)


def test_good_settings_are_kept_for_one_relation(spark):
    rows = pd.concat(shop(views=1)[name].assign(kind=name) for name in ("buy", "view"))
    relations = [{"name": "buy", "share": 0.9}]
    given = {"bipartite": True, "relation_col": "kind", "relations": relations, "order": 1}
    given |= {"dim": 16, "samples": "400K"}
    edges, keep = spark.createDataFrame(rows), ["dim", "samples"]
    result = tune(spark, given, edges, relation="buy", max_trials=2, keep=keep, k=10, budget="1h")
    assert (result.verdict, result.config) == ("no_gain", given)
    assert result.measure == "NDCG@10 of query . target"
    assert result.trials[0].score.value > 0.06  # a ranking at random has 0.02
    assert len(result.trials) == 2 and "the given settings are kept" in str(result)


def test_bad_requests_are_refused_before_any_training(cli, clubs, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "train_model", None)
    (tmp_path / "mine.toml").write_text("dim = 8\n")
    labels = ["--labels", clubs / "labels.parquet"]
    for flags, message in [
        (["--output", tmp_path / "mine.toml"], "add --overwrite"),
        (["--output", tmp_path / "mine.toml", "--config", tmp_path / "mine.toml"], "the input"),
        (["--output", clubs / "store" / "LATEST", "--overwrite"], "part of a store"),
        (["--budget", "10m"], "--budget must be a length of time"),
        (["--keep", "seed"], "--keep takes any of"),
        (["--labels", tmp_path / "none.csv"], "none.csv"),
        ([*labels, "--relation", "buy"], "--relation has no effect with --labels"),
        (["--max-labelled", 100], "--max-labelled needs --labels"),
        (["--relation", "buy"], "There is no relation 'buy'"),
        ([*labels, "--samples", "1T"], "One run would take at least"),
    ]:
        assert message in cli("tune", "--edges", clubs / "edges.parquet", *flags, expect=2)
