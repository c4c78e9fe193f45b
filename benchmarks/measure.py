"""Running a command while watching its time, memory and writes."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil


@dataclass
class Measured:
    seconds: float = 0.0
    peak_bytes: int = 0  # of all its processes together
    python_bytes: int = 0  # of its Python processes together
    largest_python_bytes: int = 0
    written: dict[int, int] = field(default_factory=dict)  # bytes, by process id
    lines: list[tuple[float, str]] = field(default_factory=list)  # output, with when it came

    @property
    def written_bytes(self) -> int:
        """To any file: the store, the work folder and Spark's shuffle."""
        return sum(self.written.values())

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)


def measure(command: Sequence[object]) -> Measured:
    result, started = Measured(), time.perf_counter()
    # Some machines pin an old BLAS kernel, which would slow the peers.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with subprocess.Popen(
        [*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
    ) as process:
        watcher = threading.Thread(target=_watch, args=(process, result))
        watcher.start()
        result.lines = [(time.perf_counter() - started, line) for line in process.stdout or []]
    result.seconds = time.perf_counter() - started
    watcher.join()
    if process.returncode:
        raise SystemExit(f"{command[0]} failed:\n{result.output[-3000:]}")
    return result


def _watch(process: subprocess.Popen, result: Measured) -> None:
    root = psutil.Process(process.pid)
    while process.returncode is None:
        with contextlib.suppress(psutil.Error):
            processes = [root, *root.children(recursive=True)]
            sizes = [(each.name(), each.memory_info().rss) for each in processes]
            if psutil.LINUX:
                result.written |= {each.pid: each.io_counters().write_bytes for each in processes}
            pythons = [size for name, size in sizes if name.startswith("python")]
            result.peak_bytes = max(result.peak_bytes, sum(size for _, size in sizes))
            result.python_bytes = max(result.python_bytes, sum(pythons))
            result.largest_python_bytes = max([result.largest_python_bytes, *pythons])
        time.sleep(0.3)
