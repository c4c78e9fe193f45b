"""The commands that look after a store."""

import argparse
from typing import Any

import pyarrow as pa

from line_spark.cli.jobs import session_for
from line_spark.cli.options import Once, add_command, count
from line_spark.cli.printing import print_table
from line_spark.errors import InputError
from line_spark.store import publishing
from line_spark.store.catalog import Store
from line_spark.store.forget import forget, readmit
from line_spark.store.lease import running
from line_spark.store.prune import prune


def add_commands(commands: Any) -> None:
    def add(function: Any) -> argparse.ArgumentParser:
        command = add_command(commands, function)
        command.add_argument("store", metavar="STORE")
        return command

    add(versions_command)
    add(publish_command).add_argument("version", metavar="VERSION")
    add(prune_command).add_argument("--keep", type=count, required=True, metavar="N")
    forgetting = add(forget_command)
    for command in (forgetting, add(readmit_command)):
        command.add_argument(
            "--ids", action=Once, required=True, metavar="PATH", help="Parquet, table or text file"
        )
    forgetting.add_argument("--work-dir", metavar="DIR", help="a further work folder to clear")


def _store(arguments: argparse.Namespace) -> Store:
    store = Store.at(arguments.store)
    if not store.root.exists():
        raise InputError(f"There is no store at {store.root}.")
    return store


def versions_command(arguments: argparse.Namespace) -> None:
    """List a store's versions, oldest first; * marks the published one."""
    store = _store(arguments)
    latest, rows = store.latest(), []
    for version in store.versions():
        manifest = version.manifest
        facts = {
            "  version": f"{'*' if version.name == latest else ' '} {version.name}",
            "as of": manifest.as_of[:19],
            "status": manifest.status,
            "vertices": f"{manifest.vertices:,}",
            "edges": f"{manifest.edges:,}",
            "space": manifest.space_id[:8],
            "parent": manifest.parent or "-",
        }
        rows.append(facts | manifest.gate.summary())
    print_table(rows, str.ljust)
    if latest and not store.published():
        print(f"LATEST names '{latest}', which is lost. Publish another version.")


def publish_command(arguments: argparse.Namespace) -> None:
    """Point LATEST at a version: roll back, or overrule the quality gate."""
    store = _store(arguments)
    chosen = store.open(arguments.version)
    view = (store.published() or chosen).settings.output_table or chosen.settings.output_table
    if view:
        from line_spark.postprocess.view import point_view, require_view_possible

        spark = session_for(f"publish {store.root}", catalog=True)
        with running(store, maintenance=True) as run:
            require_view_possible(spark, view, run)
    version = publishing.publish(store, chosen.name)
    if view:
        point_view(spark, view, store)
    print(f"Published {version.folder}")
    if version.manifest.space_id != chosen.manifest.space_id:
        print(
            f"It had left its parent's space, so its space_id is now {version.manifest.space_id}."
        )


def prune_command(arguments: argparse.Namespace) -> None:
    """Delete abandoned work and all but the newest versions; never one published or in use."""
    removed = prune(_store(arguments), arguments.keep)
    print(f"Removed {len(removed)} version(s). {' '.join(removed)}".strip())


def forget_command(arguments: argparse.Namespace) -> None:
    """Remove vertices from every version and work folder, verify it, and keep them out."""
    store = _store(arguments)
    ids = _listed_ids(store, arguments.ids)
    forgotten = forget(store, ids, arguments.work_dir)
    for name, removed in forgotten.removed.items():
        print(f"{name}: removed {removed:,}")
    print(f"{forgotten.matched:,} of {len(ids):,} ids matched a vertex.")
    print("Verified: none of the ids remains. Later runs and `infer` will leave them out.")


def readmit_command(arguments: argparse.Namespace) -> None:
    """Let forgotten vertices into later versions."""
    store = _store(arguments)
    ids = _listed_ids(store, arguments.ids)
    print(f"{readmit(store, ids):,} of {len(ids):,} ids had been forgotten, and may now return.")


def _listed_ids(store: Store, path: str) -> pa.Table:
    from line_spark.inputs.sources import read_ids

    types = {version.manifest.id_type for version in store.versions()}
    id_type = "bigint" if types and "string" not in types else "string"
    return read_ids(session_for(f"read ids for {store.root}", path), path, id_type, bipartite=True)
