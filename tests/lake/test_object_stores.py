import json

import numpy as np
from deltalake import DeltaTable, write_deltalake
from pyarrow import fs

from benchmarks.s3_requests import KEYS, free_port, is_listening, s3_server
from line_spark import Embeddings
from line_spark.demo import planted
from line_spark.fs import Location
from line_spark.store.catalog import Store
from tests.cluster.conftest import CONDA, QUICK, assert_trained, wait_for
from tests.cluster.test_deployments import start_master, start_worker
from tests.helpers import JOB, ROOT, fit, run
from tests.lake.conftest import DELTA, spark_options
from tests.lake.flaky_proxy import flaky_proxy


def test_delta_in_and_out_on_a_flaky_s3_with_credentials_given_once(serve, tmp_path, monkeypatch):
    """The worker starts before any key is set, so its Python has only what the driver sends."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    master = start_master(serve)
    start_worker(serve, master, tmp_path / "worker", cores=2)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with s3_server(CONDA / "weed") as server, flaky_proxy(server.endpoint, 29) as (proxy, faults):
        direct = {"endpoint_url": f"http://{server.endpoint}", "allow_http": "true"}
        write_deltalake("s3://lake/events", planted(400, 3000, 4), storage_options=direct)
        DeltaTable("s3://lake/events", storage_options=direct).delete("src = 5 OR dst = 5")
        s3a = {
            "endpoint": proxy,
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "access.key": KEYS["AWS_ACCESS_KEY_ID"],
            "secret.key": KEYS["AWS_SECRET_ACCESS_KEY"],
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        settings = DELTA | {f"hadoop.fs.s3a.{name}": value for name, value in s3a.items()}
        with monkeypatch.context() as without_keys:
            without_keys.delenv("AWS_ACCESS_KEY_ID")
            without_keys.delenv("AWS_SECRET_ACCESS_KEY")
            log = run(
                *("spark-submit", "--master", master, *spark_options(["delta", "s3"], settings)),
                *(JOB, *QUICK, "--rounds=3", "--edges=s3a://lake/events"),
                *("--output=s3://lake/store", "--output-table=s3a://lake/vectors"),
                "--status-file=s3://lake/status.json",
                cwd=tmp_path,
            )
            listed = run(
                *("spark-submit", *spark_options([], settings), ROOT / "jobs/run_line.py"),
                *("versions", "s3://lake/store"),
            )
        assert KEYS["AWS_SECRET_ACCESS_KEY"] not in log
        assert len(faults) == 4, "each client met each kind of fault"
        stored = assert_trained(f"s3://lake/store{server.query}")
        assert f"* {stored.version.name}" in listed
        assert Location.of(f"s3://lake/status.json{server.query}").read_json()["published"]
        assert (stored.version.manifest.snapshot.id, 5 in stored.ids) == (1, False)
        table = DeltaTable("s3://lake/vectors", storage_options=direct)
        rows = table.to_pyarrow_table().to_pandas()
        np.testing.assert_array_equal(np.stack(rows.vector), stored.vectors[stored.rows(rows.id)])
        assert (
            json.loads(next(iter(table.history(1)))["userMetadata"])["version"]
            == stored.version.name
        )
        top = server.filesystem.get_file_info(fs.FileSelector("lake"))
        assert sorted(each.base_name for each in top) == [
            "events",
            "status.json",
            "store",
            "vectors",
        ]


def test_on_s3_a_pruned_version_can_be_run_again_and_a_large_export_is_whole(
    spark, cli, tmp_path, monkeypatch
):
    for name, value in (KEYS | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    with s3_server(CONDA / "weed") as server:
        address, graph = f"s3://lake/store{server.query}", planted(200, 1500, 4)
        for version in "abc":
            fit(spark, graph, address, version=version, samples="400K")
        cli("prune", address, "--keep=1")
        assert not any((Location.of(address) / name).files() for name in "ab")
        assert fit(spark, graph, address, version="a", samples="400K").version.name == "a"

        cli("export", address, "--output", tmp_path / "vectors")
        expected = (tmp_path / "vectors").read_text()
        for largest_copy in (len(expected), len(expected) - 1):
            monkeypatch.setattr("line_spark.fs._LARGEST_S3_COPY", largest_copy)
            folder = Location.of(f"s3://lake/{largest_copy}{server.query}")
            cli("export", address, "--output", (folder / "vectors").address)
            assert [file.read_text() for file in folder.files()] == [expected]


def test_a_store_on_gcs(serve, spark, cli, tmp_path):
    port = free_port()
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=lake"]
    serve("gcp-storage-emulator", "start", *options)
    wait_for(lambda: is_listening(port))
    address = f"gs://anonymous@lake/store?scheme=http&endpoint_override=127.0.0.1:{port}&retry_limit_seconds=5"
    store, graph = Store.at(address), planted(200, 1500, 4)
    for version in "abc":
        fit(spark, graph, address, version=version, samples="400K")
    assert (store.latest(), store.open().manifest.parent) == ("c", "b")
    cli("publish", address, "b")
    assert "Removed 1" in cli("prune", address, "--keep=1")
    assert (store.latest(), [each.name for each in store.versions()]) == ("b", ["b", "c"])
    (tmp_path / "ids.txt").write_text("7\n")
    assert "c: removed 1" in cli("forget", address, "--ids", tmp_path / "ids.txt")
    assert 7 not in Embeddings.open(address).ids


def test_a_read_shorter_than_the_servers_error_is_retried(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with s3_server(CONDA / "weed") as server, flaky_proxy(server.endpoint, 2) as (address, faults):
        Location.of(f"s3://lake/LATEST{server.query}").write_text("v1")
        query = server.query.replace(server.endpoint, address.removeprefix("http://"))
        assert {Location.of(f"s3://lake/LATEST{query}").read_text() for _ in range(12)} == {"v1"}
        assert faults["503", "pyarrow"] > 2
