"""Timing stages, and telling how the rounds go."""

import contextlib
import logging
import time
from collections.abc import Iterator
from datetime import timedelta

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from line_spark.store.figures import GateReport
from line_spark.train.model import State
from line_spark.train.plan import Plan

log = logging.getLogger("line_spark")


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[stage] = self._seconds.get(stage, 0) + time.perf_counter() - started

    def seconds(self) -> dict[str, float]:
        stages = self._seconds | {"total": time.perf_counter() - self._started}
        return {stage: round(seconds, 3) for stage, seconds in stages.items()}


def log_figures(report: GateReport) -> None:
    figures = [f"{name} {value}" for name, value in report.summary().items() if value != "-"]
    log.info("The gate's figures: %s.", ", ".join(figures) or "none")


def logged(
    states: Iterator[State], order: int, plan: Plan, done: int, later_rounds: int
) -> Iterator[State]:
    """Pass on each round's state and, once the caller has it safe, log a line for it."""
    started = time.perf_counter()
    bar = tqdm(
        desc=f"order {order}",
        total=plan.rounds,
        initial=done,
        unit="round",
        disable=None,
        leave=False,
    )
    with bar, contextlib.nullcontext() if bar.disable else logging_redirect_tqdm([log]):
        for state in states:
            yield state
            each = (time.perf_counter() - started) / (state.rounds - done)
            log.info(
                "order %d round %d/%d (%.0f%%): loss %.4f, %.1fM samples/s, %s left",
                *(order, state.rounds, plan.rounds, 100 * state.rounds / plan.rounds),
                *(state.losses[-1], plan.samples / plan.rounds / each / 1e6),
                timedelta(seconds=round(each * (plan.rounds - state.rounds + later_rounds))),
            )
            bar.update()
