"""Removing old versions, abandoned work, and vertices that must be forgotten."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import LineError
from line_spark.store.catalog import ACCEPTED, Store
from line_spark.store.runs import runs_of
from line_spark.store.version import EMBEDDINGS, MODEL, SIDES, Version, sides_of

Listed = list[tuple[str, str | None]]  # id as text, and side or None for either
_PRUNED = "_pruned"


def prune(store: Store, keep: int) -> list[str]:
    """Keep the newest `keep` accepted versions, the newest `keep` others, and all that is in use."""
    spared = {store.latest()}
    for run in runs_of(store):
        if run.alive:
            spared |= {run.record.get("parent"), run.record.get("version")}
        else:
            run.discard()
    versions = store.versions()[::-1]
    accepted = [version for version in versions if version.manifest["status"] == ACCEPTED]
    spared |= {version.name for version in versions[:keep] + accepted[:keep]}
    removed = [version for version in versions if version.name not in spared]
    for version in removed:
        # Hidden first, so that no half-deleted version is ever seen as complete.
        (store.root / _PRUNED / version.name).write_text("")
        version.manifest_file.delete()
    for marker in (store.root / _PRUNED).children():
        version = store.version(marker.name)
        if marker.name not in spared and not version.manifest_file.exists():
            for ours in (version.folder / EMBEDDINGS, version.folder / MODEL, version.space_file):
                ours.delete()
            version.folder.delete_if_empty()
        marker.delete()
    (store.root / _PRUNED).delete_if_empty()
    return [version.name for version in removed]


def forget(store: Store, listed: Listed) -> dict[str, int]:
    """Remove vertices from every version and all work, then verify. Returns the count by version."""
    _clear_work(store)
    removed = {}
    for version in store.versions():
        removed[version.name] = 0
        for table, part in _files(version):
            if (gone := _listed_rows(version, table, part, listed)).any():
                version.write(table, part, version.read(table, part).filter(~gone))
                removed[version.name] += int(gone.sum()) * (table == EMBEDDINGS)
        for table in (EMBEDDINGS, MODEL):
            for draft in (version.folder / table).children():
                if draft.name.startswith(".part-"):  # left by a killed writer
                    draft.delete()
        if removed[version.name]:
            version.amend(forgotten=version.manifest.get("forgotten", 0) + removed[version.name])
    _clear_work(store)
    for version in store.versions():
        if any(_listed_rows(version, *file, listed).any() for file in _files(version)):
            raise LineError(
                f"The version '{version.name}' still holds some of the ids. Run this again."
            )
    return removed


def _clear_work(store: Store) -> None:
    for run in runs_of(store):
        if run.alive:
            raise LineError(
                "A run is at work on this store, and may hold the ids. Run this when it ends."
            )
        run.discard()


def _files(version: Version) -> Iterable[tuple[str, int]]:
    return [(table, part) for table in (MODEL, EMBEDDINGS) for part in range(version.parts)]


def _listed_rows(version: Version, table: str, part: int, listed: Listed) -> np.ndarray:
    rows = version.read(table, part, version.id_columns)
    texts, sides, found = rows["id"].cast(pa.string()), sides_of(rows), np.zeros(len(rows), bool)
    for number, side in enumerate(SIDES):
        ids = [
            id_ for id_, given in listed if given in (None, side) or not version.settings.bipartite
        ]
        found |= pc.is_in(texts, pa.array(ids, pa.string())).to_numpy() & (sides == number)
    return found
