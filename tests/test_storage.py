import pytest
from pyarrow import fs

import line_spark.fs
from line_spark.errors import InputError, redact
from line_spark.fs import Location


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/store?token=hunter2", "s3://***@bucket/store?***"),
        ("https://hunter2@host/table", "https://***@host/table"),
        ("s3://KEY:hun@ter/2@bucket/store", "s3://***@bucket/store"),
        ("jdbc:sqlserver://host;user=me;password=hunter2", "jdbc:sqlserver://host?***"),
        ("jdbc:sqlserver://host:1433;password=hun@ter2", "jdbc:sqlserver://?***"),
        ("Server=host;Password=hunter2;Port=1", "Server=host;Password=***;Port=1"),
        ("abfss://container@account/store", "abfss://container@account/store"),
        ("hdfs://host:8020/users/ann@example.org", "hdfs://host:8020/users/ann@example.org"),
    ],
)
def test_secrets_are_hidden(uri, shown):
    assert redact(f"failed at {uri} today") == f"failed at {shown} today"


def test_addresses_keep_only_what_finds_the_server():
    store = Location.of("s3://KEY:se/cr+et@bucket/a/store?token=hunter2&region=r")
    assert store.public_address == "s3://bucket/a/store?region=r"
    assert [*map(str, (store / "v1").ancestors())] == [
        "s3://bucket/a/store",
        "s3://bucket/a",
        "s3://bucket",
    ]
    assert Location.of("s3a://bucket/a/").contains(store)
    assert not Location.of("s3://bucket/a/st").contains(store)


def test_uris_with_one_slash_are_not_folders_here():
    assert str(Location.of("file:/lake/x")) == str(Location.of("file:///lake/x")) == "/lake/x"
    for uri in ("hdfs:/lake/store", "dbfs:/lake/store"):
        with pytest.raises(InputError, match="neither a local path nor a full URI"):
            Location.of(uri)


def test_spark_is_given_a_path_that_is_no_glob_and_not_on_its_default_file_system():
    assert Location.of("/lake/run[1]").spark_path == r"file:///lake/run\[1\]"
    assert Location.of("s3a://key:secret@lake/run?region=r").spark_path == "s3a://lake/run"


def test_only_a_bad_uri_is_bad_input(monkeypatch):
    with pytest.raises(InputError, match="Cannot open"):
        Location.of("nothing://bucket/store").exists()

    class Unreachable(fs.FileSystem):
        @staticmethod
        def from_uri(uri):
            raise OSError("Connection reset")

    monkeypatch.setattr(line_spark.fs.fs, "FileSystem", Unreachable)
    with pytest.raises(OSError, match="Connection reset"):
        Location.of("s3://bucket/store").exists()
