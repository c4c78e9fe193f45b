"""Where a search's tasks run: on Spark's executors, or in this process."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from line_spark.fs import Location
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

Result = TypeVar("Result")


@dataclass(frozen=True)
class Runner:
    folder: Location  # for work files
    tasks: TaskRunner | None = None

    @classmethod
    def on_spark(cls, tasks: TaskRunner) -> "Runner":
        return cls(tasks.folder, tasks.one_at_a_time)

    @classmethod
    @contextlib.contextmanager
    def here(cls) -> Iterator["Runner"]:
        with tempfile.TemporaryDirectory(prefix="line-spark-") as folder:
            yield cls(Location.of(folder))

    @property
    def slots(self) -> int:
        return self.tasks.resources.slots if self.tasks else 1

    @property
    def threads(self) -> int:
        """For each task."""
        return self.tasks.resources.task_cpus if self.tasks else pa.cpu_count()

    def map(
        self, description: str, count: int, function: Callable[..., Result], *arguments: Any
    ) -> list[Result]:
        """As `TaskRunner.map`."""
        if self.tasks and count:
            return self.tasks.map(description, count, function, *arguments)
        sent = {at: _send(each) for at, each in enumerate(arguments) if isinstance(each, Shuffle)}

        def arguments_of(index: int) -> Iterator[Any]:
            for at, argument in enumerate(arguments):
                yield Inbox.of(sent[at].pop(index, [])) if at in sent else argument

        return [function(index, *arguments_of(index)) for index in range(count)]


def _send(shuffle: Shuffle) -> dict[int, list[Message]]:
    received = defaultdict(list)
    for sender in range(shuffle.senders):
        for message in shuffle.send(sender, *shuffle.arguments):
            received[message.receiver].append(message)
    return received
