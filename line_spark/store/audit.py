"""Looking for ids in every file of a store and its work folders.

This checks `forget`, so it shares nothing with it: it goes by a listing and not by manifests, and
compares values in its own way.
"""

import io
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.fs import Location
from line_spark.schema import SIDES
from line_spark.store.catalog import Store
from line_spark.store.lease import run_prefix

# Files that hold no ids by their format, whose numbers could be taken for some.
_WITHOUT_IDS = re.compile(
    r"(\.?LATEST|\.?_forgotten\.arrow|_runs/\.?run-[\w-]+\.json|_pruned/[^/]+"
    r"|[^/]+/\.?(manifest\.json|space\.json|excluded\.arrow|operators\.npy|features\.npz))"
    r"(\.[0-9a-f]{32})?"
    r"|(.*/)?(\.DS_Store|\.[^/]*\.crc)"
)
_TABLE_FILE = re.compile(r"[^/]+/(embeddings|model)/part-\d+\.parquet")
_RUN_OF_A_STORE = re.compile(r"run-[0-9a-f]{8}-")
_SEPARATORS = re.compile(r"[\s,;:\"'<>()\[\]{}=]+")


def find_traces(store: Store, work_dirs: Iterable[Location], ids: pa.Table) -> list[str]:
    """A line for each file that holds one of the ids (`id`, `side`), or that cannot be checked."""
    sides_by_id: dict[str, set[str | None]] = {}
    for id_, side in zip(ids["id"].to_pylist(), ids["side"].to_pylist(), strict=True):
        sides_by_id.setdefault(str(id_), set()).add(side)
    files = store.root.files()
    for work_dir in work_dirs:
        for folder in work_dir.children():
            theirs = _RUN_OF_A_STORE.match(folder.name) and run_prefix(store) not in folder.name
            if folder.name.startswith("run-") and not theirs:
                files += folder.files()
    traces = []
    for file in files:
        name = str(file).removeprefix(f"{store.root}/")
        try:
            if _WITHOUT_IDS.fullmatch(name):
                continue
            if _holds_any(file, bool(_TABLE_FILE.fullmatch(name)), sides_by_id):
                traces.append(f"{file} holds some of the ids")
        except (pa.ArrowInvalid, UnicodeDecodeError):
            traces.append(f"{file} is neither whole Parquet nor text, so it cannot be checked")
    return traces


def _holds_any(file: Location, is_ours: bool, sides_by_id: dict[str, set[str | None]]) -> bool:
    with file.reader() as stream:
        is_parquet = stream.read(4) == b"PAR1"
        stream.seek(0)
        if is_parquet:
            return _table_holds_any(pq.ParquetFile(stream), is_ours, sides_by_id)
        phrases = [id_ for id_ in sides_by_id if _SEPARATORS.search(id_)]
        return any(
            not sides_by_id.keys().isdisjoint(_SEPARATORS.split(line))
            or any(phrase in line for phrase in phrases)
            for line in io.TextIOWrapper(stream, "utf-8-sig")
        )


def _are_apart(one: str | None, other: str | None) -> bool:
    """Whether two vertices with one id are surely not the same: of two sides, or two named types."""
    return None not in (one, other) and one != other and (one in SIDES) == (other in SIDES)


def _table_holds_any(
    table: pq.ParquetFile, is_ours: bool, sides_by_id: dict[str, set[str | None]]
) -> bool:
    """In our own tables, only two columns hold ids. In another's, any column of integers or text may."""
    if is_ours:
        rows = table.read(["id", "integer_id", "side", "type"]).to_pydict()
        sides = rows.get("type") or rows.get("side") or [None] * len(rows["id"])
        return any(
            not _are_apart(listed, side)
            for column in (rows["id"], rows.get("integer_id", []))
            for id_, side in zip(column, sides, strict=False)
            for listed in (() if id_ is None else sides_by_id.get(str(id_), ()))
        )
    schema = table.schema_arrow
    names = [each.name for each in schema if not re.search("float|double", str(each.type))]
    return any(
        not sides_by_id.keys().isdisjoint(map(str, column.to_pylist()))
        for batch in table.iter_batches(columns=names)
        for column in batch.columns
    )
