"""The word2vec formats, as the original tool writes them."""

import gzip
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.analysis.embeddings import Embeddings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.search.questions import one_type
from line_spark.store.tables import EMBEDDINGS, as_bytes, as_matrix

_UNWRITABLE = r"[\s\p{Z}\p{Cc}]"  # the formats end an id at white space


def export(embeddings: Embeddings, path: Location, binary: bool, side: str | None = None) -> int:
    """Write a header, then each vertex's id and vector. Returns the number of vertices."""
    version, vertices = embeddings.version, embeddings.vertices
    side, column = one_type(version, side), version.schema.type_column
    chosen = pc.field(column) == side if column else pc.scalar(True)
    ids = vertices.filter(chosen)["id"].cast(pa.string())
    if len(bad := ids.filter(pc.match_substring_regex(ids, _UNWRITABLE))):
        raise InputError(
            f"word2vec files cannot hold an id with white space or control characters. "
            f"{len(bad):,} have some, such as {bad[0].as_py()!r}. Read the Parquet files instead."
        )
    with path.replacing() as file, _by_suffix(path, file, "wb") as stream:
        stream.write(f"{len(ids)} {version.settings.dim * len(version.part_lengths)}\n".encode())
        for part in range(version.parts):
            for batch in version.batches(EMBEDDINGS, part, [*version.id_columns, "vector"]):
                if len(batch := batch.filter(chosen)):
                    rows = as_matrix(batch["vector"])
                    values = as_bytes(rows).to_pylist() if binary else _as_text(rows)
                    names = batch["id"].cast(pa.string()).cast(pa.binary()).to_pylist()
                    stream.write(
                        b"".join(b"%s %s\n" % line for line in zip(names, values, strict=True))
                    )
    return len(ids)


def is_export(file: Location) -> bool:
    """Whether a file starts as `export` starts one: a header, and a vector whose first part has unit length."""
    try:
        with file.reader() as raw, _by_suffix(file, raw, "rb") as stream:
            start = re.match(rb"\d+ (\d{1,4})\n\S+ (.*)", stream.read(2**16), re.DOTALL)
    except (gzip.BadGzipFile, EOFError):
        return False
    if not start:
        return False
    width, rest = int(start[1]), start[2]
    if text := re.match(rb"(-?[0-3]\.\d{6} ){%d}\n" % width, rest):
        vector = np.array(text[0].split(), float)
    elif rest[4 * width : 4 * width + 1] == b"\n":
        vector = np.frombuffer(rest, "<f4", width).astype(float)
    else:
        return False
    firsts = [vector[: width // parts] for parts in (1, 2, 3) if not width % parts]
    return any(abs(first @ first - 1) < 1e-3 for first in firsts)


def _by_suffix(file: Location, stream: pa.NativeFile, mode: str) -> AbstractContextManager[Any]:
    """Readers such as gensim take a name that ends in .gz at its word."""
    if file.name.lower().endswith(".gz"):
        return gzip.GzipFile(mode=mode, compresslevel=1, fileobj=stream)
    return nullcontext(stream)


def _as_text(rows: np.ndarray) -> list[bytes]:
    """Each value of -3 to 3 as `%f ` prints it, from tables of its digits: printf is far slower."""
    millionths = np.rint(np.abs(rows) * np.float64(1e6)).astype(np.int32)
    high, low = np.divmod(millionths, 1000)
    cells = np.empty(rows.shape, [("high", "S6"), ("low", "S4")])
    cells["high"] = _HIGH[high + 3001 * np.signbit(rows)]
    cells["low"] = _LOW[low]
    return [row.tobytes().replace(b"\0", b"") for row in cells]


_HIGH = np.array(
    [f"{sign}{number / 1000:.3f}" for sign in ("", "-") for number in range(3001)], "S6"
)
_LOW = np.array([f"{number:03d} " for number in range(1000)], "S4")
