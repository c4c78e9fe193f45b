import shutil
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from line_spark import Embeddings
from line_spark.errors import LineError
from line_spark.store import upkeep
from line_spark.store.catalog import Store, folder_name
from line_spark.store.runs import running
from tests.helpers import files_in


@pytest.fixture
def store(clubs, tmp_path):
    """v1 to v4, of which v4 is published."""
    store = Store.at(shutil.copytree(clubs / "store", tmp_path / "store"))
    for number in (2, 3, 4):
        shutil.copytree(tmp_path / "store/v1", tmp_path / f"store/v{number}")
        store.version(f"v{number}").amend(as_of=f"300{number}")
    store.advance()
    return store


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


def test_prune_spares_what_is_published_in_use_or_not_ours(store):
    root = Path(store.root.path)
    (root / "notes").mkdir()
    for foreign in ("notes/manifest.json", "v3/mine.txt"):
        (root / foreign).write_text("{}")
    with pytest.raises(KeyboardInterrupt), running(store, None) as dead:
        (dead.folder / "round").write_text("")
        dead.note(checkpoints={"2": {}})
        raise KeyboardInterrupt
    store.publish("v2")
    with running(store, None) as live:
        live.note(parent="v1")
        (live.folder / "round").write_text("")
        assert upkeep.prune(store, 1) == ["v3"]
        assert (live.folder.exists(), dead.folder.exists()) == (True, False)
    assert [version.name for version in store.versions()] == ["v1", "v2", "v4"]
    assert (root / "notes/manifest.json").exists()
    assert [path.name for path in (root / "v3").iterdir()] == ["mine.txt"]


def test_forget_leaves_no_trace_and_the_rest_as_it_was(cli, store, tmp_path):
    before = Embeddings(store.open())
    kept = dict(zip(before.ids, before.vectors.tolist(), strict=True))
    del kept["jazz-17"]
    (tmp_path / "ids.txt").write_text("jazz-17\nnobody\n")
    with running(store, None):
        assert "at work" in cli("forget", store.root, "--ids", tmp_path / "ids.txt", expect=1)
    assert "v1: removed 1" in cli("forget", store.root, "--ids", tmp_path / "ids.txt")
    assert not any(b"jazz-17" in content for content in files_in(store.root.path).values())
    after = Embeddings(store.open())
    assert dict(zip(after.ids, after.vectors.tolist(), strict=True)) == kept


def test_two_runs_cannot_write_one_version(store):
    with running(store, None) as first, running(store, None) as second:
        first.claim("v5")
        with pytest.raises(LineError, match="Another run"):
            second.claim("v5")
        second.claim("v6")
