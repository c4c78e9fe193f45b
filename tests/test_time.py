"""Versions over time: windows, the gate's check for missing rows, backfills and `as_of`."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from line_spark import Embeddings, pipeline
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.preprocess.freshness import RowTimes, freshness_of
from line_spark.store import gate
from line_spark.store.catalog import Store
from line_spark.store.figures import GateReport
from tests.helpers import fit

EVENTS = planted(120, 3000, 3)
EVENTS["ts"] = pd.date_range("2020-01-01", periods=len(EVENTS), freq="10min", tz="UTC", unit="us")
QUICK = {"time_col": "ts", "window": "10d", "samples": "300K"}


def test_no_row_after_as_of_can_affect_a_version(spark, tmp_path):
    later = EVENTS.ts >= "2020-01-15"
    wild = EVENTS.assign(weight=np.where(later, -1.0, 1.0), dst=np.where(later, 999, EVENTS.dst))
    options = QUICK | {"as_of": "2020-01-15", "half_life": "5d", "min_degree": 2}
    one = fit(spark, wild, tmp_path / "one", **options)
    other = fit(spark, wild[~later], tmp_path / "other", **options)
    np.testing.assert_array_equal(one.vectors, other.vectors)
    times = one.version.manifest.times
    assert [each[:16] for each in (times.window_start, times.earliest_row, times.latest_row)] == [
        "2020-01-05T00:00",
        "2020-01-05T00:00",
        "2020-01-14T23:50",
    ]


def test_a_backfill_resumes_keeps_one_space_and_stops_at_a_missing_night(
    cli, tmp_path, monkeypatch
):
    store, edges = Store.at(tmp_path / "store"), tmp_path / "edges.parquet"
    EVENTS[EVENTS.ts < "2020-01-13"].to_parquet(edges)
    command = [
        "backfill",
        "--edges",
        edges,
        "--output",
        store.root,
        "--from=2020-01-12",
        "--to=2020-01-14",
    ]
    command += ["--time-col=ts", "--window=10d", "--samples=300K", "--dim=16", "--order=2"]
    assert "the newest rows are missing" in cli(*command, expect=3)
    assert store.latest() == "20200113T000000Z"

    EVENTS.to_parquet(edges)
    assert cli(*command).count("Backfill") == 1
    versions = store.versions()
    assert [each.manifest.generation for each in versions] == [0, 1, 2]
    assert store.latest() == versions[-1].name
    for as_of, day in [("2020-01-12T23:59", "12"), (date(2020, 1, 13), "13"), ("2021-01-01", "14")]:
        assert Embeddings.open(store.root.address, as_of=as_of).version.name[6:8] == day
    with pytest.raises(InputError, match="The oldest is as of 2020-01-12"):
        store.open(as_of="2020-01-11")
    assert "two spaces" in cli(*command, "--from=2020-01-11T12:00", "--from-scratch", expect=2)


def test_a_retry_keeps_the_first_attempts_time(spark, tmp_path, monkeypatch):
    """With no --as-of, the window would otherwise move, and the checkpoints be of no use."""
    options = QUICK | {"window": "5000d", "version": "v"}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(
            pipeline, "prepare_graph", lambda *_: (_ for _ in ()).throw(OSError("disk full"))
        )
        fit(spark, EVENTS, tmp_path, **options)
    between = pd.Timestamp.now("UTC")
    assert pd.Timestamp(fit(spark, EVENTS, tmp_path, **options).version.manifest.as_of) < between
    assert not (tmp_path / "_runs").exists()


HOURS = np.arange(30 * 24)


@pytest.mark.parametrize(
    ("hours", "usual", "lag", "options", "passes"),
    [
        (HOURS, 2, 14, {}, True),  # a run at another time of day
        (HOURS, 2, 25, {}, False),  # a lost night, when the clocks go forward
        (HOURS[HOURS // 24 != 9], 2, 26, {}, False),  # an earlier lost night excuses none
        (HOURS[::24], 26, 50, {}, False),  # a column of dates
        (HOURS[HOURS // 24 % 7 < 5], 2, 50, {}, True),  # no rows at weekends
        (HOURS, 2, 26, {"max_lag": "2d"}, True),
        (HOURS, 2, 4, {"max_lag": "3h"}, False),
    ],
)
def test_when_the_newest_row_is_too_old(hours, usual, lag, options, passes):
    times = hours * 3_600_000_000
    as_of = pd.Timestamp(0, tz="UTC") + pd.Timedelta(hours=hours[-1] + lag)
    settings = Settings.parse({"time_col": "ts", "as_of": as_of.isoformat(), **options})
    freshness = replace(freshness_of(RowTimes.of(times, times), settings, None), usual_lag=usual)
    assert (not gate.judge(GateReport(freshness=freshness), settings).failures) == passes
