"""A local run under a real memory limit, in a control group below the test's own."""

import contextlib
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from line_spark import Embeddings
from line_spark.demo import planted
from tests.cluster.conftest import wait_for
from tests.helpers import run

LIMIT = 3 * 2**30


@dataclass(frozen=True)
class Container:
    folder: Path
    is_version_1: bool

    def run(self, *command, **options):
        enter = f'echo $$ > {self.folder}/cgroup.procs && exec "$@"'
        return run("sh", "-c", enter, "sh", *command, **options)

    def kills(self):
        events = self.folder / ("memory.oom_control" if self.is_version_1 else "memory.events")
        return int(re.search(r"oom_kill (\d+)", events.read_text())[1])


@pytest.fixture
def container():
    with contextlib.ExitStack() as cleanup:
        try:
            lines = Path("/proc/self/cgroup").read_text().splitlines()
            groups = dict(line.split(":", 2)[1:] for line in lines)
            controller = "memory" if "memory" in groups else ""
            folder = Path(f"/sys/fs/cgroup/{controller}{groups[controller]}/{uuid.uuid4().hex}")
            folder.mkdir()
            cleanup.callback(folder.rmdir)
            limit = "memory.limit_in_bytes" if controller else "memory.max"
            with open(folder / limit, "r+") as file:
                file.write(str(LIMIT))
        except OSError as error:
            pytest.skip(f"Cannot make a control group with a memory limit: {error}")
        yield Container(folder, bool(controller))
        wait_for(lambda: not (folder / "cgroup.procs").read_text())  # the JVM ends after Python


def test_the_plan_fits_a_containers_memory(container, tmp_path):
    """Of 3 GB, the JVM's heap and the driver leave a gigabyte. The job takes most of that."""
    planted(240_000, 480_000, 4).to_parquet(tmp_path / "edges.parquet")
    options = ["--edges=edges.parquet", "--order=2", "--samples=2M", "--gate=off", "--output=store"]
    refusal = container.run(
        "line-spark", "train", *options, "--dim=1024", "--shards=1", cwd=tmp_path, expect=2
    )
    assert "but it has 1.00 GB" in refusal
    container.run("line-spark", "train", *options, "--dim=192", cwd=tmp_path)
    assert Embeddings.open(tmp_path / "store").vectors.shape == (240_000, 192)
    assert container.kills() == 0
