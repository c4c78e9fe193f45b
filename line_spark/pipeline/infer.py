"""The inference job: vectors for the unseen vertices of an edge table, pass by pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from line_spark.errors import InputError
from line_spark.exchange.packs import collect, read_parcel, write_pack
from line_spark.graph.known import fetch_known
from line_spark.graph.parts import Adjacency, Column, Graph
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.pipeline.start import started_run
from line_spark.settings import Settings
from line_spark.storage import Location, side_by_side
from line_spark.store.version import EMBEDDINGS, MODEL, Version, as_lists, write_table
from line_spark.vectors.newcomers import Frozen, coded, fit_newcomers
from line_spark.vectors.write import id_columns

UNREACHED, SUMMARY = "_unreached", "_summary.json"


def settings_like(version: Version, given: Mapping[str, Any]) -> Settings:
    """Edges are read as the version's were, unless told otherwise."""
    kept = ("directed", "bipartite", "dim", "src_col", "dst_col", "weight_transform")
    inherited = {name: getattr(version.settings, name) for name in kept}
    if not (given.get("weight_col") or given.get("weight_expr")):
        expression = version.settings.weight_expr
        if expression not in (None, "1"):
            raise InputError(
                "The model was trained with --weight-expr. Give it again for these edges."
            )
        inherited |= {"weight_col": version.settings.weight_col, "weight_expr": expression}
    return Settings.parse(
        {
            **inherited,
            **given,
            "directed": inherited["directed"],
            "bipartite": inherited["bipartite"],
        }
    )


def infer(
    spark: SparkSession, version: Version, settings: Settings, edges: DataFrame | None = None
) -> dict[str, Any]:
    """Write the vectors to `settings.output`, and return the counts."""
    output = Location.of(settings.output or "")
    _require_ours(output)
    with started_run(spark, settings, edges, Stopwatch()) as (_, crew, graph, census):
        if (census.id_type == "string") != (version.manifest["id_type"] == "string"):
            raise InputError(
                f"The model's ids are {version.manifest['id_type']}, but these are {census.id_type}."
            )
        parts, frozen = graph.layout.parts, Frozen.of(version)
        state, left = zip(*crew.map(parts, _look_up, graph, version, frozen.columns), strict=True)
        new, passes = sum(left), 0
        while waiting := sum(left):
            mail = crew.map(parts, _send_placed, graph, state, frozen.columns)
            spent = [*mail, *state]
            state, left = zip(*crew.map(parts, _place, graph, state, mail, frozen), strict=True)
            side_by_side(Location.delete, spent)
            if sum(left) == waiting:
                break
            passes += 1
        (output / SUMMARY).write_json({"complete": False})
        for stale in output.children() + (output / UNREACHED).children():
            if stale.name.startswith("part-"):
                stale.delete()
        crew.map(parts, _write_part, graph, state, output, census.id_type)
    summary = {
        "version": version.name,
        "inferred": new - sum(left),
        "unreached": sum(left),
        "passes": passes,
    }
    (output / SUMMARY).write_json(
        {"complete": True, "space_id": version.manifest["space_id"], **summary}
    )
    log.info(f"Inferred {summary['inferred']:,} vectors into {output}.")
    if sum(left):
        log.info(
            f"{sum(left):,} vertices have no path to the model; they are listed in {output / UNREACHED}."
        )
    return summary


def _require_ours(output: Location) -> None:
    """An earlier inference's output is replaced, so that a retry works; nothing else is."""
    found = [child for child in output.children() if child.name not in ("_runs", "_work")]
    if found and not (output / SUMMARY).exists():
        raise InputError(f"{output} is not empty. Choose a new folder for --output.")


def _look_up(
    part: int, folder: Location, graph: Graph, version: Version, columns: list[str]
) -> tuple[Location, int]:
    vertices = graph.part(part)
    rows = fetch_known(version, MODEL, [*columns[:-1], "degree"], vertices)
    rows |= fetch_known(version, EMBEDDINGS, ["vector"], vertices)
    rows["degree"] = np.where(rows["known"], rows["degree"], vertices["degree"])
    return write_pack(folder, [rows | {"placed": rows["known"]}]), int((~rows["known"]).sum())


def _send_placed(
    part: int, folder: Location, graph: Graph, state: Column, columns: list[str]
) -> Location:
    """Send the rows of placed vertices to the parts where a neighbour is waiting."""
    rows, lists, layout = read_parcel(state[part]), graph.adjacency(part), graph.layout
    useful = rows["placed"][lists.owners] & ~layout.lookup(state, "placed", lists.neighbours)
    offered = coded(rows, columns) | {"degree": rows["degree"]}
    return layout.share(folder, offered, lists.owners[useful], lists.neighbours[useful])


def _place(
    part: int, folder: Location, graph: Graph, state: Column, mail: Column, frozen: Frozen
) -> tuple[Location, int]:
    rows = {name: array.copy() for name, array in read_parcel(state[part]).items()}
    lists = graph.adjacency(part)
    useful = ~rows["placed"][lists.owners] & graph.layout.lookup(state, "placed", lists.neighbours)
    if useful.any():
        ready, counts = np.unique(lists.owners[useful], return_counts=True)
        entries = (each[useful] for each in (lists.neighbours, lists.outgoing, lists.incoming))
        theirs = Adjacency(np.cumsum([0, *counts]), *entries).among_told()
        sides = graph.part(part, "side")["side"][ready]
        for name, fitted in fit_newcomers(
            frozen, theirs, sides, collect(mail, part), contexts=True
        ).items():
            rows[name][ready] = fitted
        rows["placed"][ready] = True
    return write_pack(folder, [rows]), int((~rows["placed"]).sum())


def _write_part(
    part: int, _: Location, graph: Graph, state: Column, output: Location, id_type: str
) -> None:
    rows = read_parcel(state[part], 0, ["known", "placed", "vector"])
    ids, name = (
        pa.table(id_columns(graph.part(part), id_type, graph.two_sided)),
        f"part-{part:05d}.parquet",
    )
    inferred = rows["placed"] & ~rows["known"]
    write_table(
        output / name,
        ids.filter(inferred).append_column("vector", as_lists(rows["vector"][inferred])),
    )
    write_table(output / UNREACHED / name, ids.filter(~rows["placed"]))
