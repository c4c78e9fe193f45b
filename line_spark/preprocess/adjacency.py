"""Building the graph's parts from the stashed rows."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location, side_by_side
from line_spark.kernels.sparse import pair_ends
from line_spark.preprocess.aggregate import Pairs, sum_pairs
from line_spark.preprocess.graph import Adjacency, Graph, Layout, post_arcs
from line_spark.preprocess.ingest import Stash
from line_spark.preprocess.vertex_index import Numbering, number_vertices
from line_spark.spark.packs import collect, read_parcel, write_pack
from line_spark.spark.tasks import Crew
from line_spark.store.figures import Totals

MOST_VERTICES = 2**30  # so that the 2V rows of second order have 32-bit numbers
_PART_VERTICES, _PART_ARCS = 2**18, 3_000_000  # at 128 dimensions
_MOST_PARTS = 2**16 - 1


@dataclass(frozen=True)
class Census:
    """What became of the user's table."""

    id_type: str
    rows: int
    dropped: dict[str, int]  # rows by reason
    without_edges: int  # vertices that had only dropped rows
    vertices: int
    edges: int
    weight: float
    checksum: int
    degrees: dict[int, int]  # vertices by their number of neighbours

    @property
    def totals(self) -> Totals:
        return Totals(self.vertices, self.edges, self.weight)

    @property
    def fingerprint(self) -> str:
        """The same for the same pairs and weights, however they were ordered or split."""
        return f"{self.id_type}-{self.edges}-{self.checksum:016x}"


def build_graph(crew: Crew, stash: Stash, settings: Settings) -> tuple[Graph, Census]:
    """The graph, whose files replace the stash's."""
    passing, both_ways = crew.within("indexing"), not settings.one_way
    numbering = number_vertices(passing, stash.chunks)
    _require_at_most(numbering.count, MOST_VERTICES, "vertices")
    pairs = sum_pairs(passing, stash.chunks, numbering, settings.weight_transform)
    side_by_side(Location.delete, [chunk.pack for chunk in stash.chunks])
    edges = sum(each.count for each in pairs)
    layout = _layout(numbering.count, edges, settings.dim)
    mail = passing.map(len(pairs), _post_pairs, pairs, layout, both_ways)
    vertices, lists, keys, degrees, weights = zip(
        *crew.map(layout.parts, _build_part, layout, mail, numbering, both_ways), strict=True
    )
    passing.folder.delete()
    arcs = edges * (1 + both_ways)
    graph = Graph(
        layout, vertices, lists, keys, settings.bipartite, settings.one_way, arcs, sum(weights)
    )
    return graph, Census(
        id_type=stash.id_type,
        rows=stash.rows.total(),
        dropped=stash.dropped,
        without_edges=numbering.without_edges,
        vertices=numbering.count,
        edges=edges,
        weight=sum(each.weight for each in pairs),
        checksum=sum(each.checksum for each in pairs) % 2**64,
        degrees=dict(sorted(sum(degrees, Counter()).items())),
    )


def _require_at_most(count: int, most: float, what: str) -> None:
    if count > most:
        raise InputError(f"The graph has {count:,} {what}, and the limit is {int(most):,}.")


def _layout(vertices: int, edges: int, dim: int) -> Layout:
    """Parts depend on the graph and the dimension alone, so results do not depend on the cluster."""
    scale = max(1, dim / 128)
    _require_at_most(edges, _MOST_PARTS * _PART_ARCS / 2 / scale, f"edges at {dim} dimensions")
    parts = math.ceil(max(vertices / _PART_VERTICES, 2 * edges / _PART_ARCS) * scale)
    return Layout(vertices, -(-vertices // parts))


def _post_pairs(
    index: int, folder: Location, pairs: list[Pairs], layout: Layout, both_ways: bool
) -> Location:
    held = read_parcel(pairs[index].pack)
    return post_arcs(folder, layout, (*pair_ends(held["pair"]), held["weight"]), both_ways)


def _build_part(
    part: int,
    folder: Location,
    layout: Layout,
    mail: list[Location],
    numbering: Numbering,
    both_ways: bool,
) -> tuple[Location, Location, Location, Counter[int], float]:
    span = layout.span(part)
    lists, vertices = Adjacency.of(span, collect(mail, part)), numbering.named(span)
    outgoing = lists.total(lists.outgoing)
    vertices["degree"] = outgoing if both_ways else outgoing + lists.total(lists.incoming)
    vertices["count"] = lists.counts.astype(np.int32)
    counts, often = np.unique(lists.counts, return_counts=True)
    degrees = Counter(dict(zip(counts.tolist(), often.tolist(), strict=True)))
    keys = layout.tell(folder, lists, {"key": vertices["key"]})
    return write_pack(folder, [vertices]), lists.write(folder), keys, degrees, float(outgoing.sum())
