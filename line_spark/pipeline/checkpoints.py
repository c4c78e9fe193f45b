"""Saving the last merged round in a run's record, and taking over from a run that died."""

from dataclasses import asdict

from line_spark.pipeline.progress import log
from line_spark.storage import Location
from line_spark.store.runs import Run
from line_spark.training.model import State
from line_spark.training.plan import Plan

_WORK_FORMAT = 1  # of rounds and plans; a run in another is not resumed


def save(run: Run, order: int, state: State) -> None:
    def name(pack: Location | None) -> str | None:
        return pack.relative.removeprefix(run.work_root.relative).lstrip("/") if pack else None

    saved = vars(state) | {key: [*map(name, getattr(state, key))] for key in ("private", "merged")}
    run.note(checkpoints=run.record["checkpoints"] | {str(order): saved})


def load(run: Run, order: int) -> State | None:
    saved = run.record["checkpoints"].get(str(order))
    if not saved:
        return None
    packs = {
        key: [name and run.work_root / name for name in saved[key]] for key in ("private", "merged")
    }
    return State(**saved | packs)


def resume(run: Run, plan: Plan) -> Plan:
    """Adopt a dead run of the same job, and return its plan; clear away dead runs it replaces."""
    run.note(work_format=_WORK_FORMAT)
    job = ("fingerprint", "parent", "work_dir", "work_format")
    for dead in run.others():
        if dead.alive:
            continue
        same = all(dead.record.get(key) == run.record[key] for key in job)
        if same and dead.record["checkpoints"] and not run.record["checkpoints"]:
            dead.drop_unfinished_version()
            run.adopt(dead)
            plan = Plan(**run.record["plan"])
            for order, saved in run.record["checkpoints"].items():
                log.info(
                    "Resuming order %s after round %d of %d.", order, saved["rounds"], plan.rounds
                )
        elif dead.record.get("named") in (None, run.record["named"]):
            if dead.record["checkpoints"] and not same:
                log.info(
                    "The input, settings or release differ from the unfinished run's: starting afresh."
                )
            dead.discard()
    run.note(plan=asdict(plan))
    return plan
