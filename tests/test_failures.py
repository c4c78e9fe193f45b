"""Whatever breaks, the vectors are those of an unbroken run, or there are none."""

import contextlib
import os
import signal
import subprocess
import uuid
from pathlib import Path

import numpy as np
import psutil
import pytest

from line_spark import Embeddings
from line_spark.demo import planted
from line_spark.errors import InputError, LineError
from line_spark.fs import Location
from line_spark.spark.tasks import TaskRunner
from line_spark.store.catalog import Store
from line_spark.train import checkpoint
from tests.helpers import JOB, fit

GRAPH = planted(300, 2000, 4)
OPTIONS = {"dim": 16, "order": 2, "shards": 2, "threads": 1, "rounds": 5, "samples": "500K"}


@pytest.fixture(scope="module")
def unbroken(spark, tmp_path_factory):
    return fit(spark, GRAPH, tmp_path_factory.mktemp("unbroken"), **OPTIONS).vectors


def interrupt(spark, store, owner, name, when=lambda *_: True):
    """Run until just after this function of the driver's has returned."""
    real = getattr(owner, name)

    def stopping(*arguments):
        real(*arguments)
        if when(*arguments):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, stopping)
        fit(spark, GRAPH, store, **OPTIONS)


def assert_finished(store, unbroken):
    result = Embeddings.open(store)
    np.testing.assert_array_equal(result.vectors, unbroken)
    assert {path.name for path in store.iterdir()} == {"LATEST", result.version.name}


def test_kill_9_then_resume_from_the_same_rows_written_anew(cli, tmp_path, unbroken):
    GRAPH.to_parquet(tmp_path / "edges.parquet")
    options = [f"--{key}={value}" for key, value in OPTIONS.items()]
    options += [f"--edges={tmp_path / 'edges.parquet'}", f"--output={tmp_path / 'store'}"]
    with subprocess.Popen(
        ["spark-submit", JOB, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:
        next(line for line in job.stdout if "round 2/5" in line)
        for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    assert not (tmp_path / "store/LATEST").exists()
    GRAPH[::-1].to_parquet(tmp_path / "edges.parquet")
    log = cli("train", *options)
    assert "Resuming order 2 after round" in log
    assert "round 1/5" not in log
    assert_finished(tmp_path / "store", unbroken)


@pytest.mark.parametrize("file", ["space.json", "manifest.json"])
def test_dying_while_publishing(spark, tmp_path, unbroken, file):
    interrupt(spark, tmp_path, Location, "write_json", lambda place, _: place.name == file)
    assert Store.at(tmp_path).latest() is None
    fit(spark, GRAPH, tmp_path, **OPTIONS)
    assert_finished(tmp_path, unbroken)


def test_changed_settings_start_afresh(spark, cli, tmp_path):
    interrupt(spark, tmp_path / "store", checkpoint, "save")
    GRAPH.to_parquet(tmp_path / "edges.parquet")
    log = cli(
        "train",
        "--edges",
        tmp_path / "edges.parquet",
        "--output",
        tmp_path / "store",
        "--dim=16",
        "--order=1",
    )
    assert "starting afresh" in log
    assert not (tmp_path / "store/_work").exists()


def test_a_truncated_checkpoint_is_trained_again(spark, tmp_path, unbroken):
    interrupt(spark, tmp_path, checkpoint, "save")
    for file in tmp_path.glob("_work/*/order-2/round-0001/*"):
        os.truncate(file, file.stat().st_size // 2)
    fit(spark, GRAPH, tmp_path, **OPTIONS)
    assert_finished(tmp_path, unbroken)


def test_a_lost_work_file_is_retried_and_keeps_the_checkpoint(
    spark, tmp_path, unbroken, monkeypatch
):
    def losing(task):
        def lose(index, *arguments):
            if task.__name__ == "train_shard" and arguments[2].rounds == 2 and index == 0:
                (tmp_path / f"attempt-{uuid.uuid4().hex}").touch()
                arguments[0].shards[0].private.numbers.file.delete()
            return task(index, *arguments)

        return lose

    store = tmp_path / "store"
    with monkeypatch.context() as patch, pytest.raises(LineError, match="missing") as failure:
        wrap_tasks(patch, losing)
        fit(spark, GRAPH, store, **OPTIONS)
    assert (failure.value.exit_code, len(list(tmp_path.glob("attempt-*")))) == (1, 2)
    rounds = []
    monkeypatch.setattr(checkpoint, "save", lambda run, order, state: rounds.append(state.rounds))
    fit(spark, GRAPH, store, **OPTIONS)
    assert rounds == [3, 4, 5]
    assert_finished(store, unbroken)


def wrap_tasks(monkeypatch, wrapper):
    real = TaskRunner.map

    def wrapped(tasks, description, count, task, *rest):
        return real(tasks, description, count, wrapper(task), *rest)

    monkeypatch.setattr(TaskRunner, "map", wrapped)


def test_killed_workers_and_duplicated_tasks(spark, tmp_path, unbroken, monkeypatch):
    def unreliable(task):
        def twice(index, *arguments):
            task(index, *arguments)
            mark = tmp_path / f"killed{task.__name__}"
            if task.__name__ in ("train_shard", "_write") and index == 0 and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return task(index, *arguments)

        return twice

    wrap_tasks(monkeypatch, unreliable)
    fit(spark, GRAPH, tmp_path / "store", **OPTIONS)
    assert len(list(tmp_path.glob("killed*"))) == 2
    assert_finished(tmp_path / "store", unbroken)


def test_a_full_disk_keeps_the_checkpoint(spark, tmp_path, unbroken, monkeypatch):
    def cramped(task):
        def limited(index, *arguments):
            import resource

            full = task.__name__ == "train_shard" and arguments[2].rounds == 2
            limits = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]) if full else limits)
            try:
                return task(index, *arguments)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

        return limited

    with monkeypatch.context() as patch, pytest.raises(Exception, match="File too large"):
        wrap_tasks(patch, cramped)
        fit(spark, GRAPH, tmp_path, **OPTIONS)
    assert Store.at(tmp_path).latest() is None
    assert list(tmp_path.glob("_runs/*"))
    fit(spark, GRAPH, tmp_path, **OPTIONS)
    assert_finished(tmp_path, unbroken)


def test_a_folder_that_is_not_ours_is_left_alone(spark, tmp_path):
    Path(tmp_path / "photos").mkdir()
    (tmp_path / "photos/cat.jpg").write_text("cat")
    with pytest.raises(InputError, match="is not a version"):
        fit(spark, GRAPH, tmp_path, version="photos")
    assert (tmp_path / "photos/cat.jpg").read_text() == "cat"
