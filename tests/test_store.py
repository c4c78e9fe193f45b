"""The store's rules, one at a time. test_store_states.py mixes them."""

import json
import os
import shutil
from dataclasses import asdict, fields
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from line_spark import Embeddings
from line_spark.config import Settings
from line_spark.errors import GateError, InputError, LineError
from line_spark.store import lease
from line_spark.store.catalog import Store, folder_name
from line_spark.store.lease import LeaseLostError, Process, running
from line_spark.store.manifest import StoredSettings
from line_spark.store.prune import prune
from line_spark.store.publishing import publish
from tests.fake_training import train, training
from tests.helpers import ROOT

UNSOUND = {"auc": 0.5}


@pytest.fixture
def store(tmp_path):
    """v1 to v3, a day apart, of which v3 is published."""
    store = Store.at(tmp_path / "store")
    for day in (1, 2, 3):
        train(store, f"v{day}", as_of=f"2020-01-0{day}")
    return store


def statuses(store):
    return {version.name: version.manifest.status for version in store.versions()}


@given(st.text(min_size=1))
@example("../../etc")
@example("LATEST")
@example("_work")
@example("manual__2027-01-02T02:00:00+00:00")
def test_any_version_name_is_one_safe_folder(name):
    folder = folder_name(name)
    assert folder[0].isalnum()
    assert not set(folder) & set("/\\:%*?[ ")
    assert folder != "LATEST"
    assert folder_name(folder) == folder != folder_name(name + ":")


def test_a_version_is_judged_by_the_settings_of_the_run_that_publishes_it(store):
    train(store, "trial", UNSOUND, no_publish=True, gate="off")
    with pytest.raises(GateError, match="--min-auc"):
        train(store, "trial")
    assert (store.latest(), statuses(store)["trial"]) == ("v3", "rejected")
    train(store, "trial", min_auc=0.4)
    assert store.open("trial").manifest.settings["min_auc"] == 0.4, "which the report shows"
    assert store.latest() == "trial"


def test_only_from_scratch_starts_a_space(store):
    space = store.open().manifest.space_id
    assert train(store, "again", as_of="2020-01-03").manifest.parent == "v3"
    assert train(store, "backfill", as_of="2020-01-01T12:00").manifest.parent == "v1"
    with pytest.raises(InputError, match=r"(?s)before the oldest.*--from-scratch"):
        train(store, "early", as_of="2019-01-01")
    assert (store.latest(), store.open().manifest.space_id) == ("again", space)
    assert train(store, "new", from_scratch=True).manifest.space_id != space


@pytest.mark.parametrize("lost", ["v3", "v3/model", "v3/space.json"])
def test_a_lost_parent_is_bad_input_and_a_rollback_mends_it(store, lost):
    (store.root / lost).delete()
    with pytest.raises(InputError, match=r"(?s)'v3'.*--from-scratch"):
        train(store, "v4")
    with pytest.raises(InputError, match="v3"):
        publish(store, "v3")
    publish(store, "v2")
    assert train(store, "v4").manifest.parent == "v2"


@pytest.mark.parametrize(
    ("meanwhile", "latest", "message"),
    [
        (lambda store: publish(store, "v1"), "v1", "'v3', has been withdrawn"),
        (lambda store: train(store, "new", from_scratch=True, as_of="2020-01-04"), "new", "space"),
        (lambda store: (store.root / "v4/model").delete(), "v3", "not whole"),
    ],
    ids=["rollback", "from scratch", "lost files"],
)
def test_a_run_in_flight_yields_to_what_happened_meanwhile(store, meanwhile, latest, message):
    steps = training(store, version="v4")
    next(steps), next(steps)
    meanwhile(store)
    with pytest.raises(LineError, match=message) as refusal:
        next(steps)
    assert (refusal.value.exit_code, store.latest()) == (1, latest)
    assert train(store, "v4").manifest.parent == latest


def test_of_two_first_runs_one_sets_the_space(tmp_path):
    store = Store.at(tmp_path)
    slow = training(store, version="slow")
    next(slow)
    train(store, "quick")
    list(slow)
    assert statuses(store) == {"slow": "unpublished", "quick": "accepted"}


def test_a_time_far_ahead_is_refused_and_cannot_freeze_latest(store):
    with pytest.raises(InputError, match="in the future"):
        train(store, "typo", as_of="2072-01-01")
    store.open("v3").amend(as_of="2072-01-01T00:00:00.000000+00:00")
    assert train(store, "tonight").manifest.parent == "v3"
    assert store.latest() == "tonight"


def test_a_version_that_drifted_is_published_only_in_a_new_space(store):
    with pytest.raises(GateError, match="new space_id"):
        train(store, "far", {"drift": 0.6})
    space = publish(store, "far").manifest.space_id
    assert space != store.open("v3").manifest.space_id
    assert (
        publish(store, "far").manifest.space_id == train(store, "next").manifest.space_id == space
    )


def test_a_process_in_another_namespace_is_judged_by_its_heartbeat(store, monkeypatch):
    with monkeypatch.context() as container:
        container.setattr(
            Process, "current", lambda: Process(2**22 + 1, 0, "same host, other pids")
        )
        steps = training(store, version="v4")
        run = next(steps)
    prune(store, 1)
    assert run.folder.exists()
    monkeypatch.setattr(lease, "_PRESUMED_DEAD", 0)
    prune(store, 1)
    assert not run.folder.exists()
    with pytest.raises(LeaseLostError):
        list(steps)
    assert statuses(store) == {"v3": "accepted"}


def test_the_namespace_tells_containers_on_one_host_apart():
    assert os.readlink("/proc/self/ns/pid") in Process.current().namespace
    assert Process.current().is_running()


def test_two_runs_cannot_write_one_version(store):
    first = training(store, version="v4")
    next(first)
    with pytest.raises(LineError, match="Another run"):
        train(store, "v4")
    train(store, "v5")
    list(first)
    assert (store.latest(), statuses(store)["v4"]) == ("v5", "accepted")


def test_one_command_at_a_time_holds_the_lock(store, monkeypatch):
    monkeypatch.setattr(lease, "_LONGEST_WAIT", 0)
    with running(store) as run, run.lock(), pytest.raises(LineError, match="Another command"):
        publish(store, "v1")
    assert publish(store, "v1").name == store.latest()


def test_prune_spares_what_is_published_in_use_or_not_ours(store):
    root = Path(store.root.path)
    train(store, "v4")
    (root / "notes").mkdir()
    for foreign in ("notes/manifest.json", "v3/mine.txt"):
        (root / foreign).write_text("{}")
    with pytest.raises(KeyboardInterrupt), running(store) as dead:
        (dead.folder / "round").write_text("")
        dead.note(checkpoints={2: {}})
        raise KeyboardInterrupt
    publish(store, "v2")
    with running(store) as live:
        live.note(parent="v1")
        (live.folder / "round").write_text("")
        assert prune(store, 1) == ["v3"]
        assert (live.folder.exists(), dead.folder.exists()) == (True, False)
    assert [version.name for version in store.versions()] == ["v1", "v2", "v4"]
    assert (root / "notes/manifest.json").exists()
    assert [path.name for path in (root / "v3").iterdir()] == ["mine.txt"]


def test_stored_settings_outlive_the_flags(tmp_path):
    store = shutil.copytree(ROOT / "tests/stores/format-1", tmp_path / "store")
    manifest = json.loads((store / "first/manifest.json").read_text())
    manifest["settings"]["option_of_another_release"] = manifest["settings"].pop("min_degree")
    manifest["settings"]["gate"] = "a value of another release"
    (store / "first/manifest.json").write_text(json.dumps(manifest | {"new_key": 1}))
    assert Embeddings.open(store).infer(["v1", "v3"]).shape == (8,)
    assert publish(Store.at(store), "first").manifest_file.read_json()["new_key"] == 1
    missing = {field.name for field in fields(StoredSettings)} - set(asdict(Settings()))
    assert not missing, "a renamed flag must still be stored under its old name"
