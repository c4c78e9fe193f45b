"""The inference job: vectors for the unseen vertices of an edge table, pass by pass."""

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location, side_by_side
from line_spark.infer.fold_in import Frozen, coded, fit_newcomers
from line_spark.inputs.columns import reading
from line_spark.inputs.id_types import with_typed_ids
from line_spark.inputs.sources import read_edges
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.pipeline.start import index_rows
from line_spark.postprocess.write import id_columns
from line_spark.preprocess import exclusions
from line_spark.preprocess.graph import Adjacency, Column, Graph
from line_spark.preprocess.lookup import fetch_known
from line_spark.spark.packs import collect, read_parcel, write_pack
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.lease import RUNS, WORK, running
from line_spark.store.outputs import require_folder_writable
from line_spark.store.prune import clear_abandoned
from line_spark.store.tables import EMBEDDINGS, MODEL, as_lists, part_name, write_table
from line_spark.store.version import Version

UNREACHED, SUMMARY = "_unreached", "_summary.json"
_OWN_FILE = re.compile(
    rf"(({UNREACHED}/)?\.?part-\d{{5}}\.parquet|\.?{SUMMARY})(\.[0-9a-f]{{32}})?"
)
_WORK_FILE = re.compile(rf"({RUNS}|{WORK})/.*|\.+probe-.*")


def infer(
    spark: SparkSession,
    version: Version,
    settings: Settings,
    edges: DataFrame | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the vectors to `settings.output`, and return the counts."""
    output = Location.of(settings.output or "")
    require_folder_writable(output, _is_ours, [settings.edges, settings.exclude_ids], overwrite)
    if damage := version.damage():
        raise InputError(f"Cannot infer from the version '{version.name}': {damage}.")
    with reading(settings.edges or "the edges"):
        rows = read_edges(spark, settings) if edges is None else with_typed_ids(edges, settings)
        listed = exclusions.given_list(rows, settings)
    excluded = blocklist.union(listed, exclusions.excluded_from(version, settings))
    blocked = exclusions.with_forgotten(Store.holding(version), excluded)
    with running(Store(output), settings.work_dir) as run:
        with run.lock():
            clear_abandoned(run, [run.work_root])
        crew, graph, census = index_rows(run, rows, settings, blocked, Stopwatch())
        if (census.id_type == "string") != (version.manifest.id_type == "string"):
            raise InputError(
                f"The model's ids are {version.manifest.id_type}, but these are {census.id_type}."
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
        stale = [name for name in _file_names(output) if name != SUMMARY]
        side_by_side(Location.delete, [output / name for name in stale])
        crew.map(parts, _write_part, graph, state, output, census.id_type)
    summary = {
        "version": version.name,
        "inferred": new - sum(left),
        "unreached": sum(left),
        "passes": passes,
    }
    (output / SUMMARY).write_json(
        {"complete": True, "space_id": version.manifest.space_id, **summary}
    )
    log.info(f"Inferred {summary['inferred']:,} vectors into {output}.")
    if sum(left):
        log.info(
            f"{sum(left):,} vertices have no path to the model; they are listed in {output / UNREACHED}."
        )
    return summary


def _is_ours(output: Location) -> bool:
    """Whether the folder holds an earlier inference and nothing else."""
    names = _file_names(output)
    if not all(map(_OWN_FILE.fullmatch, names)):
        return False
    with contextlib.suppress(FileNotFoundError, ValueError):
        summary = (output / SUMMARY).read_json()
        return summary == {"complete": False} or {"complete", "inferred"} <= set(summary)
    return all(name.startswith(".") for name in names)


def _file_names(output: Location) -> list[str]:
    names = (str(file).removeprefix(f"{output}/") for file in output.files())
    return [name for name in names if not _WORK_FILE.fullmatch(name)]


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
        part_name(part),
    )
    inferred = rows["placed"] & ~rows["known"]
    write_table(
        output / name,
        ids.filter(inferred).append_column("vector", as_lists(rows["vector"][inferred])),
    )
    write_table(output / UNREACHED / name, ids.filter(~rows["placed"]))
