"""Continuing from a parent version: whether a run can, and where each of its rows starts."""

from dataclasses import dataclass, field, replace

import numpy as np

from line_spark.array_files import writing
from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.quantize import as_halves, quantize
from line_spark.kernels.simd import bits
from line_spark.kernels.sparse import squares
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.prepare import GraphStats
from line_spark.spark.tasks import TaskRunner
from line_spark.store.tables import MODEL
from line_spark.store.version import Version
from line_spark.train.blocks import ParameterBlocks
from line_spark.train.model import Initializer
from line_spark.train.neighbour_means import (
    Copies,
    Neighbourhood,
    means_of,
    needs_exchange,
    share_rows,
)

_SHRINK = 0.8  # without it, norms grow with every refresh and accuracy falls


def require_compatible(parent: Version, settings: Settings, stats: GraphStats) -> None:
    id_type, has_names = stats.id_type, bool(stats.id_types)
    differences = [
        f"{flag(name)} was {getattr(parent.settings, name)} and is now {getattr(settings, name)}"
        for name in ("dim", "order", "directed", "bipartite", "smooth")
        if getattr(parent.settings, name) != getattr(settings, name)
    ]
    if has_names != bool(parent.manifest.id_types):
        differences.append(f"its vertices had {'no ' if has_names else ''}named types")
    elif not has_names and (parent.manifest.id_type == "string") != (id_type == "string"):
        differences.append(f"the id type was {parent.manifest.id_type} and is now {id_type}")
    if not parent.connected_vertices:
        differences.append("all its vertices were forgotten")
    if differences:
        raise InputError(
            f"Cannot continue from the version '{parent.name}': {'; '.join(differences)}.\n"
            "Add --from-scratch to start a new space, or use another --output."
        )


@dataclass(frozen=True)
class WarmStart:
    """Each row is the parent's, or else its neighbours' mean, or else a cold start."""

    graph: Graph
    diff: GraphDiff
    blocks: ParameterBlocks
    initializer: Initializer
    copies: list[dict[str, Copies]] = field(default_factory=list)  # by block and raw column

    def rows(self, block: int) -> np.ndarray:
        """All of a block's, as in the model."""
        count, tables = self.initializer.kind.tables, self.inherited(block)
        if self.diff.restarted:
            # Every mean is of the parent's rows, so none is filled in until all are known.
            means = [self._means(block, tables, table) for table in range(count)]
            for table, (vertices, rows) in enumerate(means):
                tables[vertices, table] = as_halves(rows)
        rows = tables.reshape(-1, self.initializer.dim)
        missing = np.flatnonzero(~bits(rows).any(axis=1)).astype(np.int32)
        first_row = np.int32(count * self.blocks.first_vertices[block])
        rows[missing] = as_halves(self.initializer.rows(first_row + missing))
        return rows

    def inherited(self, block: int) -> np.ndarray:
        """(vertices, tables, dim). A restarted vertex has zeros."""
        columns, count = self.initializer.kind.columns, len(self.blocks.span(block))
        tables = np.empty((count, len(columns), self.initializer.dim), np.float16)
        shrink = 1 if self.initializer.kind.is_softmax else _SHRINK
        for partition in self.blocks.partitions(block):
            stored = Lookup(self.diff.parent, self.graph.vertices(partition))
            factors = np.float32(shrink) * ~self.diff.status[partition].read().restarted
            for table, name in enumerate(columns):
                rows = as_halves(stored.column(MODEL, name) * factors[:, None])
                tables[self.blocks.locate(partition)[1], table] = rows
        return tables

    def _means(self, block: int, tables: np.ndarray, table: int) -> tuple[np.ndarray, np.ndarray]:
        """The vertices that have no row in a table but have a neighbour with one, and their means."""
        kind = self.initializer.kind
        column = kind.start_column(table, self.graph.schema.multipartite)
        own = quantize(np.ascontiguousarray(tables[:, kind.columns.index(column)]))
        copies = [each[column] for each in self.copies]
        known, vertices, rows = Neighbourhood(self.graph, self.blocks, block, own, copies), [], []
        for partition in self.blocks.partitions(block):
            place = self.blocks.locate(partition)[1]
            means = means_of(known.lists(partition), known.rows)
            wanted = np.flatnonzero(~bits(tables[place, table]).any(axis=1) & (squares(means) > 0))
            vertices.append(place.start + wanted)
            rows.append(means[wanted])
        return np.concatenate(vertices), np.concatenate(rows)


def with_copies(tasks: TaskRunner, start: WarmStart) -> WarmStart:
    """Send each block the parent's rows of its neighbours, if it needs any."""
    if not (start.diff.restarted and needs_exchange(start.blocks)):
        return start
    count = start.blocks.count
    copies = tasks.one_at_a_time.map("share the parent's rows", count, _share, tasks.folder, start)
    return replace(start, copies=copies)


def _share(block: int, folder: Location, start: WarmStart) -> dict[str, Copies]:
    tables, copies = start.inherited(block), {}
    with writing(folder, "block", block) as writer:
        for table, name in enumerate(start.initializer.kind.columns):
            rows = quantize(np.ascontiguousarray(tables[:, table]))
            copies[name] = share_rows(writer, start.graph, start.blocks, block, rows)
    return copies
