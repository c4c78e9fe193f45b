"""Runs' leases on a store: what each has claimed, how far it got, and whether it is alive.

A lease is a record in `_runs/` that its process keeps rewriting. Whoever finds a run dead may
delete its record and its work, and a run whose record is gone publishes nothing.
"""

import contextlib
import hashlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from line_spark.errors import DivergedError, GateError, InputError, LineError
from line_spark.fs import Location
from line_spark.records import from_json
from line_spark.store.catalog import Store
from line_spark.store.manifest import Snapshot

RUNS, WORK = "_runs", "_work"
GRAPH = "graph"  # in a run's folder: all but its checkpoints, and so of no use to a retry
_HEARTBEAT, _PRESUMED_DEAD = 15, 120  # seconds
_LONGEST_WAIT = _PRESUMED_DEAD + 2 * _HEARTBEAT  # for the lock, which a dead run may hold


class LeaseLostError(LineError):
    """Another process took this run for dead."""


@dataclass(frozen=True)
class Process:
    pid: int
    started: float
    namespace: str  # within which the pid means something

    @classmethod
    def current(cls) -> "Process":
        namespace = socket.gethostname()
        if psutil.LINUX:  # containers can share a hostname, but not see each other's processes
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            namespace += f" {boot} {os.readlink('/proc/self/ns/pid')}"
        return cls(os.getpid(), psutil.Process().create_time(), namespace)

    def is_running(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.started) < 5
            return same and process.status() != psutil.STATUS_ZOMBIE
        return False


@dataclass(frozen=True)
class Pin:
    """What decides a named run's rows apart from its settings, so that a retry reads the same."""

    edges: str | None  # the tables' addresses, without credentials
    as_of: str
    snapshots: dict[str, Snapshot] = field(default_factory=dict)  # by table


@dataclass(frozen=True)
class RunRecord:
    owner: Process | None = None
    beat: float = 0
    ended: bool = False  # it failed, and its checkpoints wait for a retry
    maintenance: bool = False  # publish, prune or forget
    locked: bool = False
    work_dir: str | None = None  # without credentials
    folders: list[str] = field(default_factory=list)  # its own, and those of runs that it resumed
    named: str | None = None  # --version, as typed
    version: str | None = None  # the one that it has claimed
    writing: str | None = None  # that version, once its folder is this run's
    parent: str | None = None
    pin: Pin | None = None
    fingerprint: str | None = None
    work_format: int | None = None
    plan: dict[str, Any] | None = None
    checkpoints: dict[int, Any] = field(default_factory=dict)  # by model


@dataclass
class Run:
    store: Store
    name: str
    record: RunRecord
    given_work_dir: str | None = None  # as typed, with any credentials

    def __post_init__(self) -> None:
        self._writing_record = threading.Lock()

    @property
    def file(self) -> Location:
        return self.store.root / RUNS / f"{self.name}.json"

    @property
    def work_root(self) -> Location:
        outside = self.given_work_dir or self.record.work_dir
        return Location.of(outside) if outside else self.store.root / WORK

    @property
    def folder(self) -> Location:
        return self.work_root / self.name

    @property
    def alive(self) -> bool:
        owner = self.record.owner
        if self.record.ended:
            return False
        if owner and owner.namespace == Process.current().namespace:
            return owner.is_running()
        return time.time() - self.record.beat < _PRESUMED_DEAD

    def note(self, **changes: Any) -> None:
        """Change the record, and so renew the lease."""
        with self._writing_record:
            if self.record.beat and not self.file.exists():
                raise LeaseLostError(
                    "This run was silent for so long that another took it for dead, and cleared "
                    "its work. Nothing was published. Run the job again."
                )
            self.record = replace(self.record, **changes, beat=time.time())
            self.file.write_json(asdict(self.record))

    def others(self) -> list["Run"]:
        others = []
        for file in (self.store.root / RUNS).children():
            name = file.name.removesuffix(".json")
            if name.startswith("run-") and name != self.name:
                with contextlib.suppress(FileNotFoundError):  # it has just ended
                    record = from_json(RunRecord, file.read_json())
                    same_dir = record.work_dir == self.record.work_dir
                    others.append(
                        Run(self.store, name, record, self.given_work_dir if same_dir else None)
                    )
        return others

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only one to change the store.

        There is no compare-and-swap, so announce and then look: of two that race, at least one
        sees the other, and steps back.
        """
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            self.note(locked=True)
            if not any(run.record.locked and run.alive for run in self.others()):
                break
            self.note(locked=False)
            if time.monotonic() > deadline:
                raise LineError(f"Another command is changing {self.store.root}. Try again later.")
            time.sleep(random.random())
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # the next heartbeat writes it
                self.note(locked=False)

    def claim(self, version: str) -> None:
        """Under the lock: become, or confirm being, the only writer of a version."""
        if any(run.record.version == version and run.alive for run in self.others()):
            raise LineError(
                f"Another run is writing the version '{version}'. Try again when it ends."
            )
        self.note(version=version)

    def adopt(self, dead: "Run") -> None:
        """Under the lock: take over the plan and the checkpoints of a run that died."""
        self.note(
            plan=dead.record.plan,
            checkpoints=dead.record.checkpoints,
            folders=dead.record.folders + self.record.folders,
        )
        dead.drop_unfinished_version()
        dead.delete_record()
        for folder in dead.record.folders:
            (self.work_root / folder / GRAPH).delete()

    def delete_record(self) -> None:
        for file in (self.store.root / RUNS).children():
            if self.name in file.name:  # with any draft that a kill left behind
                file.delete()

    def drop_unfinished_version(self) -> None:
        if name := self.record.writing:
            version = self.store.version(name)
            taken = any(run.record.writing == name and run.alive for run in self.others())
            if not taken and not version.is_complete:
                version.delete_files()

    def discard(self) -> None:
        """Delete what this run wrote, apart from a complete version; its record goes last."""
        self.drop_unfinished_version()
        in_use = {folder for run in self.others() for folder in run.record.folders}
        for folder in set(self.record.folders) - in_use:
            (self.work_root / folder).delete()
        self.delete_record()
        for folder in (WORK, RUNS):
            (self.store.root / folder).delete_if_empty()


def run_prefix(store: Store) -> str:
    """How the names of a store's runs start, so that stores can share a work folder."""
    return f"run-{hashlib.sha256(store.root.canonical.encode()).hexdigest()[:8]}-"


@contextlib.contextmanager
def running(store: Store, work_dir: str | None = None, maintenance: bool = False) -> Iterator[Run]:
    """A new run. If it fails, its checkpoints are kept for a retry, unless they are at fault."""
    store.require_changeable()
    name, existed = run_prefix(store) + uuid.uuid4().hex[:12], store.root.exists()
    record = RunRecord(
        owner=Process.current(),
        maintenance=maintenance,
        work_dir=work_dir and Location.of(work_dir).public_address,
        folders=[name],
    )
    run, ended = Run(store, name, record, work_dir), threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT):
            with contextlib.suppress(OSError, LeaseLostError):
                run.note()

    run.note()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    resumable = False
    try:
        yield run
    except BaseException as error:
        hopeless = isinstance(error, DivergedError | GateError | LeaseLostError)
        # After bad input, the table will be mended, and the next attempt must see that.
        if isinstance(error, InputError):
            run.record = replace(run.record, pin=None)
        resumable = bool(run.record.checkpoints or run.record.pin) and not hopeless
        raise
    finally:
        ended.set()
        heart.join()
        # What cannot be cleared now, on a full disk or a failing network, `prune` clears later.
        with contextlib.suppress(OSError, LeaseLostError):
            if resumable:
                run.note(ended=True)
                if not run.record.checkpoints:
                    run.folder.delete()
            else:
                run.discard()
                if not existed:
                    store.root.delete_if_empty()
