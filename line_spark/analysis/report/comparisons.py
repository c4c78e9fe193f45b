"""Scoring a version, and then the few before it, at a bounded cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from line_spark.analysis.embeddings import Embeddings
from line_spark.errors import InputError, LineError
from line_spark.store.manifest import ACCEPTED
from line_spark.store.version import Version

Evaluation = TypeVar("Evaluation")
MOST_EARLIER = 3
LARGE_VERSION = 100_000  # vertices; a larger version is held against only one


@dataclass(frozen=True)
class Compared(Generic[Evaluation]):
    own: Evaluation
    pairs: list[Evaluation] = field(default_factory=list)  # each against one earlier version
    skipped: list[str] = field(default_factory=list)  # why an earlier one could not be scored


def earlier_versions(
    version: Version, versions: Sequence[Version], count: int | None
) -> list[Version]:
    """The last accepted ones, newest first. A later one may have been trained on the test edges."""
    if count is None:
        count = MOST_EARLIER if version.manifest.vertices <= LARGE_VERSION else 1
    if count < 0:
        raise InputError(f"The number of earlier versions must be 0 or more, not {count}.")
    return [
        each
        for each in reversed(versions)
        if each.manifest.status == ACCEPTED and each.manifest.position < version.manifest.position
    ][:count]


def compare(
    evaluate: Callable[[Embeddings | None], Evaluation], earlier: Sequence[Version]
) -> Compared[Evaluation]:
    """`evaluate` takes the version to hold this one against."""
    compared = Compared(evaluate(None))
    for version in earlier:
        try:
            compared.pairs.append(evaluate(Embeddings(version)))
        except (LineError, OSError) as error:  # as when it has other ids, or has lost its files
            compared.skipped.append(f"'{version.name}' could not be scored. {error}")
    return compared
