"""Trying one change at a time, building on those that gain, and then confirming the last of them.

The search may be fooled by one of its many comparisons. The confirmation is a single one, with new
seeds and on data that chose nothing, so its error does not grow with the number of trials.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from line_spark.config import Settings
from line_spark.errors import DivergedError, InputError, redact
from line_spark.log import log
from line_spark.tuning.changes import TUNED, Changes, as_flags
from line_spark.tuning.gains import Score, gain, is_clear, level, mean_of, seed_variance
from line_spark.tuning.result import Confirmation, Trial, Verdict

# Standard errors that a gain must exceed. By chance, one of 20 changes passes the first in about a
# tenth of all searches, and a leader passes the second in one of 40.
_TO_LEAD, _TO_CONFIRM = 2.5, 2
_BEYOND_DOUBT = 5  # below this, a gain must also hold with a second seed
_MOST_CONFIRMING_SEEDS = 2


@dataclass(frozen=True)
class ScoredRun:
    choosing: Score
    confirming: Score | None  # only where it was asked for
    seconds: float  # of training
    dimensions: int
    gate_failures: list[str] = field(default_factory=list)


class Runner(Protocol):
    def run(self, settings: Settings, confirming: bool = False) -> ScoredRun: ...

    def forecast(self, settings: Settings, confirming: bool = False) -> float:
        """The seconds that `run` would take now, or infinity if it cannot fit in memory."""

    def identity(self, settings: Settings) -> Hashable:
        """Equal for settings that train the same model."""


@dataclass(eq=False)
class _Candidate:
    changes: dict[str, Any]
    settings: Settings
    builds_on: "_Candidate | None" = None
    runs: list[ScoredRun] = field(default_factory=list)
    led: bool = False
    problem: str | None = None

    @property
    def scores(self) -> list[Score]:
        return [run.choosing for run in self.runs]


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    changes: dict[str, Any]
    trials: list[Trial]
    confirmation: Confirmation | None
    untried: int


class Search:
    def __init__(
        self,
        runner: Runner,
        given: Settings,
        changes_from: Callable[[Settings], list[Changes]],
        seconds_left: Callable[[], float],
        min_gain: float,
    ) -> None:
        self._runner, self._changes_from, self._seconds_left = runner, changes_from, seconds_left
        self._min_gain = min_gain  # as a share of the score to beat
        self._given = self._leader = _Candidate({}, given)
        self._tried = [self._given]

    def run(self, max_trials: int) -> Findings:
        self._train(self._given)
        # A second seed shows how far seeds alone move the score, and the time of a warm run.
        if max_trials > 1 and self._runner.forecast(self._given.settings) <= self._seconds_left():
            self._train(self._given)
        place = 0
        while len(self._given.runs) > 1 and len(self._tried) < max_trials:
            found = next((each for each in self._untried(place) if self._fits(each[1])), None)
            if not found:
                break
            place, candidate = found
            self._try(candidate)
        untried = len({self._runner.identity(each.settings) for _, each in self._untried(0)})
        trials = [*map(self._trial, self._tried)]
        if self._leader is self._given:
            is_cut_short = untried and len(trials) == 1 < max_trials
            return Findings("out_of_time" if is_cut_short else "no_gain", {}, trials, None, untried)
        confirmation = self._confirm()
        verdict = self._verdict(confirmation)
        changes = self._leader.changes if verdict == "improved" else {}
        return Findings(verdict, changes, trials, confirmation, untried)

    def _untried(self, first: int) -> Iterator[tuple[int, _Candidate]]:
        """Changes to the leader, in a circle from this place. So a step that gained is taken again."""
        steps = [*enumerate(self._changes_from(self._leader.settings))]
        seen, given = {self._runner.identity(each.settings) for each in self._tried}, self._given
        for place, step in steps[first:] + steps[:first]:
            changes = {
                name: value
                for name, value in {**self._leader.changes, **step}.items()
                if value != getattr(given.settings, name)
            }
            candidate = _Candidate(changes, replace(given.settings, **changes), self._leader)
            if self._runner.identity(candidate.settings) not in seen:
                yield place, candidate

    def _fits(self, candidate: _Candidate) -> bool:
        """Whether there is time to try it, and then to confirm whichever leads."""
        confirming = max(map(self._seconds_to_confirm, (candidate, self._leader)))
        return self._runner.forecast(candidate.settings) + confirming <= self._seconds_left()

    def _seconds_to_confirm(self, candidate: _Candidate) -> float:
        """With one seed."""
        return sum(self._runner.forecast(each.settings, True) for each in (candidate, self._given))

    def _train(self, candidate: _Candidate, confirming: bool = False) -> ScoredRun:
        """Each of a candidate's runs has another seed."""
        settings = replace(candidate.settings, seed=candidate.settings.seed + len(candidate.runs))
        run, number = self._runner.run(settings, confirming), self._number(candidate)
        candidate.runs.append(run)
        log.info(
            f"Trial {number} ({as_flags(candidate.changes) or 'as given'}), seed {settings.seed}, scores "
            f"{run.choosing.value:.4f}. {max(0, self._seconds_left()):,.0f} s of the budget are left."
        )
        return run

    def _try(self, candidate: _Candidate) -> None:
        self._tried.append(candidate)
        try:
            failures = self._train(candidate).gate_failures
        except (DivergedError, InputError) as error:  # the given settings had neither
            candidate.problem = redact(str(error)).splitlines()[0]
            return
        if failures and not self._given.runs[0].gate_failures:
            candidate.problem = f"It would fail the quality gate: {failures[0]}."
            return
        is_close = self._leads(candidate, _TO_LEAD) and not self._leads(candidate, _BEYOND_DOUBT)
        if is_close and self._fits(candidate):
            self._train(candidate)
        if self._leads(candidate, _TO_LEAD):
            candidate.led, self._leader = True, candidate

    def _leads(self, candidate: _Candidate, standard_errors: float) -> bool:
        found = gain(candidate.scores, self._leader.scores, self._between_seeds)
        return is_clear(found, self._min_gain * mean_of(self._leader.scores).value, standard_errors)

    @property
    def _between_seeds(self) -> float:
        return seed_variance(each.scores for each in self._tried)

    def _number(self, candidate: _Candidate) -> int:
        return self._tried.index(candidate) + 1

    def _trial(self, candidate: _Candidate) -> Trial:
        trial = Trial(candidate.changes, led=candidate.led, problem=candidate.problem)
        if before := candidate.builds_on:
            own = {name: getattr(candidate.settings, name) for name in TUNED}
            step = {name: own[name] for name in own if own[name] != getattr(before.settings, name)}
            trial = replace(trial, builds_on=self._number(before), step=step)
        if not candidate.runs:
            return trial
        scores, noise = candidate.scores, self._between_seeds
        return replace(
            trial,
            score=level(scores, noise),
            gain=gain(scores, self._given.scores, noise) if before else None,
            seconds=candidate.runs[-1].seconds,  # the very first run also starts the workers
            dimensions=candidate.runs[-1].dimensions,
        )

    def _confirm(self) -> Confirmation | None:
        """Only the time decides how many seeds it takes: stopping at a good result would bias it."""
        both, seeds = (self._leader, self._given), 0
        while seeds < _MOST_CONFIRMING_SEEDS and (
            self._seconds_to_confirm(self._leader) <= self._seconds_left()
        ):
            for each in both:
                self._train(each, confirming=True)
            seeds += 1
        if not seeds:
            return None
        leader, given = ([run.confirming for run in each.runs if run.confirming] for each in both)
        noise = self._between_seeds
        return Confirmation(
            trial=self._number(self._leader),
            seeds=seeds,
            given=level(given, noise),
            score=level(leader, noise),
            gain=gain(leader, given, noise),
        )

    def _verdict(self, check: Confirmation | None) -> Verdict:
        if not check:
            return "out_of_time"
        is_confirmed = is_clear(check.gain, self._min_gain * check.given.value, _TO_CONFIRM)
        return "improved" if is_confirmed else "not_confirmed"
