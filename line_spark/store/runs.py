"""The runs at work on a store: what each has claimed, how far it got, and whether it is alive."""

import contextlib
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import psutil

from line_spark.errors import LineError
from line_spark.storage import Location
from line_spark.store.catalog import Store

_RUNS, _WORK = "_runs", "_work"
_HEARTBEAT, _PRESUMED_DEAD = 15, 120  # seconds
_CLAIM_TRIES = 3


@dataclass
class Run:
    store: Store
    name: str
    record: dict[str, Any]
    given_work_dir: str | None = None  # as typed: the record's copy has no credentials

    def __post_init__(self) -> None:
        self._lock = threading.Lock()

    @property
    def file(self) -> Location:
        return self.store.root / _RUNS / f"{self.name}.json"

    @property
    def work_root(self) -> Location:
        outside = self.given_work_dir or self.record["work_dir"]
        return Location.of(outside) if outside else self.store.root / _WORK

    @property
    def folder(self) -> Location:
        return self.work_root / self.name

    @property
    def alive(self) -> bool:
        if self.record.get("ended"):
            return False
        if self.record["process"][0] == socket.gethostname():
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(self.record["process"][1])
                same = abs(process.create_time() - self.record["process"][2]) < 5
                return same and process.status() != psutil.STATUS_ZOMBIE
            return False
        return time.time() - self.record["beat"] < _PRESUMED_DEAD

    def note(self, **changes: Any) -> None:
        with self._lock:
            self.record.update(changes, beat=time.time())
            self.file.write_json(self.record)

    def others(self) -> list["Run"]:
        others = [run for run in runs_of(self.store) if run.name != self.name]
        for run in others:
            if run.record["work_dir"] == self.record["work_dir"]:
                run.given_work_dir = self.given_work_dir
        return others

    def claim(self, version: str) -> None:
        """Become the only writer of a version: announce, then look for another's announcement."""
        for _ in range(_CLAIM_TRIES):
            self.note(version=version)
            if not any(run.alive and run.record.get("version") == version for run in self.others()):
                return
            self.note(version=None)
            time.sleep(random.random())
        raise LineError(f"Another run is writing the version '{version}'. Try again when it ends.")

    def adopt(self, dead: "Run") -> None:
        """Take over the plan and the checkpoints of a run that died."""
        taken = {key: dead.record[key] for key in ("plan", "checkpoints")}
        self.note(**taken, folders=dead.record["folders"] + self.record["folders"])
        for folder in dead.record["folders"]:
            (self.work_root / folder / "graph").delete()
        dead.delete_record()

    def delete_record(self) -> None:
        for file in (self.store.root / _RUNS).children():
            if self.name in file.name:  # with any draft that a kill left behind
                file.delete()

    def drop_unfinished_version(self) -> None:
        if name := self.record.get("writing"):
            version = self.store.version(name)
            taken = any(run.alive and run.record.get("writing") == name for run in self.others())
            if not taken and not version.manifest_file.exists():
                version.folder.delete()

    def discard(self) -> None:
        """Delete what this run wrote, apart from a complete version; its record goes last."""
        self.drop_unfinished_version()
        for folder in self.record["folders"]:
            (self.work_root / folder).delete()
        self.delete_record()
        for folder in (_WORK, _RUNS):
            (self.store.root / folder).delete_if_empty()


def runs_of(store: Store) -> list[Run]:
    runs = []
    for file in (store.root / _RUNS).children():
        if file.name.startswith("run-"):
            with contextlib.suppress(FileNotFoundError):  # it has just ended
                runs.append(Run(store, file.name.removesuffix(".json"), file.read_json()))
    return runs


@contextlib.contextmanager
def running(store: Store, work_dir: str | None) -> Iterator[Run]:
    """A new run. Its work is kept only if it fails with checkpoints that a retry can use."""
    me, name, existed = psutil.Process(), f"run-{uuid.uuid4().hex[:16]}", store.root.exists()
    record: dict[str, Any] = {
        "process": [socket.gethostname(), me.pid, me.create_time()],
        "work_dir": work_dir and Location.of(work_dir).public_address,
        "folders": [name],
        "checkpoints": {},
    }
    run, ended = Run(store, name, record, work_dir), threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT):
            with contextlib.suppress(OSError):
                run.note()

    run.note()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    resumable = False
    try:
        yield run
    except BaseException as error:
        resumable = bool(record["checkpoints"]) and not isinstance(error, LineError)
        raise
    finally:
        ended.set()
        heart.join()
        if resumable:
            with contextlib.suppress(OSError):  # the disk may be full
                run.note(ended=True)
        else:
            run.discard()
            if not existed:
                store.root.delete_if_empty()
