"""Reading some vertices' links without Spark, from tables where that gives just what Spark would."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.lakes import MARKERS
from line_spark.inputs.weights import HEAVIEST, LIGHTEST

_BATCH_ROWS = 2**20


@dataclass(frozen=True)
class PlainEdges:
    """Local Parquet files of one schema, read with no SQL."""

    files: list[Path]
    ends: tuple[str, str]
    weight: str | None
    settings: Settings
    id_type: pa.DataType
    label: str | None  # the relation column, if the table has it

    @classmethod
    def of(cls, settings: Settings, id_type: str) -> "PlainEdges | None":
        """None if the table needs Spark, which then also tells what may be wrong with it."""
        needs_sql = (
            settings.where
            or settings.time_col
            or settings.null_value
            or settings.id_type != "auto"
            or settings.min_degree > 1
            or settings.weight_expr not in (None, "1")
            or settings.format not in (None, "parquet")
        )
        files = (
            []
            if needs_sql
            else _parquet_files(Path((settings.edges or "").removeprefix("file://")).absolute())
        )
        if not files or (schema := _common_schema(files)) is None:
            return None
        ends, weight = (settings.src_col, settings.dst_col), settings.weight_col or "weight"
        # Spark also finds a column in another case, or in the name of a partition's folder.
        keys = {part.partition("=")[0] for file in files for part in file.parts if "=" in part}
        loose = [name.strip().lower() for name in [*schema.names, *keys]]
        for name in (*ends, weight, *filter(None, [settings.relation_col])):
            if loose.count(name.lower()) != int(name in schema.names):
                return None
        kinds = {field.name: field.type for field in schema}
        texts = sum(_is_text(kinds[end]) for end in ends if end in kinds)
        integers = sum(pa.types.is_signed_integer(kinds[end]) for end in ends if end in kinds)
        # Where a graph has any ids of text, it holds all as text.
        is_mixed = texts and integers and not settings.bipartite
        if integers + texts * (id_type == "string") < 2 or is_mixed or ends[0] == ends[1]:
            return None
        label = settings.relation_col if settings.relation_col in kinds else None
        if label and not _is_label(kinds[label]):
            return None
        wide = pa.large_string() if id_type == "string" else pa.int64()
        if settings.weight_expr or not (settings.weight_col or weight in kinds):
            return cls(files, ends, None, settings, wide, label)
        is_sound = weight in kinds and _is_number(kinds[weight])
        return cls(files, ends, weight, settings, wide, label) if is_sound else None

    def arcs(self, sources: pa.Array | None) -> pa.Table:
        """`src` and `dst` of the rows that `clean_arcs` keeps: all, or those from these vertices.

        With a relation column there is also `relation`.
        """
        one_way = self.settings.directed or self.settings.bipartite
        ways = [self.ends] if one_way else [self.ends, self.ends[::-1]]
        return pa.concat_tables(
            self._kept(rows, *way, sources) for rows in self._batches() for way in ways
        )

    def _batches(self) -> Iterator[pa.Table]:
        columns = [*self.ends, *filter(None, [self.weight, self.label])]
        yield pq.read_schema(self.files[0]).empty_table()  # in case no file has a row
        for file in self.files:
            try:
                with pq.ParquetFile(file) as reader:
                    for batch in reader.iter_batches(_BATCH_ROWS, columns=columns):
                        yield pa.Table.from_batches([batch])
            except (OSError, pa.ArrowInvalid) as error:
                raise InputError(f"Cannot read {file}: {error}") from None

    def _kept(self, rows: pa.Table, src: str, dst: str, sources: pa.Array | None) -> pa.Table:
        wide = self.id_type
        if sources is not None:
            rows = rows.filter(pc.is_in(rows[src].cast(wide), sources))
        if self.weight:
            weights = rows[self.weight].cast(pa.float64(), safe=False)
            sound = pc.and_(pc.greater_equal(weights, LIGHTEST), pc.less_equal(weights, HEAVIEST))
            rows = rows.filter(sound)
        arcs = pa.table({"src": rows[src].cast(wide), "dst": rows[dst].cast(wide)})
        if self.label:
            arcs = arcs.append_column("relation", rows[self.label].cast(pa.string()).fill_null(""))
        arcs = arcs.drop_null()
        for end in ("src", "dst") if _is_text(wide) else []:
            arcs = arcs.filter(pc.not_equal(arcs[end], ""))
        is_loop = pc.equal(arcs["src"], arcs["dst"])
        return arcs if self.settings.bipartite else arcs.filter(pc.invert(is_loop))


def _parquet_files(path: Path) -> list[Path]:
    """Those that Spark would read. None if there are other files too, or it is a lake table."""
    files = [path] if path.is_file() else []
    for file in sorted(path.rglob("*")):
        hidden = [name for name in file.relative_to(path).parts if name.startswith(("_", "."))]
        if any("=" in name for name in hidden) or (file.is_symlink() and file.is_dir()):
            return []
        files += [file] if file.is_file() and not hidden else []
    folders = {folder for file in files for folder in file.parents}
    markers = {marker.partition("/")[0] for marker in MARKERS.values()}
    in_lake = any((folder / marker).exists() for folder in folders for marker in markers)
    is_parquet = all(file.suffix == ".parquet" and file.name[0] not in "._" for file in files)
    return files if is_parquet and not in_lake else []


def _common_schema(files: list[Path]) -> pa.Schema | None:
    try:
        first, *others = map(pq.read_schema, files)
    except (OSError, pa.ArrowException):
        return None
    return first if all(map(first.equals, others)) else None


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_label(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _is_text(kind) or pa.types.is_signed_integer(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_signed_integer(kind) or kind in (pa.float32(), pa.float64())
