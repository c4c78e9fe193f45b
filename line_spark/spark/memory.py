"""The memory that a Python task may use, from Spark's settings or from the machine."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

import psutil

_MEGABYTE = 2**20
_UNKNOWN = 4 * 2**30  # where nothing enforces a limit, as on a standalone cluster
_LEAST_OVERHEAD, _OVERHEAD_FACTORS = "384m", {"yarn": "0.1", "k8s": "0.4"}  # Spark's defaults
_RESERVED_ADDRESSES = 3 * 2**30  # that a worker maps and never touches: libraries, stacks, arenas
_CGROUPS = Path("/sys/fs/cgroup")

Setting = Callable[[str, str], str]  # one of Spark's, given its name and a default


def machine_memory(setting: Setting) -> int:
    """For all the Python tasks of a local master."""
    two_thirds = psutil.virtual_memory().total * 2 // 3
    if limit := container_limit():  # it also holds the JVM and the driver
        beside = size_in_bytes(setting("spark.driver.memory", "1g")) + 512 * _MEGABYTE
        return min(two_thirds, max(limit - beside, limit // 3))  # a small job leaves the heap empty
    return two_thirds


def container_limit() -> int | None:
    """The lowest limit of this process's control group and those above it, in version 1 or 2."""
    limits = []
    with contextlib.suppress(FileNotFoundError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                own = Path(group.lstrip("/"))
                files = [_CGROUPS / controllers / each / name for each in (own, *own.parents)]
                limits += [file.read_text().strip() for file in files if file.exists()]
    return min((int(each) for each in limits if each.isdigit()), default=None)


def executor_task_memory(
    setting: Setting, manager: str, cores: int, tasks: int, release: tuple[int, ...]
) -> int:
    """For one of an executor's `tasks`. `manager` is the start of the master's address."""
    if address_limit := setting("spark.executor.pyspark.memory", ""):
        # Before 4.3, Spark shares it among the cores, however many a task takes.
        each = size_in_bytes(address_limit) // (cores if release < (4, 3) else tasks)
        return max(0, each - _RESERVED_ADDRESSES)
    if overhead := setting("spark.executor.memoryOverhead", ""):
        return size_in_bytes(overhead) // tasks
    if manager not in _OVERHEAD_FACTORS:
        return _UNKNOWN
    factor = float(setting("spark.executor.memoryOverheadFactor", _OVERHEAD_FACTORS[manager]))
    least = size_in_bytes(setting("spark.executor.minMemoryOverhead", _LEAST_OVERHEAD))
    return max(least, int(factor * size_in_bytes(setting("spark.executor.memory", "1g")))) // tasks


def size_in_bytes(size: str) -> int:
    """A memory setting of Spark's, which is in MiB when it has no unit."""
    number, unit = re.findall(r"(\d+)(\D?)", size.lower())[0]
    return int(number) * 1024 ** "bkmgtp".index(unit or "m")
