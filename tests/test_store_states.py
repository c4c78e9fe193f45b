"""Train, kill, publish, prune, forget and backfill, in any order. No Spark is needed."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from line_spark import Embeddings
from line_spark.errors import InputError, LineError
from line_spark.fs import Location
from line_spark.store import lease, publishing
from line_spark.store.catalog import Store
from line_spark.store.forget import forget
from line_spark.store.prune import prune
from tests.fake_training import IDS, id_list, train, training

FUSES = st.none() | st.integers(0, 30)  # the writes and deletes that a process has left
NAMES = st.sampled_from(["a", "b", "c", "d", "e"])


class Killed(BaseException):
    pass


class StoreLife(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store.at(self.folder / "store")
        self.pids, self.pid, self.dead, self.fuse = itertools.count(1), 0, set(), None
        self.in_flight, self.forgotten = [], set()
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr(lease.Process, "current", lambda: lease.Process(self.pid, 0, "test"))
        self.patch.setattr(lease.Process, "is_running", lambda owner: owner.pid not in self.dead)
        self.patch.setattr(os, "fsync", lambda _: None)  # processes die here, but not the machine
        for name in ("writer", "delete"):
            self.patch.setattr(Location, name, self.fused(getattr(Location, name)))

    def teardown(self):
        for _, steps, _, _ in self.in_flight:
            steps.close()
        self.patch.undo()
        shutil.rmtree(self.folder)

    def fused(self, action):
        def checked(location):
            if self.fuse is not None:
                self.fuse -= 1
                if self.fuse < 0:
                    raise Killed
            return action(location)

        return checked

    @contextlib.contextmanager
    def process(self, fuse, pid=None):
        """Once killed, a process writes nothing more, so none of its clean-up runs."""
        self.pid, self.fuse = pid or next(self.pids), fuse
        try:
            yield
        except Killed:
            self.dead.add(self.pid)
        except LineError:
            pass
        finally:
            self.fuse = None

    def published(self):
        version = self.store.published()
        return version and version.manifest

    @initialize(first_versions=st.integers(0, 3))
    def history(self, first_versions):
        for day in range(first_versions):
            train(self.store, f"old-{day}", as_of=f"2020-01-0{2 + 2 * day}")

    @rule(
        name=NAMES,
        is_sound=st.sampled_from([True, True, False]),
        flags=st.sampled_from(
            [{}, {}, {"from_scratch": True}, {"no_publish": True, "gate": "off"}]
            + [{"as_of": f"2020-01-0{day}"} for day in (1, 3, 4)]
        ),
        steps_at_once=st.integers(0, 2),
        fuse=FUSES,
    )
    def start_training(self, name, is_sound, flags, steps_at_once, fuse):
        steps = training(self.store, {"auc": 0.9 if is_sound else 0.5}, version=name, **flags)
        self.in_flight.append((next(self.pids), steps, name, flags))
        for _ in range(1 + steps_at_once):
            if self.in_flight and self.in_flight[-1][1] is steps:
                self.continue_training(len(self.in_flight) - 1, fuse)

    @precondition(lambda self: self.in_flight)
    @rule(which=st.integers(0, 2), fuse=FUSES)
    def continue_training(self, which, fuse):
        place = which % len(self.in_flight)
        pid, steps, name, flags = entry = self.in_flight.pop(place)
        before, accepted = self.published(), {each.name for each in self.store.accepted()}
        self.dead.discard(pid)
        with self.process(fuse, pid):
            if next(steps, None):
                self.in_flight.insert(place, entry)
        after = self.published()
        if (before and before.version) != (after and after.version):
            assert after.version == name
            assert not flags.get("no_publish")
            assert after.gate.orders[2].trained_auc.value > 0.55, "it passed the gate"
            assert after.parent is None or after.parent in accepted
            if before:
                assert after.as_of >= before.as_of
                assert after.space_id == before.space_id or flags.get("from_scratch")

    @precondition(lambda self: self.in_flight)
    @rule(which=st.integers(0, 2))
    def stall(self, which):
        """A run seems dead to the others until it goes on."""
        self.dead.add(self.in_flight[which % len(self.in_flight)][0])

    @rule(which=st.integers(0, 5), fuse=FUSES)
    def publish(self, which, fuse):
        if versions := self.store.versions():
            name = versions[which % len(versions)].name
            with self.process(fuse):
                publishing.publish(self.store, name)
                assert self.store.latest() == self.store.accepted()[-1].name == name

    @rule(keep=st.integers(1, 2), fuse=FUSES)
    def prune(self, keep, fuse):
        latest = self.store.latest()
        with self.process(fuse):
            prune(self.store, keep)
            assert len(self.store.versions()) <= 2 * keep + 1 + 2 * len(self.in_flight)
        assert self.store.latest() == latest

    @rule(id_=st.sampled_from(IDS[:4]), fuse=FUSES)
    def forget(self, id_, fuse):
        with self.process(fuse):
            try:
                forget(self.store, id_list(id_))
            except InputError as error:
                raise AssertionError(error) from None
            assert not list(self.folder.rglob("_work/*"))
            self.forgotten.add(id_)
        if self.pid in self.dead:  # as its message asks of the user
            with self.process(None):
                forget(self.store, id_list(id_))

    @invariant()
    def latest_names_a_whole_accepted_version(self):
        if self.store.latest():
            version = self.store.open()
            assert (version.manifest.status, version.damage()) == ("accepted", None)
            reader = Embeddings(version)
            assert reader.vectors[:, 0].tolist() == reader.ids.tolist()

    @invariant()
    def forgotten_ids_are_in_no_version(self):
        for version in self.store.versions():
            for file in Path(version.folder.path).glob("*/part-*.parquet"):
                assert self.forgotten.isdisjoint(pq.read_table(file)["id"].to_pylist())


TestStoreLife = StoreLife.TestCase
TestStoreLife.settings = settings(max_examples=60, stateful_step_count=20)
