"""Removing old versions and abandoned work."""

from collections.abc import Iterable

from line_spark.fs import Location
from line_spark.store.catalog import Store
from line_spark.store.lease import WORK, Run, run_prefix, running

PRUNED = "_pruned"


def prune(store: Store, keep: int) -> list[str]:
    """Keep the newest `keep` versions, the newest `keep` accepted ones, and all that is in use."""
    with running(store, maintenance=True) as run, run.lock():
        spared = {store.latest()}
        for other in run.others():
            if other.alive:
                spared |= {other.record.parent, other.record.version}
        versions = store.versions()
        spared |= {version.name for version in versions[-keep:] + store.accepted()[-keep:]}
        removed = [version for version in versions if version.name not in spared]
        for version in removed:
            # The marker lets the next command finish the job, if this one is killed.
            (store.root / PRUNED / version.name).write_text("")
            version.manifest_file.delete()
        clear_abandoned(run, [])
    return [version.name for version in removed]


def clear_abandoned(run: Run, work_dirs: Iterable[Location]) -> None:
    """Under the lock: delete what dead runs and killed prunes left."""
    store = run.store
    # Listed before the records are read, so that a run that starts meanwhile loses nothing.
    folders = (store.root / WORK).children()
    for work_dir in work_dirs:
        folders += [each for each in work_dir.children() if each.name.startswith(run_prefix(store))]
    in_use: set[str | None] = set()
    for other in run.others():
        if other.alive:
            in_use |= {*other.record.folders, other.record.version}
        else:
            other.discard()
    for folder in folders:
        if folder.name.startswith("run-") and folder.name not in in_use:
            folder.delete()
    for marker in (store.root / PRUNED).children():
        version = store.version(marker.name)
        if version.name not in in_use and not version.manifest_file.exists():
            version.delete_files()
        marker.delete()
    (store.root / PRUNED).delete_if_empty()
