"""Settings for reading edges the way a version's were read."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.inputs.lakes import TABLE
from line_spark.relation_options import RelationOptions, naming, overridden
from line_spark.schema import Relation
from line_spark.store.manifest import is_hashed
from line_spark.store.version import Version

_COLUMNS = ("src_col", "dst_col", "null_value", "id_type", "weight_transform")
_WEIGHT = ("weight_col", "weight_expr")
_READING = (*_COLUMNS, *_WEIGHT)
_TABLE = ("edges", "format", "header", "delimiter")
_SELECTION = ("where", "time_col", "time_unit", "window")


def for_new_edges(
    version: Version, given: Mapping[str, Any], relation: str | None = None
) -> Settings:
    """Other tables, with the version's columns and weights unless others are given.

    They hold one `relation`, or those of [[relations]], or those of the version's --relation-col.
    """
    entries = given.get("relations") or []
    if given.get("features") and not (given.get("edges") or entries):  # there are no edges
        return _inheriting(version, given, ["null_value"])
    if not (version.settings.relations or version.settings.relation_col):
        version.schema.relation(relation)
        return _inheriting(version, given, _READING)
    relation_col = given.get("relation_col") or version.settings.relation_col
    if relation_col and not (relation or entries):
        settings = _inheriting(version, {**given, "relation_col": relation_col}, _READING)
        described = [_described(version, name) for name in version.schema.names]
        return replace(settings, relations=described)
    entries = entries or [{"name": version.schema.relation(relation).name}]
    relations = [_new_relation(version, given, entry) for entry in entries]
    return replace(_inheriting(version, {**given, "relations": None}, []), relations=relations)


def _new_relation(
    version: Version, given: Mapping[str, Any], entry: Mapping[str, Any]
) -> RelationOptions:
    """Its own options come first, then the flags, and then how the version read it."""
    own = {key.replace("-", "_"): value for key, value in entry.items()}
    described = _described(version, own.get("name"))
    inputs = Settings().group("Input").keys() - {"relations"}
    options = {key: value for key, value in {**given, **own}.items() if key in inputs}
    table = _inheriting(version, options, _READING, stored_options(version, described.name))
    return replace(described, options={key: getattr(table, key) for key in {*_READING, *options}})


def stored_options(version: Version, relation: str) -> dict[str, Any]:
    """The settings with which a relation's table was read."""
    own = next((each.options for each in version.settings.relations if each.name == relation), {})
    return overridden(version.manifest.settings, own)


def _described(version: Version, name: str | None) -> RelationOptions:
    relation, schema = version.schema.relation(name), version.schema
    ends = [schema.types[side] for side in (relation.source, relation.target)]
    source, target = ends if schema.type_column == "type" else (None, None)
    return RelationOptions(relation.name, source, target, relation.directed)


def inputs_of(version: Version) -> list[str | None]:
    """The addresses that its run read."""
    settings = version.settings
    own = [each.options.get("edges") for each in settings.relations]
    return [settings.edges, *own, settings.exclude_ids, version.manifest.settings.get("features")]


@dataclass(frozen=True)
class LinkTable:
    """A table of links, for those of its relations that are wanted and are read in one way."""

    settings: Settings
    relations: list[str]
    default: str  # the relation of every row, unless the table has the relation column


def for_existing_links(
    version: Version, given: Mapping[str, Any], wanted: Sequence[Relation]
) -> list[LinkTable]:
    """The rows that the version was trained on or, if another table is given, all of its rows.

    Rows of that table which name no relation are of the first that is wanted.
    """

    def read(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
        if given.get("edges"):
            weighed = any(given.get(name) for name in _WEIGHT)
            given = {"weight_expr": None if weighed else "1", **given}
            return _inheriting(version, given, _COLUMNS, stored)
        _require_address(stored.get("edges"), "The version was trained on")
        names = [*_READING, *_TABLE, *_SELECTION]
        return _inheriting(version, {**given, "as_of": version.manifest.as_of}, names, stored)

    return _link_tables(version.manifest.settings, given, wanted, read)


def for_inferred_links(
    version: Version,
    stored: Mapping[str, Any],
    given: Mapping[str, Any],
    wanted: Sequence[Relation],
) -> list[LinkTable]:
    """The rows that `infer` read, by its stored settings. What is given fills only their gaps."""

    def read(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
        _require_address(stored.get("edges"), "The new vertices were inferred from")
        gaps = {name: given.get(name) for name, value in stored.items() if is_hashed(value)}
        names = [*_READING, *_TABLE, *_SELECTION, "as_of"]
        return _inheriting(version, gaps, names, stored)

    return _link_tables(stored, {**given, "relation_col": None}, wanted, read)


def _link_tables(
    stored: Mapping[str, Any],
    given: Mapping[str, Any],
    wanted: Sequence[Relation],
    read: Callable[[Mapping[str, Any], Mapping[str, Any]], Settings],
) -> list[LinkTable]:
    """`read` makes a table's settings from its stored options and those that are given for it."""
    relation_col = given.get("relation_col") or stored.get("relation_col")
    kept = {each["name"]: each["options"] for each in stored.get("relations") or []}
    entries = {
        each.name: each.options
        for each in Settings.parser("relations")(given.get("relations") or [])
    }
    flags = {name: given[name] for name in given.keys() - {"relations", "relation_col"}}

    def table(settings: Settings, relations: list[Relation], default: Relation) -> LinkTable:
        first = relations[0]
        settings = replace(
            settings,
            relation_col=relation_col,
            bipartite=not first.within_type,
            directed=first.directed,
        )
        return LinkTable(settings, [each.name for each in relations], default.name)

    if stored.get("relation_col") or not kept or (given.get("edges") and not entries):
        settings = read(overridden(stored, kept.get(wanted[0].name, {})), flags)
        groups = ([each for each in wanted if each.symmetric == way] for way in (False, True))
        return [table(settings, group, wanted[0]) for group in groups if group]
    tables = []
    for each in (each for each in wanted if each.name in kept):
        # As in training, a relation's own options come before the flags.
        own = {name: flags[name] for name in flags.keys() - kept[each.name].keys()}
        with naming(each.name, "A relation's own options go in [[relations]] of --config."):
            settings = read(
                overridden(stored, kept[each.name]), overridden(own, entries.get(each.name, {}))
            )
        tables.append(table(settings, [each], each))
    return tables


def _require_address(address: str | None, subject: str) -> None:
    if not (address and (os.path.isabs(address) or address.startswith(TABLE) or ":/" in address)):
        was = f"the relative path {address}" if address else "a DataFrame"
        raise InputError(f"{subject} {was}. Give --edges, to say where that is.")


def _inheriting(
    version: Version,
    given: Mapping[str, Any],
    names: Collection[str],
    stored: Mapping[str, Any] | None = None,
) -> Settings:
    given = {name: value for name, value in given.items() if value is not None}
    replaced = {*given, *_WEIGHT} if given.keys() & _WEIGHT else set(given)
    stored = stored or version.manifest.settings
    inherited = {name: stored[name] for name in names if name in stored and name not in replaced}
    for name, value in inherited.items():
        if is_hashed(value):
            raise InputError(
                f"The model was trained with {flag(name)}, which may name ids and so was not "
                "kept. Give it again."
            )
    model = version.settings
    fixed = {"directed": model.directed, "bipartite": model.bipartite, "dim": model.dim}
    return Settings.parse(inherited | given | fixed)
