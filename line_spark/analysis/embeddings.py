"""A trained version, without Spark."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.analysis.searches import Searches
from line_spark.errors import InputError, UnknownIdError
from line_spark.inputs.in_memory import Path
from line_spark.python_calls import python_call
from line_spark.records import take
from line_spark.search.questions import type_flags
from line_spark.store.catalog import Store
from line_spark.store.tables import EMBEDDINGS, as_matrix, sides_of
from line_spark.store.version import Version

if TYPE_CHECKING:
    import pandas as pd

    from line_spark.infer.fold_in import FrozenModel, KnownRows

Weighted = Iterable[Any] | Mapping[Any, float]


class Similar(NamedTuple):
    id: Any
    cosine: float


def _in_own_kind(ids: pa.ChunkedArray, version: Version, side: int) -> list[Any]:
    """One type's ids. They may be integers where the version holds all ids as text."""
    kind = version.manifest.id_types.get(version.schema.types[side], "string")
    return (ids if kind == "string" else ids.cast(pa.int64())).to_pylist()


class Embeddings(Searches):
    """`ids`, and `vectors` with a row for each. Nothing is read until it is used."""

    def __init__(self, version: Version) -> None:
        self.version = version

    @classmethod
    @python_call
    def open(
        cls,
        store: Path,
        version: str | None = None,
        as_of: str | date | None = None,
    ) -> "Embeddings":
        """A version of a store: by name, the one that was current at a time, or the published one."""
        return cls(Store.at(store).open(version, as_of))

    @cached_property
    def _parts(self) -> list[pa.Table]:
        version = self.version
        return [version.read(EMBEDDINGS, part, version.id_columns) for part in range(version.parts)]

    @cached_property
    def vertices(self) -> pa.Table:
        """`id`, and `side` or `type` if there are several."""
        return pa.concat_tables(self._parts)

    @cached_property
    def ids(self) -> np.ndarray:
        return self.vertices["id"].to_numpy()

    @cached_property
    def sides(self) -> np.ndarray:
        """Each vertex's position in `version.schema.types`: 0 for "src", and 1 for "dst"."""
        return sides_of(self.vertices, self.version.schema)

    @cached_property
    def vectors(self) -> np.ndarray:
        return self.column("vector")

    def column(
        self, name: str, table: str = EMBEDDINGS, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """A column such as `degree` or `target`: all of it, or these rows."""
        ends = np.cumsum([len(part) for part in self._parts])
        wanted = np.arange(ends[-1]) if rows is None else np.asarray(rows)
        if wanted.dtype == bool:
            wanted = np.arange(ends[-1])[wanted]
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < ends[-1]:
            raise IndexError(f"Rows must be from 0 to {ends[-1] - 1:,}.")
        parts, out = np.searchsorted(ends, wanted, "right"), None
        for part in np.unique(parts).tolist():
            mine = parts == part
            places = wanted[mine] - (ends[part] - len(self._parts[part]))
            values = self.version.matrix(self.version.take(table, part, places, [name])[name])
            out = np.empty((len(wanted), *values.shape[1:]), values.dtype) if out is None else out
            out[mine] = values
        return np.empty(0) if out is None else out

    @python_call
    def to_pandas(self, column: str = "vector", side: str | None = None) -> "pd.DataFrame":
        """A row for each vertex, and a column for each dimension: `vector_0` and so on.

        The index is the id. With several types it is the type and the id, unless `side` picks one.
        """
        import pandas as pd

        version, schema = self.version, self.version.schema
        if column not in (known := version.columns(EMBEDDINGS)[len(version.id_columns) :]):
            raise InputError(f"column must be one of {', '.join(known)}, not {column!r}.")
        rows = None
        if side:
            rows = np.flatnonzero(self.sides == schema.side(side))
            ids = _in_own_kind(self.vertices["id"].take(rows), version, schema.side(side))
            index = pd.Index(ids, name="id")
        else:
            index = self.vertices.to_pandas().set_index(version.id_columns[::-1]).index
        values = self.column(column, rows=rows)
        names = [f"{column}_{at}" for at in range(values.shape[1])] if values.ndim > 1 else [column]
        return pd.DataFrame(values, index, names, copy=False)

    @python_call
    def rows(self, ids: Iterable[Any], side: str | None = None) -> np.ndarray:
        """The row of each id. An unknown id is an error: choose the known ones with `has`."""
        ids = list(ids)
        rows, known = self._look_up(ids, side)
        if not known.all():
            raise UnknownIdError(
                f"The version '{self.version.name}' has no vertex {ids[int(known.argmin())]!r} "
                f"({(~known).sum():,} of {len(ids):,} ids are unknown). `has(ids)` tells which."
            )
        return rows

    @python_call
    def has(self, ids: Iterable[Any], side: str | None = None) -> np.ndarray:
        """For each id, whether it is a vertex."""
        return self._look_up(ids, side)[1]

    def _look_up(self, ids: Iterable[Any], side: str | None) -> tuple[np.ndarray, np.ndarray]:
        index = self._index[self._side(side)]
        rows = np.array([index.get(self.version.typed_id(id_), -1) for id_ in ids], np.int64)
        return rows, rows >= 0

    @cached_property
    def _index(self) -> list[dict[Any, int]]:
        members = (
            np.flatnonzero(self.sides == side) for side in range(len(self.version.schema.types))
        )
        return [dict(zip(self.ids[rows].tolist(), rows.tolist(), strict=True)) for rows in members]

    def _side(self, side: str | None) -> int:
        schema = self.version.schema
        if side is None and len(schema.sides) > 1 and schema.type_column == "type":
            raise InputError(f"Say which type the ids are of: {type_flags(schema)}.")
        return schema.sides[0] if side is None else schema.side(side)

    def _require_one(self, id_: Any, sides: list[int]) -> None:
        if len(sides) > 1:
            choices = type_flags(self.version.schema, sorted(sides))
            raise InputError(f"{id_!r} is an id of several types. Say which with {choices}.")

    def _find(self, id_: Any, side: str | None) -> int:
        typed = self.version.typed_id(id_)
        found = pc.equal(self.vertices["id"], typed).fill_null(False).to_numpy()
        rows = np.flatnonzero(found & (self.sides == self._side(side)) if side else found)
        if not len(rows):
            raise UnknownIdError(f"The version '{self.version.name}' has no vertex {id_!r}.")
        self._require_one(id_, self.sides[rows].tolist())
        return int(rows[0])

    @python_call
    def similar(
        self, id_: Any, k: int = 10, side: str | None = None, inferred: Path | None = None
    ) -> list[Similar]:
        """The k nearest vertices of the same type, by cosine.

        It streams the files, unless `vectors` has been loaded. `inferred` is an output of `infer`.
        """
        schema = self.version.schema
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        if inferred is not None:
            found = self.neighbours([id_], k, side=side, inferred=inferred)
            self._require_one(id_, sides := np.unique(sides_of(found, schema)).tolist())
            ids = _in_own_kind(found["neighbour"], self.version, sides[0]) if sides else []
            return [*map(Similar, ids, found["cosine"].to_pylist())]
        row = self._find(id_, side)
        loaded = vars(self).get("vectors")
        wanted = self.column("vector", rows=np.array([row]))[0] if loaded is None else loaded[row]

        def scan(part: int) -> list[np.ndarray]:
            batches = self.version.batches(EMBEDDINGS, part, ["vector"])
            return [
                np.einsum("ij,j", as_matrix(batch["vector"]), wanted)
                for batch in batches
                if len(batch)
            ]

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            scans = (
                pool.map(scan, range(self.version.parts)) if loaded is None else [[loaded @ wanted]]
            )
            cosines = np.concatenate([piece for pieces in scans for piece in pieces])
        cosines /= wanted @ wanted  # every vector has the same length
        others = np.flatnonzero(self.sides == self.sides[row])
        others = others[others != row]
        if k < len(others):
            others = others[np.argpartition(-cosines[others], k)[:k]]
        best = others[np.argsort(-cosines[others], kind="stable")]
        ids = _in_own_kind(self.vertices["id"].take(best), self.version, self.sides[row])
        return [*map(Similar, ids, cosines[best].tolist())]

    @cached_property
    def _frozen(self) -> tuple["FrozenModel", "KnownRows"]:
        from line_spark.infer.fold_in import FrozenModel, known_rows
        from line_spark.kernels.quantize import quantize

        def quantized(table: str, name: str) -> np.ndarray:
            return quantize(self.column(name, table))

        return FrozenModel.of(self.version), known_rows(
            self.version, self.column("degree"), self.sides, quantized
        )

    @python_call
    def infer(
        self,
        neighbours: Weighted,
        incoming: Weighted = (),
        side: str | None = None,
        column: str = "vector",
        relation: str | None = None,
    ) -> np.ndarray:
        """A vector for one new vertex, from its neighbours' ids, or a mapping of them to weights.

        In a directed graph, `neighbours` are its targets and `incoming` its sources. With
        several types, `side` is the new vertex's own, or else it is the source of its edges, which
        are of one `relation`. `column` may also be "query" or "target". The
        first call loads the model.
        """
        from line_spark.infer.fold_in import KnownRows, fold_in
        from line_spark.preprocess.graph import WEIGHT_TRANSFORMS, Adjacency

        settings, (frozen, known) = self.version.settings, self._frozen
        schema, manifest = self.version.schema, self.version.manifest
        kind = schema.relation(relation)
        own = self._side(side) if side else kind.source
        if own not in (kind.source, kind.target):
            raise InputError(f"The relation '{kind.name}' has no end of the type {side!r}.")
        arcs = [
            (id_, given[id_] if isinstance(given, Mapping) else 1.0, is_incoming)
            for is_incoming, given in enumerate([neighbours, incoming])
            for id_ in ([given] if isinstance(given, str) else given)
        ]
        weights = np.array([arc[1] for arc in arcs], float)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError("Weights must be finite and not negative.")
        rows, is_known = self._look_up(
            (arc[0] for arc in arcs), schema.types[kind.source + kind.target - own]
        )
        useful = is_known & (weights > 0)
        if not useful.any():
            raise InputError(
                "None of the neighbours is in the model, so there is nothing to infer from."
            )
        rows, places = np.unique(rows[useful], return_inverse=True)
        inward = np.array([arc[2] for arc in arcs], bool)[useful]
        both = [weights[useful] * ((inward == way) | (not kind.one_way)) for way in (False, True)]
        transform = WEIGHT_TRANSFORMS[settings.weight_transform]
        scale = manifest.relations[kind.name].scale if manifest.relations else 1
        outgoing, arriving = (
            (scale * transform(np.bincount(places, each))).astype(np.float32) for each in both
        )
        lists = Adjacency(
            np.array([0, len(rows)]), np.arange(len(rows), dtype=np.int32), outgoing, arriving
        )
        sides = np.array([own])
        fitted = fold_in(frozen, lists, sides, take(known, rows), contexts=False)
        degree = (outgoing + arriving * schema.directed).sum(keepdims=True)
        published = frozen.published(
            KnownRows(degree, sides, **fitted),
            {kind.name: arriving.sum(keepdims=True) * (own == kind.target)},
        )
        if column not in published:
            raise InputError(f"This version can infer {', '.join(published)}, but not {column!r}.")
        return published[column][0]
