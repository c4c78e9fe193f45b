"""Saving the last merged round in a run's record, and taking over from a run that died."""

from dataclasses import asdict

from line_spark.fs import Location, side_by_side
from line_spark.pipeline.progress import log
from line_spark.spark.packs import is_whole
from line_spark.store.lease import Run, RunRecord
from line_spark.train.model import State
from line_spark.train.plan import Plan

_WORK_FORMAT = 2  # of rounds and plans; a run in another is not resumed


def save(run: Run, order: int, state: State) -> None:
    def name(pack: Location | None) -> str | None:
        return pack.relative.removeprefix(run.work_root.relative).lstrip("/") if pack else None

    saved = vars(state) | {key: [*map(name, getattr(state, key))] for key in ("private", "merged")}
    run.note(checkpoints=run.record.checkpoints | {order: saved})


def load(run: Run, order: int) -> State | None:
    saved = run.record.checkpoints.get(order)
    if not saved:
        return None
    packs = {
        key: [name and run.work_root / name for name in saved[key]] for key in ("private", "merged")
    }
    return State(**saved | packs)


def resume(run: Run, plan: Plan) -> Plan:
    """Adopt a dead run of the same job, and return its plan; clear away dead runs it replaces."""
    run.note(work_format=_WORK_FORMAT, plan=asdict(plan))
    with run.lock():
        for dead in run.others():
            if dead.alive:
                continue
            same = _job(dead.record) == _job(run.record)
            if same and dead.record.checkpoints and not run.record.checkpoints:
                run.adopt(dead)
            elif dead.record.named in (None, run.record.named):
                if dead.record.checkpoints and not same:
                    log.info(
                        "The input, settings or release differ from the unfinished run's: "
                        "starting afresh."
                    )
                dead.discard()
    plan = Plan(**run.record.plan or {})
    for order in list(run.record.checkpoints):
        state = load(run, order)
        if state and all(side_by_side(is_whole, state.packs())):
            log.info("Resuming order %s after round %d of %d.", order, state.rounds, plan.rounds)
        else:
            log.info("A file of order %s's checkpoint is lost, so that order starts again.", order)
            kept = {key: saved for key, saved in run.record.checkpoints.items() if key != order}
            run.note(checkpoints=kept)
    return plan


def _job(record: RunRecord) -> tuple[object, ...]:
    return record.fingerprint, record.parent, record.work_dir, record.work_format
