"""Reading a small table with a column `id`, such as labels, without Spark."""

import fnmatch
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.ids import TYPE_COLUMNS, parse_ids
from line_spark.inputs.lakes import MARKERS, bare_files_error, folders_above
from line_spark.inputs.layout import (
    HEAD_LINES,
    NOT_UTF8,
    about,
    id_table_layout,
    log_skipped,
    split,
)

_NO_FOLDER = (FileNotFoundError, NotADirectoryError, PermissionError)


def read_local(path: str, id_type: str, columns: Sequence[str]) -> pa.Table:
    """`id` in this type and as text the other columns and the TYPE_COLUMNS, from a file or a folder."""
    import pyarrow.dataset as ds  # it loads pandas, which would slow the start of every command

    source = Location.of(path)
    filesystem, parts = source.filesystem, []
    try:
        files = ds.dataset(source.path, pa.schema([]), "parquet", filesystem).files
        for folder in {folder for file in files for folder in folders_above(file)}:
            if lake := _lake_at(filesystem, folder):
                raise bare_files_error(str(source), lake, folder, "Export its rows to a file.")
        for file in files:
            with filesystem.open_input_file(file) as stream:
                table = _parse(file, stream.read())
            if table is not None:
                parts.append(select_columns(file, table, id_type, columns))
    except (FileNotFoundError, PermissionError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {source}: {type(error).__name__}: {error}") from None
    if not parts:
        raise InputError(f"{source} is empty.")
    return pa.concat_tables(parts)


def select_columns(file: str, table: pa.Table, id_type: str, columns: Sequence[str]) -> pa.Table:
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    if any(table.column_names.count(name) != 1 for name in ["id", *columns]):
        raise InputError(
            f"{file} needs the columns id and {', '.join(columns)}. "
            f"It has: {', '.join(table.column_names)}."
        )
    others = {name: table[name].cast(pa.string()) for name in columns}
    for name in TYPE_COLUMNS:
        is_there = table.column_names.count(name) == 1 and not pa.types.is_nested(table[name].type)
        others[name] = (table[name] if is_there else pa.nulls(len(table))).cast(pa.string())
    return pa.table({"id": parse_ids(table["id"], id_type, file), **others})


def _lake_at(filesystem: fs.FileSystem, folder: str) -> str | None:
    for lake, marker in MARKERS.items():
        name, _, pattern = marker.partition("/")
        try:
            found = filesystem.get_file_info(fs.FileSelector(f"{folder}/{name}"))
        except OSError as error:
            if isinstance(error, _NO_FOLDER) or "ACCESS_DENIED" in str(error):
                continue
            raise
        if not pattern or fnmatch.filter([entry.base_name for entry in found], pattern):
            return lake
    return None


def _parse(file: str, content: bytes) -> pa.Table | None:
    """The bytes are in memory, so no failure here is the network's."""
    try:
        if content.startswith(b"PAR1"):
            return pq.ParquetFile(pa.BufferReader(content)).read()
        compression = "gzip" if file.lower().endswith(".gz") else None
        content = pa.input_stream(pa.py_buffer(content), compression).read()
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{file} is damaged: {error}") from None
    return _parse_text(file, content.decode("utf-8-sig", "replace"))


def _parse_text(file: str, text: str) -> pa.Table | None:
    lines = [line.strip(" ") for line in re.split(r"\r\n?|\n", text.rstrip("\r\n"))]
    with about(file):
        layout = id_table_layout(lines[:HEAD_LINES])
    if layout is None:
        return None
    is_comment, is_row = re.compile(layout.comment_pattern), re.compile(layout.row_pattern)
    kept = [line for line in lines if line not in layout.preamble and not is_comment.match(line)]
    for line in kept:
        if not is_row.match(line) or re.search(NOT_UTF8, line):
            raise layout.refusal(file, line)
    log_skipped(file, len(kept), len(lines) - len(kept))
    rows = [split(line, layout.delimiter) for line in kept]
    return pa.table(
        {
            name: pa.array([row[at] if at < len(row) else None for row in rows], pa.string())
            for at, name in enumerate(layout.names)
        }
    )
