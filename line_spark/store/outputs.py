"""Where a command may write. It replaces only its own earlier output, never an input or a store."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence

from line_spark.errors import InputError
from line_spark.fs import Location, is_denied
from line_spark.store.blocklist import FORGOTTEN
from line_spark.store.catalog import LATEST, Store
from line_spark.store.lease import RUNS, WORK
from line_spark.store.prune import PRUNED
from line_spark.store.tables import EMBEDDINGS, MODEL
from line_spark.store.version import MANIFEST, Version

_OF_A_TABLE = re.compile(r"part-.*|[^=]+=.*|_SUCCESS|_delta_log|\.hoodie")
_NOT_A_PATH = re.compile(r"(?!file:)\w[\w+.-]+:(?!//)")  # table:name, or a URI only Spark takes


def require_file_writable(
    file: Location,
    is_ours: Callable[[Location], bool],
    inputs: Iterable[str | None],
    overwrite: bool | None = None,
) -> None:
    """`is_ours` recognises the command's earlier output. `overwrite` is None if it has no such flag."""
    require_apart(file, inputs)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give the name of a file.")
    if file.exists() and file.info().size and not is_ours(file):
        _require_overwrite(file, overwrite)


def require_folder_writable(
    folder: Location,
    is_ours: Callable[[Location], bool],
    inputs: Iterable[str | None],
    overwrite: bool,
) -> None:
    require_apart(folder, inputs)
    files = folder.files()
    for file in files:
        if file.name == LATEST or (file.name == MANIFEST and Version(file.parent).is_complete):
            raise InputError(f"{folder} holds a store, or a part of one. Choose another place.")
    if folder.info().is_file:
        raise InputError(f"{folder} is a file. Give the name of a folder.")
    if files and not is_ours(folder):
        _require_overwrite(folder, overwrite)


def require_place_for_store(
    root: Location, work_dir: str | None, inputs: Sequence[str | None]
) -> None:
    """A store's folder may hold other things, but it cannot be a table or lie in one that is read."""
    for place in [root, Location.of(work_dir)] if work_dir else [root]:
        require_apart(place, inputs, may_hold_them=True)
        if place.info().is_file:
            raise InputError(f"{place} is a file. Give the name of a folder.")
    is_table = any(_OF_A_TABLE.fullmatch(child.name) for child in root.children())
    if is_table and not (_has_latest(root) or Store(root).versions()):
        raise InputError(
            f"{root} holds a table, which a store would spoil. Choose another --output."
        )


def require_apart(
    output: Location, inputs: Iterable[str | None], may_hold_them: bool = False
) -> None:
    """Refuse a place that is in an input, or among a store's own files."""
    for path in filter(None, inputs):
        if not _NOT_A_PATH.match(path):
            source = Location.of(path)
            if _reads(source, output) or (output.contains(source) and not may_hold_them):
                raise InputError(f"Writing {output} would change the input {source}.")
    output = Location.of(output.canonical) if output.is_local else output
    for place in (output, *output.ancestors()):
        if _is_part_of_a_store(place, may_be_work=may_hold_them):
            raise InputError(f"{place} is part of a store. Choose another place.")


def _is_part_of_a_store(place: Location, may_be_work: bool) -> bool:
    version = Version(place.parent)
    in_version = place.name in (EMBEDDINGS, MODEL) or version.owns(place)
    in_store = place.name in (LATEST, RUNS, WORK, PRUNED, FORGOTTEN) and not may_be_work
    try:
        return (in_version and version.is_complete) or (in_store and _has_latest(place.parent))
    except OSError as error:
        if is_denied(error):  # as above a granted prefix, such as lake/graph/embeddings
            return False
        raise


def _require_overwrite(output: Location, overwrite: bool | None) -> None:
    if not overwrite:
        way_out = "" if overwrite is None else ", or add --overwrite"
        raise InputError(
            f"{output} is not empty, and this command did not write it. "
            f"Choose another place{way_out}."
        )


def _reads(source: Location, output: Location) -> bool:
    """Whether the output is, or lies in, what a path or a glob names. Spark skips hidden names."""
    wanted, names = source.canonical.split("/"), output.canonical.split("/")
    same = [
        name == pattern or fnmatch.fnmatchcase(name, pattern)
        for name, pattern in zip(names, wanted, strict=False)
    ]
    hidden = any(name.startswith(("_", ".")) for name in names[len(wanted) :])
    return len(names) >= len(wanted) and all(same) and not hidden


def _has_latest(folder: Location) -> bool:
    return (folder / LATEST).exists()
