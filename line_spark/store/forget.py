"""Removing vertices from every version of a store, and keeping them out."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from line_spark.errors import InputError, LineError
from line_spark.fs import Location
from line_spark.schema import SIDES
from line_spark.store import audit, blocklist
from line_spark.store.catalog import Store
from line_spark.store.lease import Run, running
from line_spark.store.manifest import SQL_SETTINGS, hashed_sql, is_hashed
from line_spark.store.prune import clear_abandoned
from line_spark.store.tables import EMBEDDINGS, MODEL, write_table
from line_spark.store.version import Version


@dataclass(frozen=True)
class Forgotten:
    matched: int  # of the listed ids, those that some version held
    removed: dict[str, int]  # vertices, by version


def forget(store: Store, ids: pa.Table, work_dir: str | None = None) -> Forgotten:
    """`ids` has `id`, and `side`, which is null for every type."""
    with running(store, work_dir, maintenance=True) as run, run.lock():
        if any(other.alive and not other.record.maintenance for other in run.others()):
            raise LineError(
                "A run is at work on this store, and may hold the ids. Run this when it ends."
            )
        # First, so that the ids stay out of later runs even if this is killed.
        file = blocklist.forgotten_file(store)
        blocklist.write(file, blocklist.union(blocklist.read(file), blocklist.of_ids(ids)))
        work_dirs = _work_dirs(run)
        clear_abandoned(run, work_dirs)
        matched, removed = np.zeros(len(ids), bool), {}
        for folder in store.root.children():
            version = Version(folder)
            found = _remove_rows(version, ids)
            matched |= found
            if version.is_complete:
                removed[version.name] = _amend_manifest(version, ids)
        if traces := audit.find_traces(store, work_dirs, ids):
            raise InputError(
                "The ids were removed from the store's tables, but this could not be verified:\n"
                + "".join(f"  {trace}\n" for trace in traces[:20])
                + "Move or delete those files, and run this again."
            )
    return Forgotten(int(matched.sum()), removed)


def readmit(store: Store, ids: pa.Table) -> int:
    """Let forgotten ids into later versions. Returns how many had been kept out."""
    with running(store, maintenance=True) as run, run.lock():
        file = blocklist.forgotten_file(store)
        before, allowed = blocklist.read(file), blocklist.of_ids(ids)
        after = blocklist.difference(before, allowed)
        typed = allowed.filter(~pc.field("side").isin(SIDES))["digest"]
        if pc.any(pc.is_in(typed, blocklist.of_every_type(after))).as_py():
            raise InputError(
                "Some of these ids were forgotten in every type. List them with no type."
            )
        blocklist.write(file, after)
    return blocklist.count(blocklist.difference(before, after))


def _work_dirs(run: Run) -> list[Location]:
    """Every folder outside the store that its runs are known to have worked in."""
    known = [version.settings.work_dir for version in run.store.versions()]
    found = [Location.of(address) for address in known if address and "***" not in address]
    found += [each.work_root for each in (*run.others(), run) if each.record.work_dir]
    return list({place.canonical: place for place in found}.values())


def _remove_rows(version: Version, ids: pa.Table) -> np.ndarray:
    """Rewrite each table file in the folder, complete version or not. Returns which ids it held."""
    found = np.zeros(len(ids), bool)
    for file in (version.folder / EMBEDDINGS).files() + (version.folder / MODEL).files():
        if not version.owns(file):
            continue
        if file.name.startswith("."):  # a killed writer's draft
            file.delete()
            continue
        try:
            with file.reader() as stream:
                parquet = pq.ParquetFile(stream)
                gone, held = _match(parquet.read(["id", "side", "type"]), ids)
                kept = parquet.read().filter(~gone) if gone.any() else None
        except pa.ArrowInvalid:  # the audit reports it
            continue
        found |= held
        if kept is not None:
            write_table(file, kept)
    return found


def _match(rows: pa.Table, ids: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are listed, and which listed ids have a row."""
    # As text, since versions in different spaces may differ in their type of id.
    stored, listed = rows["id"].cast(pa.string()), ids["id"].cast(pa.string())
    gone, held = np.zeros(len(rows), bool), np.zeros(len(ids), bool)
    column = next((name for name in rows.column_names if name != "id"), None)
    sides = rows[column] if column else pa.chunked_array([pa.repeat(SIDES[0], len(rows))])
    for side in pc.unique(sides).to_pylist():
        wanted = blocklist.may_mean(ids["side"].cast(pa.string()), column, side).to_numpy()
        hits = pc.and_(pc.equal(sides, side), pc.is_in(stored, listed.filter(wanted))).to_numpy()
        gone |= hits
        held |= wanted & pc.is_in(listed, stored.filter(hits)).to_numpy()
    return gone, held


def _amend_manifest(version: Version, ids: pa.Table) -> int:
    """Count the rows that are left, so that an interrupted `forget` is put right too."""
    manifest, settings = version.manifest, _without_ids(version.manifest.settings, ids)
    if relations := settings.get("relations"):
        settings["relations"] = [
            each | {"options": _without_ids(each["options"], ids)} for each in relations
        ]
    try:
        left = sum(len(version.read(EMBEDDINGS, part, ["id"])) for part in range(version.parts))
    except (LineError, pa.ArrowInvalid):  # the version has lost files, and cannot be counted
        left = manifest.stored_vertices
    if left != manifest.stored_vertices or settings != manifest.settings:
        version.amend(
            forgotten=manifest.forgotten + manifest.stored_vertices - left, settings=settings
        )
    return manifest.stored_vertices - left


def _without_ids(options: dict[str, Any], ids: pa.Table) -> dict[str, Any]:
    """With only the hash of any SQL that names one of the ids."""
    return options | {
        name: hashed_sql(sql)
        for name in SQL_SETTINGS
        if (sql := options.get(name)) and sql != "1" and not is_hashed(sql) and _names_any(sql, ids)
    }


def _names_any(sql: str, ids: pa.Table) -> bool:
    texts = (text for text in map(str, ids["id"].to_pylist()) if text in sql)
    return any(re.search(rf"(?<![\w.-]){re.escape(text)}(?![\w.-])", sql) for text in texts)
