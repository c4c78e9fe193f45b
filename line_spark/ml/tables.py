"""From the tables in a stage's params, or given to its methods, to what the job's readers take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.in_memory import edge_rows, is_path, is_spark_frame
from line_spark.inputs.workspace import Workspace
from line_spark.ml.params import TABLES, Unsaved
from line_spark.python_calls import camel_case
from line_spark.store.manifest import SQL_SETTINGS
from line_spark.store.version import Version


@dataclass(frozen=True)
class Input:
    """The edges and the options of a job."""

    workspace: Workspace
    options: dict[str, Any]  # with an address for each table, and what the graph's type implies
    frame: DataFrame | None = None  # None if the options have the edges' address
    copy: str | None = None  # the address of the frame's rows, if they came from memory

    @classmethod
    def of(cls, graph: Any, given: Mapping[str, Any], session_from: Any = None) -> "Input":
        rows = None
        if not (graph is None or is_path(graph) or is_spark_frame(graph)):
            rows = edge_rows(graph, given)  # before Spark starts, so that a mistake is told at once
        own = [each.get("edges") for each in given.get("relations", [])]
        others = [*map(given.get, TABLES), *own]
        tables = [graph, session_from, *(getattr(each, "table", each) for each in others)]
        workspace = Workspace.of(given.get("work_dir"), *tables)
        options = _with_addresses(workspace, given)
        if rows:
            copy = workspace.address(rows.rows)
            return cls(workspace, options | rows.implied, workspace.read(copy), copy)
        if is_path(graph):
            return cls(workspace, options | {"edges": workspace.address(graph)})
        return cls(workspace, options, graph)

    def __reduce__(self) -> tuple[Any, ...]:
        """It unpickles as None: a session and its scratch files cannot follow a pickled model."""
        return type(None), ()

    @cached_property
    def settings(self) -> Settings:
        return Settings.parse(self.options)

    def known_to(self, version: Version) -> Version:
        """The version that was trained on this, with what its manifest could not keep.

        That is where a DataFrame's rows are, and any SQL that names an id.
        """
        stored, relations = version.manifest.settings, []
        for each, given in zip(stored["relations"], self.settings.relations, strict=True):
            has_table = not self.settings.relation_col
            options = self._restored(each["options"], given.options, has_table)
            relations.append(each | {"options": options})
        whole = self._restored(stored, self.options, True) | {"relations": relations}
        return version.as_if(replace(version.manifest, settings=whole))

    def _restored(
        self, stored: Mapping[str, Any], given: Mapping[str, Any], has_table: bool
    ) -> dict[str, Any]:
        restored = {**stored, **{name: given[name] for name in SQL_SETTINGS if given.get(name)}}
        if has_table and self.frame is not None and not stored.get("edges"):
            restored["edges"] = self._address
        return restored

    @cached_property
    def _address(self) -> str:
        return self.copy or self.workspace.address(self.frame)


def _with_addresses(workspace: Workspace, options: Mapping[str, Any]) -> dict[str, Any]:
    """A run's options, or a relation's own."""
    located = dict(options)
    for name in options.keys() & TABLES:
        table = table_in(options[name], name)
        if name == "exclude_ids" and isinstance(table, list | set | tuple):
            table = {"id": [*table]}
        located[name] = None if table is None else workspace.address(table)
    if options.get("relations"):
        located["relations"] = [_with_addresses(workspace, each) for each in options["relations"]]
    return located


def table_in(param: Any, option: str) -> Any:
    """The object or the path that a param was given."""
    if isinstance(param, Unsaved):
        return param.table
    if isinstance(param, str) and param == Unsaved.TEXT:
        raise InputError(
            f"{camel_case(option)} was a table in memory, which is not saved with the params. "
            "Set it again, or give a path before saving."
        )
    return param
