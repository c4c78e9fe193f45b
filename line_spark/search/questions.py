"""Which vertices ask, which are candidates, and which columns score them."""

from dataclasses import dataclass

from line_spark.errors import InputError
from line_spark.schema import SIDES
from line_spark.store.version import Version


@dataclass(frozen=True)
class Role:
    side: str | None  # None in a graph with one kind of vertex
    column: str


@dataclass(frozen=True)
class Question:
    askers: Role
    candidates: Role
    scale: float = 1.0  # a score is the inner product times this

    @property
    def columns(self) -> list[str]:
        return [self.askers.column, self.candidates.column]

    @property
    def among_peers(self) -> bool:
        """Whether an asker is a candidate too, and must be kept from finding itself."""
        return self.askers.side == self.candidates.side


def next_links(version: Version) -> Question:
    if not version.settings.links:
        raise InputError(
            "This version has no link vectors. Train with --link-vectors or --bipartite."
        )
    source, target = SIDES if version.settings.bipartite else (None, None)
    return Question(Role(source, "query"), Role(target, "target"))


def nearest(version: Version, side: str | None) -> list[Question]:
    """By cosine, within one side or within each."""
    if side not in (None, *SIDES):
        raise InputError(f"A side is 'src' or 'dst', not {side!r}.")
    sides = [side] if side else SIDES
    roles = [Role(each, "vector") for each in (sides if version.settings.bipartite else [None])]
    return [Question(role, role, 1 / version.squared_length) for role in roles]
