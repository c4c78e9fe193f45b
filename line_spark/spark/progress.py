"""Naming Spark's jobs, timing stages, and showing that a long one is alive."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from line_spark.log import log
from line_spark.spark.resources import context_of

if TYPE_CHECKING:
    from pyspark import SparkStageInfo
    from pyspark.sql import SparkSession

_LONGEST_SILENCE, _LONGEST_WAIT = 45.0, 30.0  # seconds
_DESCRIPTION = "spark.job.description"
_BEFORE_TRAINING, _AFTER_TRAINING = 0.15, 0.15  # rough shares of a run's time, for the bar
_WITHOUT_BAR, _WITH_BAR = "[{elapsed}] {desc}", "[{elapsed}] {percentage:3.0f}% |{bar:20}| {desc}"


class Progress:
    """While it is open, the log gets a line at least every minute, and a person sees a bar."""

    def __init__(self, spark: "SparkSession") -> None:
        self._context = context_of(spark)
        self._started = self._last_line = time.monotonic()
        self._job, self._job_started = "between Spark jobs", self._started
        self._seconds: dict[str, float] = {}
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Progress":
        log.addFilter(self._note_line)
        ipython = sys.modules.get("IPython")  # PySpark imports it outside notebooks too
        is_watched = sys.stderr.isatty() or bool(ipython and ipython.get_ipython())
        self._open = contextlib.ExitStack()
        bar = tqdm(total=1, bar_format=_WITHOUT_BAR, disable=not is_watched, leave=False)
        self._bar = self._open.enter_context(bar)
        if is_watched and log.handlers:
            self._open.enter_context(logging_redirect_tqdm([log]))
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._watcher.join()
        self._open.close()
        log.removeFilter(self._note_line)

    def trained(self, share: float) -> None:
        self._bar.bar_format = _WITH_BAR
        self._bar.n = _BEFORE_TRAINING + share * (1 - _BEFORE_TRAINING - _AFTER_TRAINING)

    @contextlib.contextmanager
    def job(self, description: str) -> Iterator[None]:
        """Name the jobs that start meanwhile in the Spark UI. Spark Connect has no way to."""
        outer = self._job, self._job_started
        self._job, self._job_started = description, time.monotonic()
        self._bar.set_description_str(description)
        users = self._context.getLocalProperty(_DESCRIPTION) if self._context else None
        if self._context:
            self._context.setLocalProperty(_DESCRIPTION, description)
        try:
            yield
        finally:
            self._job, self._job_started = outer
            if self._context:
                self._context.setLocalProperty(_DESCRIPTION, users)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time to this entry of the manifest's `seconds`."""
        started = time.monotonic()
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.monotonic() - started

    def seconds(self) -> dict[str, float]:
        stages = self._seconds | {"total": time.monotonic() - self._started}
        return {name: round(seconds, 3) for name, seconds in stages.items()}

    def _note_line(self, _: logging.LogRecord) -> bool:
        self._last_line = time.monotonic()
        return True

    def _watch(self) -> None:
        last_busy = time.monotonic()
        while not self._closed.wait(_LONGEST_SILENCE / 30):
            self._bar.refresh()
            now, stages = time.monotonic(), self._active_stages()
            if not stages or any(each.numActiveTasks or each.numCompletedTasks for each in stages):
                last_busy = now
            elapsed = timedelta(seconds=round(now - self._job_started))
            if now - last_busy >= _LONGEST_WAIT:
                log.warning(
                    f"Waiting for executors, {elapsed} into '{self._job}'. Check that the cluster "
                    "has room for spark.executor.cores, spark.task.cpus and the executors' memory."
                )
                last_busy = self._last_line = now
            elif now - self._last_line >= _LONGEST_SILENCE:
                done = sum(each.numCompletedTasks for each in stages)
                tasks = f", {done} of {sum(each.numTasks for each in stages)} tasks done"
                log.info(f"Still running ({self._job}): {elapsed} so far{tasks if stages else ''}.")
                self._last_line = now

    def _active_stages(self) -> list["SparkStageInfo"]:
        if not self._context:
            return []
        tracker = self._context.statusTracker()
        return [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]
