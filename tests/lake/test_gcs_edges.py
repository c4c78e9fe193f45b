from benchmarks.s3_requests import free_port, is_listening
from line_spark.fs import Location
from tests.cluster.conftest import QUICK, assert_trained, wait_for
from tests.helpers import JOB, run
from tests.lake.conftest import spark_options


def test_spark_reads_edges_on_gcs(serve, edges, tmp_path):
    port = free_port()
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=lake"]
    serve("gcp-storage-emulator", "start", *options)
    wait_for(lambda: is_listening(port))
    query = f"?scheme=http&endpoint_override=127.0.0.1:{port}&retry_limit_seconds=5"
    Location.of(edges).copy_to(Location.of(f"gs://anonymous@lake/edges/part-0.parquet{query}"))
    connector = {
        "impl": "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem",
        "block.size": 2**26,  # Hadoop 3.5's default, 64m, is not a number to this connector
        "auth.type": "UNAUTHENTICATED",
        "client.type": "HTTP_API_CLIENT",
        "storage.root.url": f"http://127.0.0.1:{port}/",
    }
    settings = {f"hadoop.fs.gs.{name}": value for name, value in connector.items()}
    store = f"gs://anonymous@lake/store{query}"
    run(
        *("spark-submit", *spark_options(["gcs"], settings | {"ui.enabled": "false"})),
        *(JOB, *QUICK, "--rounds=3", "--edges=gs://lake/edges", "--output", store),
        env={"NO_GCE_CHECK": "true", "GCE_METADATA_HOST": f"127.0.0.1:{port}"},
    )
    assert_trained(store)
