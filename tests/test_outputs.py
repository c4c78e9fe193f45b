"""No command replaces what it did not write."""

import json
import shutil

import pandas as pd
import pytest

from line_spark.cli import jobs
from line_spark.fs import Location
from line_spark.store.outputs import require_place_for_store
from tests.helpers import files_in, write_files


@pytest.fixture
def here(clubs, tmp_path, monkeypatch):
    shutil.copytree(clubs / "store", tmp_path / "store")
    (tmp_path / "lake").mkdir()
    shutil.copy(clubs / "edges.parquet", tmp_path / "lake/part-0.parquet")
    pd.DataFrame({"src": ["new"], "dst": ["jazz-1"]}).to_parquet(tmp_path / "new.parquet")
    write_files(
        tmp_path,
        {
            "notes.txt": "1 2\n3 4 5\n",
            "theirs/_summary.json": "{}",
            "theirs/part-00000.parquet": "x",
        },
    )
    (tmp_path / "link").symlink_to(tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    return tmp_path


INFER = "infer --model store --edges new.parquet"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export store --output notes.txt", "add --overwrite"),
        ("report store --output notes.txt", "add --overwrite"),
        ("export store --overwrite --output store/LATEST", "part of a store"),
        ("export store --overwrite --output link/v1/manifest.json", "part of a store"),
        ("export store --output store/v1/embeddings/more.txt", "part of a store"),
        ("export store --overwrite --output lake", "is a folder"),
        ("report store --labels notes.txt --overwrite --output notes.txt", "change the input"),
        ("train --edges lake --output lake", "change the input"),
        ("train --edges la*e --output lake/store", "change the input"),
        ("train --edges lake --output new --work-dir lake/work", "change the input"),
        ("train --edges new.parquet --output lake", "holds a table"),
        ("train --edges new.parquet --output store/v1/model/x", "part of a store"),
        ("train --edges lake --output new --status-file notes.txt", "did not write it"),
        ("train --edges lake --edges new.parquet --output new", "--edges is given twice"),
        (f"{INFER} --output theirs", "is not empty"),
        (f"{INFER} --overwrite --output store", "holds a store"),
        (f"{INFER} --overwrite --output .", "change the input"),
        ("recommend store --edges lake --overwrite --output lake", "change the input"),
        ("recommend store --overwrite --output store/v1", "holds a store"),
    ],
)
def test_refusals_change_nothing(cli, here, command, message):
    before = files_in(here)
    assert message in cli(*command.split(), expect=2)
    assert files_in(here) == before


def test_a_store_may_be_named_embeddings_where_its_parent_folder_cannot_be_read(
    monkeypatch, tmp_path
):
    def denied(file):
        raise OSError(f"AWS Error ACCESS_DENIED during HeadObject operation on {file}")

    monkeypatch.setattr(Location, "reader", denied)
    require_place_for_store(Location.of(tmp_path / "embeddings"), None, [])
    assert not list(tmp_path.iterdir())


def test_the_table_that_was_trained_on_is_an_input_too(cli, clubs):
    options = ["--overwrite", "--output", clubs / "edges.parquet"]
    assert "change the input" in cli("export", clubs / "store", *options, expect=2)


def test_a_command_replaces_its_own_output_and_others_on_request(cli, here):
    for options in ([], ["--binary"], []):
        cli("export", "store", "--output", "vectors", *options)
    cli("export", "store", "--output", "notes.txt", "--overwrite")
    assert (here / "notes.txt").read_bytes() == (here / "vectors").read_bytes()
    for options in (["--overwrite"], []):
        cli(
            "infer",
            "--model=store",
            "--edges",
            here / "new.parquet",
            "--output",
            "theirs",
            *options,
        )
        assert pd.read_parquet("theirs").id.tolist() == ["new"]


def test_a_killed_driver_leaves_no_old_status(cli, here, monkeypatch):
    options = ["infer", "--model=store", "--edges", here / "new.parquet", "--output=out"]
    options += ["--status-file", "status.json"]
    cli(*options)
    assert json.loads((here / "status.json").read_text())["outcome"] == "success"

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(jobs, "session_for", killed)
    with pytest.raises(KeyboardInterrupt):
        cli(*options)
    assert not (here / "status.json").exists()
