"""The commands that look after a store."""

import argparse
from typing import Any

from line_spark.cli.jobs import session_for
from line_spark.cli.options import add_command, count
from line_spark.errors import InputError
from line_spark.store import upkeep
from line_spark.store.catalog import Store


def add_commands(commands: Any) -> None:
    functions = (versions_command, publish_command, prune_command, forget_command)
    _, publish, prune, forget = parsers = [
        add_command(commands, function) for function in functions
    ]
    for command in parsers:
        command.add_argument("store", metavar="STORE")
    publish.add_argument("version", metavar="VERSION")
    prune.add_argument("--keep", type=count, required=True, metavar="N")
    forget.add_argument("--ids", required=True, metavar="PATH", help="Parquet, table or text file")


def _store(arguments: argparse.Namespace) -> Store:
    store = Store.at(arguments.store)
    if not store.root.exists():
        raise InputError(f"There is no store at {store.root}.")
    return store


def versions_command(arguments: argparse.Namespace) -> None:
    """List a store's versions, oldest first; * marks the published one."""
    store = _store(arguments)
    latest, versions = store.latest(), store.versions()
    width = max([7, *(len(version.name) for version in versions)])
    print(
        f"  {'version':{width}}  {'as of':19}  {'status':11}  {'vertices':>13}  {'edges':>14}  space     parent"
    )
    for version in versions:
        facts = version.manifest
        print(
            f"{'*' if version.name == latest else ' '} {version.name:{width}}  {facts['as_of'][:19]}  "
            f"{facts['status']:11}  {facts['vertices']:13,}  {facts['edges']:14,}  "
            f"{facts['space_id'][:8]}  {facts['parent'] or '-'}"
        )


def publish_command(arguments: argparse.Namespace) -> None:
    """Point LATEST at a version: roll back, or overrule the quality gate."""
    store = _store(arguments)
    view = store.latest() and store.open().settings.output_table
    version = store.publish(arguments.version)
    if view := view or version.settings.output_table:
        from line_spark.pipeline.view import point_view

        point_view(session_for(catalog=True), view, version)
    print(f"Published {version.folder}")


def prune_command(arguments: argparse.Namespace) -> None:
    """Delete abandoned work and all but the newest versions; never one published or in use."""
    removed = upkeep.prune(_store(arguments), arguments.keep)
    print(f"Removed {len(removed)} version(s). {' '.join(removed)}".strip())


def forget_command(arguments: argparse.Namespace) -> None:
    """Remove vertices from every version and work folder, and verify that they are gone."""
    from line_spark.inputs.sources import read_ids

    store = _store(arguments)
    versions, spark = store.versions(), session_for(arguments.ids)
    id_type = versions[-1].manifest["id_type"] if versions else "string"
    ids = read_ids(spark, arguments.ids, id_type, bipartite=True)
    listed = [(str(row["id"]), row["side"]) for row in ids.to_pylist()]
    for name, removed in upkeep.forget(store, listed).items():
        print(f"{name}: removed {removed:,}")
    print(
        "Verified: none of the ids remains. Add them to --exclude-ids, or the next run brings them back."
    )
