"""The graph: equal ranges of vertices, each with every edge that touches them.

A part knows its vertices' neighbours in both directions. So it can compute degrees alone, and it
knows which other parts need its rows without being asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from line_spark.fs import Location, side_by_side
from line_spark.kernels.sparse import bounds_of, compact, owners, pair_ends, pair_keys, sum_repeats
from line_spark.spark.packs import (
    Parcel,
    collect,
    post,
    read_parcel,
    take,
    write_pack,
)

Column = Sequence[Location]  # a pack for each part, with arrays that have a row for each vertex


@dataclass(frozen=True)
class Layout:
    vertices: int
    part_size: int

    @property
    def parts(self) -> int:
        return -(-self.vertices // self.part_size)

    def span(self, part: int) -> np.ndarray:
        """The numbers of a part's vertices."""
        first = part * self.part_size
        return np.arange(first, min(first + self.part_size, self.vertices), dtype=np.int32)

    def post(self, folder: Location, vertices: np.ndarray, columns: Parcel) -> Location:
        """Send each row to the part that holds its vertex."""
        return post(folder, vertices // self.part_size, self.parts, columns)

    def share(
        self, folder: Location, rows: Parcel, owners: np.ndarray, readers: np.ndarray
    ) -> Location:
        """Send row owners[i] to the part of vertex readers[i], once however many want it there."""
        needed = np.zeros((self.parts, self.part_size), bool)
        needed[readers // self.part_size, owners] = True
        return write_pack(folder, (take(rows, np.flatnonzero(chosen)) for chosen in needed))

    def tell(self, folder: Location, lists: "Adjacency", rows: Parcel) -> Location:
        """Send a part's rows to every part that holds a neighbour, for `Adjacency.told`."""
        return self.share(folder, rows, lists.owners, lists.neighbours)

    def lookup(self, column: Column, name: str, vertices: np.ndarray) -> np.ndarray:
        """A number for each of these vertices. It streams the whole column, so it is for scalars."""
        wanted, places = compact(vertices)
        pieces = np.split(
            wanted, np.searchsorted(wanted, self.part_size * np.arange(1, self.parts))
        )
        asked = dict(zip(column, pieces, strict=True))
        found = side_by_side(
            lambda pack: read_parcel(pack, 0, [name])[name][asked[pack] % self.part_size], column
        )
        return np.concatenate(found)[places]


@dataclass(frozen=True)
class Adjacency:
    """One part's lists: vertex v has the ascending neighbours[bounds[v]:bounds[v + 1]]."""

    bounds: np.ndarray
    neighbours: np.ndarray
    outgoing: np.ndarray  # the weight of the arc to the neighbour, or zero
    incoming: np.ndarray

    @classmethod
    def of(cls, span: np.ndarray, entries: Parcel) -> "Adjacency":
        """From entries (vertex, neighbour, outgoing, incoming); those of one pair are added."""
        keys = pair_keys(entries["vertex"] - span[0], entries["neighbour"])
        keys, *weights = sum_repeats(keys, entries["outgoing"], entries["incoming"])
        vertices, neighbours = pair_ends(keys)
        return cls(bounds_of(vertices, len(span)), neighbours, *weights)

    @cached_property
    def owners(self) -> np.ndarray:
        return owners(self.bounds)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.bounds)

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each vertex, the sum of a value over its entries."""
        return np.bincount(self.owners, values, len(self.bounds) - 1)

    def among_told(self) -> "Adjacency":
        """With each neighbour as its place among the rows that all parts `tell` this one."""
        return replace(self, neighbours=compact(self.neighbours)[1])

    def told(self, mail: Column, part: int, name: str) -> np.ndarray:
        """For each entry, the value that its neighbour's part told this one."""
        return collect(mail, part)[name][self.among_told().neighbours]

    def write(self, folder: Location) -> Location:
        names = ("bounds", "neighbours", "outgoing", "incoming")
        return write_pack(folder, [{name: getattr(self, name) for name in names}])


def post_arcs(
    folder: Location,
    layout: Layout,
    arcs: tuple[np.ndarray, np.ndarray, np.ndarray],
    both_ways: bool,
) -> Location:
    """Send arcs (sources, targets, weights) to the parts of both ends, as entries for `Adjacency`."""
    sources, targets, weights = arcs
    back = weights if both_ways else np.zeros_like(weights)
    entries = {
        "vertex": np.concatenate([sources, targets]),
        "neighbour": np.concatenate([targets, sources]),
        "outgoing": np.concatenate([weights, back]),
        "incoming": np.concatenate([back, weights]),
    }
    return layout.post(folder, entries["vertex"], entries)


@dataclass(frozen=True)
class Graph:
    layout: Layout
    vertices: Column  # id, side, key, degree and count (of neighbours), as the user gave them
    lists: Column
    keys: Column  # as told to each part, of its neighbours in the given graph
    two_sided: bool
    directed: bool
    arcs: int
    weight: float  # of all arcs
    without: Column | None = None  # the `entries` of each part's lists that count as absent

    def part(self, part: int, *names: str) -> Parcel:
        return read_parcel(self.vertices[part], 0, names)

    def adjacency(self, part: int) -> Adjacency:
        lists = read_parcel(self.lists[part])
        if self.without:
            absent = read_parcel(self.without[part])["entries"]
            for name in ("outgoing", "incoming"):
                lists[name] = lists[name].copy()
                lists[name][absent] = 0
        return Adjacency(**lists)
