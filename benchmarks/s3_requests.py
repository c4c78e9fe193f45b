"""The requests that one job makes, as counted by a SeaweedFS server on loopback.

python -m benchmarks.s3_requests WEED JOB.py --edges PATH [more options of the job]
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import psutil
from pyarrow import fs

from benchmarks.measure import measure

KEYS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "hunter2secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    metrics_port: int

    @property
    def query(self) -> str:
        return f"?region=us-east-1&scheme=http&endpoint_override={self.endpoint}"

    @property
    def filesystem(self) -> fs.S3FileSystem:
        return fs.S3FileSystem(
            endpoint_override=self.endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )

    def requests(self) -> Counter[str]:
        """So far, by type."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            metrics = page.read().decode()
        counts: Counter[str] = Counter()
        for kind, count in re.findall(
            r'^SeaweedFS_s3_request_total{.*type="(\w+)"} (\S+)', metrics, re.M
        ):
            counts[kind] += round(float(count))
        return counts


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def s3_server(weed: str) -> Iterator[S3Server]:
    """With an empty bucket, `lake`. The environment must hold KEYS."""
    services = ("master", "volume", "filer", "s3")
    ports = {f"{name}.port{kind}": free_port() for name in services for kind in ("", ".grpc")}
    ports["metricsPort"] = free_port()
    ports["s3.port.iceberg"] = 0  # off, or two servers would clash on its default port
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=100"]
    options += [
        "-master.volumeSizeLimitMB=1024",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with tempfile.TemporaryDirectory() as data:
        command = [weed, "server", "-s3", f"-dir={data}", *options]
        process = psutil.Popen(
            command, cwd=data, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            deadline = time.monotonic() + 90
            while not is_listening(ports["s3.port"]):
                if time.monotonic() > deadline:
                    raise TimeoutError("The S3 server did not start.")
                time.sleep(0.2)
            server = S3Server(f"127.0.0.1:{ports['s3.port']}", ports["metricsPort"])
            server.filesystem.create_dir("lake")
            yield server
        finally:
            process.kill()
            process.wait()


def main(weed: str, job: str, *options: str) -> None:
    os.environ.update(KEYS)
    with s3_server(os.path.abspath(weed)) as server:
        before = server.requests()
        run = measure(["spark-submit", job, *options, "--output", f"s3://lake/store{server.query}"])
        made = server.requests() - before
    print(f"{made.total():,} requests in {run.seconds:.0f} s: {dict(made)}")
    print(f"Largest Python process: {run.largest_python_bytes / 2**30:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
