"""The model between rounds, saving it in a run's record, and taking over from a run that died."""

from dataclasses import asdict, dataclass, field
from typing import Any

from line_spark.array_files import StoredArray, is_whole
from line_spark.fs import Location, map_files, parallel_map
from line_spark.log import log
from line_spark.models import ModelKind
from line_spark.records import fields_of, from_json
from line_spark.store.lease import Run, RunRecord
from line_spark.train.plan import Plan

_WORK_FORMAT = 5  # of checkpoints and plans; a run in another is not resumed
_ARRAYS = ("start", "private", "shared", "copies", "model", "clusters")


@dataclass(frozen=True)
class Checkpoint:
    """After a round there is a file for each shard, and one for each block."""

    rounds: int = 0
    # By block, before a refresh's first round: the private rows, one shard's after another's.
    start: list[StoredArray] = field(default_factory=list)
    private: list[StoredArray] = field(default_factory=list)  # by shard: its private rows
    shared: list[StoredArray] = field(default_factory=list)  # by block: its shared rows
    copies: list[StoredArray] = field(default_factory=list)  # by block: the same, quantized
    model: list[StoredArray] = field(default_factory=list)  # by block, in their place at the end
    # By partition. Another processor might round differently, find others, and so misread the rows.
    clusters: list[StoredArray] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # by round
    curve: list[float] = field(default_factory=list)  # the loss at finer steps

    @property
    def arrays(self) -> list[StoredArray]:
        return [array for name in _ARRAYS for array in getattr(self, name)]

    @property
    def folders(self) -> set[Location]:
        return {array.file.parent for array in self.arrays}


def save(run: Run, model: int, checkpoint: Checkpoint) -> None:
    def described(array: StoredArray) -> dict[str, Any]:
        name = array.file.relative.removeprefix(run.work_root.relative).lstrip("/")
        return fields_of(array) | {"file": name}  # with no credentials

    arrays = {name: [*map(described, getattr(checkpoint, name))] for name in _ARRAYS}
    run.note(checkpoints=run.record.checkpoints | {model: fields_of(checkpoint) | arrays})


def load(run: Run, model: int) -> Checkpoint | None:
    """`model` is a `ModelKind`'s number."""

    def located(saved: dict[str, Any]) -> StoredArray:
        file = run.work_root / saved["file"]
        return StoredArray(file, saved["offset"], saved["dtype"], tuple(saved["shape"]))

    saved = run.record.checkpoints.get(model)
    return saved and Checkpoint(**saved | {name: [*map(located, saved[name])] for name in _ARRAYS})


def saved_clusters(run: Run) -> list[StoredArray]:
    """Those of the run's checkpoints, if it has any."""
    saved = filter(None, (load(run, model) for model in run.record.checkpoints))
    return next((each.clusters for each in saved), [])


def delete_replaced(old: Checkpoint, new: Checkpoint) -> None:
    map_files(Location.delete, [*old.folders - new.folders])


def resume(run: Run, plan: Plan, models: list[ModelKind]) -> Plan:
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
    plan = from_json(Plan, run.record.plan or {})
    log.info(
        f"{plan.samples:,} samples an order, on {plan.shards} shard(s) of {plan.threads} "
        f"thread(s), in {plan.rounds} round(s)."
    )
    for kind in (each for each in models if each.number in run.record.checkpoints):
        last = load(run, kind.number)
        if last and all(parallel_map(is_whole, last.arrays, run.work_root.requests_at_once)):
            log.info("Resuming %s after round %d of %d.", kind.label, last.rounds, plan.rounds)
        else:
            log.info("A file of the checkpoint of %s is lost, so that starts again.", kind.label)
            saved = run.record.checkpoints.items()
            run.note(checkpoints={key: each for key, each in saved if key != kind.number})
    return plan


def _job(record: RunRecord) -> tuple[object, ...]:
    return record.fingerprint, record.parent, record.work_dir, record.work_format
