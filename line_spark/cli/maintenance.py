"""The commands that look after a store."""

import argparse
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from line_spark.cli.jobs import session_for
from line_spark.cli.options import Once, add_command, count
from line_spark.errors import InputError, LineError
from line_spark.inputs.lakes import LAKES
from line_spark.printing import format_table
from line_spark.schema import SIDES
from line_spark.store import blocklist, publishing
from line_spark.store.catalog import Store
from line_spark.store.forget import forget, readmit
from line_spark.store.lease import running
from line_spark.store.prune import prune
from line_spark.store.version import Version

if TYPE_CHECKING:
    from line_spark.postprocess.output_table import OutputTable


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
    if rows:
        print(format_table(rows, str.ljust))
    if latest and not store.published():
        print(f"LATEST names '{latest}', which is lost. Publish another version.")


def publish_command(arguments: argparse.Namespace) -> None:
    """Point LATEST at a version: roll back, or overrule the quality gate."""
    store = _store(arguments)
    chosen = store.open(arguments.version)
    table = _output_table(store, "publish", store.published(), chosen)
    if table:
        with running(store, maintenance=True) as run:
            table.require_possible(run)
    version = publishing.publish(store, chosen.name)
    if table:
        if table.format in LAKES:  # so that `forget` knows of the copy
            copy = {"output_table": table.given, "output_format": table.format}
            version.amend(settings=version.manifest.settings | copy)
        table.follow()
    print(f"Published {version.folder}")
    if version.manifest.space_id != chosen.manifest.space_id:
        print(
            f"It had left its parent's space, so its space_id is now {version.manifest.space_id}."
        )


def _output_table(store: Store, command: str, *versions: Version | None) -> "OutputTable | None":
    """That of the first of these versions that has one."""
    for settings in (each.settings for each in versions if each):
        if settings.output_table:
            from line_spark.postprocess.output_table import output_table

            spark = session_for(f"{command} {store.root}", catalog=True)
            return output_table(spark, settings.output_table, settings.output_format, store)
    return None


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
    print(
        "Verified: none of the ids remains in the store. Later runs and `infer` will leave them out."
    )
    _forget_in_tables(store)


def _forget_in_tables(store: Store) -> None:
    """A view holds no rows. A table is a copy, and its earlier commits hold more."""
    published = store.published()
    copied = {
        v.settings.output_table: v for v in store.versions() if v.settings.output_format in LAKES
    }
    for name, version in copied.items():
        try:
            if not (published and published.settings.output_table == name):
                raise InputError("it no longer follows this store.")
            table = _output_table(store, "forget", version)
            if table:
                table.follow()
                print(f"{name} no longer shows them. Its earlier commits do, until you run:")
                print(f"  {table.how_to_erase_history}")
        except LineError as error:
            raise type(error)(
                f"The table {name} may still hold the ids: {error}\nDelete their rows from it and "
                "erase its history, or run this under spark-submit with the training job's settings."
            ) from None


def readmit_command(arguments: argparse.Namespace) -> None:
    """Let forgotten vertices into later versions."""
    store = _store(arguments)
    ids = _listed_ids(store, arguments.ids)
    print(f"{readmit(store, ids):,} of {len(ids):,} ids had been forgotten, and may now return.")


def _listed_ids(store: Store, path: str) -> pa.Table:
    from line_spark.inputs.sources import read_ids

    versions = store.versions()
    kinds = {version.manifest.id_type for version in versions}
    id_type = "bigint" if kinds and "string" not in kinds else "string"
    has_table = any(version.settings.output_format in LAKES for version in versions)
    spark = session_for(f"read ids for {store.root}", path, catalog=has_table)
    return read_ids(spark, path, id_type, True, _types_in(store, versions))


def _types_in(store: Store, versions: list[Version]) -> dict[str, str]:
    """Each type that a list may name, and its kind of id. Empty if the store has no named types."""
    types: dict[str, str] = {}
    for version in versions:
        own = version.manifest.id_types or dict.fromkeys(SIDES, version.manifest.id_type)
        types |= {name: kind for name, kind in own.items() if types.get(name) != "string"}
    forgotten = blocklist.read(blocklist.forgotten_file(store))["side"].unique().to_pylist()
    types = {name: "string" for name in forgotten if name not in SIDES} | types
    return types if types.keys() - {*SIDES} else {}
