"""The kinds of vertex and of edge in a graph.

A plain graph has one type and one relation, and --bipartite has two types. A vertex's type is held
as a number, its *side*. The two sides of --bipartite are 0 and 1, and types with names follow.
"""

from dataclasses import dataclass

from line_spark.errors import InputError

SIDES = ("src", "dst")
EDGES = "edges"  # the relation of a table that names none
MOST_RELATIONS, MOST_TYPES = 256, 100


@dataclass(frozen=True)
class Relation:
    name: str
    source: int  # the side of each end
    target: int
    directed: bool

    @property
    def within_type(self) -> bool:
        return self.source == self.target

    @property
    def one_way(self) -> bool:
        """Two types already say which end is which, and each learns from the other."""
        return self.directed and self.within_type

    @property
    def symmetric(self) -> bool:
        """Whether a row means the same with its ends swapped."""
        return self.within_type and not self.directed


@dataclass(frozen=True)
class Schema:
    types: list[str]  # by side. A refresh keeps its parent's, since a vertex's key depends on it.
    relations: list[Relation]

    @classmethod
    def plain(cls, bipartite: bool, directed: bool) -> "Schema":
        return cls([*SIDES[: 1 + bipartite]], [Relation(EDGES, 0, int(bipartite), directed)])

    @property
    def sides(self) -> list[int]:
        """Those that the relations use."""
        return sorted({side for each in self.relations for side in (each.source, each.target)})

    @property
    def type_column(self) -> str | None:
        """The column that has each vertex's type, in a version's tables."""
        return "type" if len(self.types) > len(SIDES) else "side" if len(self.types) > 1 else None

    @property
    def directed(self) -> bool:
        return any(each.one_way for each in self.relations)

    @property
    def multipartite(self) -> bool:
        return not any(each.within_type for each in self.relations)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.relations]

    def relation(self, name: str | None) -> Relation:
        """It need not be named if there is only one."""
        if name is None and len(self.relations) == 1:
            return self.relations[0]
        if name not in self.names:
            problem = "Say which --relation" if name is None else f"There is no relation {name!r}"
            raise InputError(f"{problem}. The relations are: {', '.join(self.names)}.")
        return self.relations[self.names.index(str(name))]

    def side(self, name: str) -> int:
        """In a graph of one type, "src" and "dst" both mean that type."""
        if not self.type_column and name in SIDES:
            return 0
        known = [self.types[side] for side in self.sides] if self.type_column else SIDES
        if name not in known:
            listed = " or ".join(map(repr, known))
            raise InputError(f"A {self.type_column or 'side'} is {listed}, not {name!r}.")
        return self.types.index(name)
