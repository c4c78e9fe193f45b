"""One version in a store: its manifest and its two tables. docs/store.md describes the format."""

import contextlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.errors import InputError, LineError
from line_spark.fs import Location, map_files
from line_spark.models import ModelKind
from line_spark.records import from_json
from line_spark.schema import Schema
from line_spark.store.link_score import LinkScore
from line_spark.store.manifest import FORMAT, Manifest, StoredSettings
from line_spark.store.tables import EMBEDDINGS, MODEL, as_matrix, part_name, run_of, take_rows

MANIFEST, SPACE, EXCLUDED = "manifest.json", "space.json", "excluded.arrow"
OPERATORS, FEATURE_MODEL = "operators.npy", "features.npz"
# A version's own files, and the drafts of them that a killed writer leaves.
_OWN_FILE = re.compile(
    rf"(({EMBEDDINGS}|{MODEL})/\.?part-\d{{5}}\.parquet"
    rf"|\.?({MANIFEST}|{SPACE}|{EXCLUDED}|{OPERATORS}|{FEATURE_MODEL}))"
    r"(\.[0-9a-f]{32})?"
)


class ChangedVersionError(LineError):
    """A version's files are not those that its reader first saw."""


@dataclass(frozen=True)
class Version:
    folder: Location
    _rows_seen: dict[int, int] = field(default_factory=dict, compare=False, repr=False)  # by part

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def manifest_file(self) -> Location:
        """Written last: a version without one is not complete."""
        return self.folder / MANIFEST

    @property
    def space_file(self) -> Location:
        return self.folder / SPACE

    @property
    def excluded_file(self) -> Location:
        return self.folder / EXCLUDED

    @property
    def features_file(self) -> Location:
        return self.folder / FEATURE_MODEL

    @cached_property
    def is_complete(self) -> bool:
        """Whether the folder has a manifest of ours; another program's does not count."""
        return "space_id" in self._saved_manifest

    @cached_property
    def _saved_manifest(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
            saved = json.loads(self.manifest_file.read_text())
            return saved if isinstance(saved, dict) else {}
        return {}

    @cached_property
    def manifest(self) -> Manifest:
        if self._saved_manifest["format_version"] > FORMAT:
            raise InputError(
                f"{self.folder} was written by a newer line-spark. Upgrade to read it."
            )
        return from_json(Manifest, self._saved_manifest)

    @cached_property
    def settings(self) -> StoredSettings:
        return from_json(StoredSettings, self.manifest.settings)

    @cached_property
    def schema(self) -> Schema:
        return self.manifest.schema or Schema.plain(self.settings.bipartite, self.settings.directed)

    @property
    def models(self) -> list[ModelKind]:
        """Those in `model/`. Link vectors of 0.1.0 came from the orders, with no model of their own."""
        return [kind for kind in self.settings.models if self.manifest.links or not kind.is_softmax]

    def link_score(self, kind: ModelKind) -> LinkScore | None:
        """None unless its link model is of this kind."""
        return self.manifest.links.score if self.manifest.links and kind in self.models else None

    def save_operators(self, operators: np.ndarray) -> None:
        """(relations, dim, dim)."""
        np.save(content := io.BytesIO(), operators)
        with (self.folder / OPERATORS).replacing() as stream:
            stream.write(content.getvalue())

    def query_operator(self, relation: str) -> np.ndarray | None:
        """`query` times this matrix is the query for one relation. None if there is no other."""
        names, dim = self.schema.names, self.settings.dim
        number = names.index(self.schema.relation(relation).name)
        if len(names) == 1:
            return None
        matrix = np.zeros((dim + 1 + len(names),) * 2, np.float32)
        matrix[:dim, :dim] = np.load(io.BytesIO((self.folder / OPERATORS).read_range()))[number]
        matrix[dim, dim + 1 + number] = 1  # it picks this relation's popularity
        return matrix

    def as_if(self, manifest: Manifest) -> "Version":
        """The same files, described by another manifest. Nothing is written."""
        version = Version(self.folder)
        vars(version)["manifest"] = manifest
        return version

    def write_manifest(self, manifest: Manifest) -> "Version":
        self.manifest_file.write_json(asdict(manifest))
        return Version(self.folder)

    def amend(self, **changes: Any) -> "Version":
        """Change some keys of the manifest, and keep the others, known to this release or not."""
        self.manifest_file.write_json(self._saved_manifest | changes)
        return Version(self.folder)

    @property
    def parts(self) -> int:
        return len(self.manifest.regions)

    @property
    def connected_parts(self) -> int:
        """The files of the graph's vertices. Any after them hold vertices with only features."""
        return self.parts - (self.manifest.features.edgeless_files if self.manifest.features else 0)

    @cached_property
    def connected_vertices(self) -> int:
        """Those that have edges, and have not been forgotten."""

        def rows_in(part: int) -> int:
            with self._open(EMBEDDINGS, part) as file:
                return file.metadata.num_rows

        edgeless = map(rows_in, range(self.connected_parts, self.parts))
        return self.manifest.stored_vertices - sum(edgeless)

    @property
    def part_lengths(self) -> list[float]:
        """`vector` has a part of --dim numbers for each order, and then perhaps one for features."""
        features = self.manifest.features
        return [1.0] * len(self.settings.orders) + ([features.length] if features else [])

    @property
    def squared_length(self) -> float:
        """Of every `vector`."""
        return sum(length**2 for length in self.part_lengths)

    @property
    def id_columns(self) -> list[str]:
        return ["id", *filter(None, [self.schema.type_column])]

    def file(self, table: str, part: int) -> Location:
        return self.folder / table / part_name(part)

    def columns(self, table: str) -> list[str]:
        with self._open(table, 0) as file:
            return file.schema_arrow.names

    def read(self, table: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
        with self._open(table, part) as file:
            return file.read(columns)

    def batches(
        self, table: str, part: int, columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        with self._open(table, part) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)

    def take(self, table: str, part: int, rows: np.ndarray, columns: Sequence[str]) -> pa.Table:
        with self._open(table, part) as file:
            return take_rows(file, rows, columns)

    def matrix(self, column: pa.ChunkedArray, dtype: Any = None) -> np.ndarray:
        """A column that was read. One of bytes holds raw rows, unless its `dtype` is given."""
        if dtype or not pa.types.is_fixed_size_binary(column.type):
            return as_matrix(column, dtype)
        stored = np.float16 if self.manifest.format_version >= 3 else np.float32
        return as_matrix(column, stored).astype(np.float32, copy=False)

    @contextlib.contextmanager
    def _open(self, table: str, part: int) -> Iterator[pq.ParquetFile]:
        """Rows are found by number, so a file that `forget` has shortened since must not be read."""
        location = self.file(table, part)
        changed = ChangedVersionError(
            f"The version '{self.name}' was changed or removed while it was open. Open it again."
        )
        try:
            stream = location.reader()
        except FileNotFoundError:
            raise changed from None
        with stream:
            file = pq.ParquetFile(stream)
            rows = file.metadata.num_rows
            if self._rows_seen.setdefault(part, rows) != rows or run_of(file) != self.manifest.run:
                raise changed
            yield file
            # An object store serves the new file to a stream that was opened on the old one.
            if not location.is_local and location.info().size != stream.size():
                raise changed

    def damage(self, manifest: Manifest | None = None) -> str | None:
        """What is wrong with the files, if they are not all there as the manifest says."""
        manifest = manifest or self.manifest

        def rows_in(location: Location) -> int | None:
            with (
                contextlib.suppress(FileNotFoundError, pa.ArrowInvalid),
                location.reader() as stream,
            ):
                file = pq.ParquetFile(stream)
                return file.metadata.num_rows if run_of(file) == manifest.run else None
            return None

        if not self.space_file.exists():
            return f"{self.space_file} is missing"
        if len(manifest.relations) > 1 and not (self.folder / OPERATORS).exists():
            return f"{self.folder / OPERATORS} is missing"
        if manifest.features and not self.features_file.exists():
            return f"{self.features_file} is missing"
        for table in (EMBEDDINGS, MODEL):
            files = [self.file(table, part) for part in range(len(manifest.regions))]
            counts = map_files(rows_in, files)
            if None in counts:
                return f"{files[counts.index(None)]} is missing, cut short or another run's"
            if (rows := sum(filter(None, counts))) != manifest.stored_vertices:
                return (
                    f"{self.folder / table} has {rows:,} rows, not {manifest.stored_vertices:,} "
                    "(if `forget` was interrupted, run it again)"
                )
        return None

    def owns(self, file: Location) -> bool:
        """Whether line-spark writes a file of this name in a version's folder."""
        return bool(_OWN_FILE.fullmatch(str(file).removeprefix(f"{self.folder}/")))

    def delete_files(self) -> None:
        """Delete the manifest, and then our other files. What others put in the folder stays."""
        self.manifest_file.delete()
        files = self.folder.files()
        ours = [file for file in files if self.owns(file)]
        if len(ours) == len(files):
            self.folder.delete()
        else:
            map_files(Location.delete, ours)
            for table in (EMBEDDINGS, MODEL):
                (self.folder / table).delete_if_empty()

    def typed_id(self, value: Any) -> Any:
        """An id as the store holds it, or None if no id of its type is written so."""
        text = str(value)
        if self.manifest.id_type == "string":
            return text
        whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
        return int(text) if whole and -(2**63) <= int(text) < 2**63 else None
