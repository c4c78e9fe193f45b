"""The inference job: vectors for the unseen vertices of an edge table."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.infer.fold_in import FrozenModel
from line_spark.infer.passes import PartitionState, fit_next, look_up
from line_spark.inputs.relations import Edges, open_edges
from line_spark.log import log
from line_spark.postprocess.manifest import public_settings
from line_spark.postprocess.write import id_columns
from line_spark.preprocess import exclusions
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.prepare import GraphStats, prepare_graph
from line_spark.records import take
from line_spark.spark.session import task_runner
from line_spark.spark.storage import require_shared
from line_spark.spark.tasks import TaskRunner
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.output_folder import UNREACHED, OutputFolder
from line_spark.store.tables import as_lists, part_name, write_table
from line_spark.store.version import Version


@dataclass(frozen=True)
class Inferred:
    version: str
    inferred: int
    unreached: int
    passes: int


def infer(
    spark: SparkSession,
    version: Version,
    settings: Settings,
    edges: DataFrame | None = None,
    overwrite: bool = False,
) -> Inferred:
    """Write the vectors to `settings.output`."""
    output = Location.of(settings.output or "")
    folder = OutputFolder(output, "infer")
    folder.require_writable(settings.inputs, overwrite)
    if damage := version.damage():
        raise InputError(f"Cannot infer from the version '{version.name}': {damage}.")
    with folder.staging(settings.work_dir) as staging, task_runner(spark, staging.work) as tasks:
        staged = staging.folder
        require_shared(tasks, [staging.work, staged])
        graph, stats, opened = _read_graph(tasks, version, settings, edges)
        model = FrozenModel.of(version)
        states, summary = _fit_all(tasks, graph, version, model)
        tasks.map(
            "write the vectors", graph.partitions, _write, graph, states, model, staged, stats
        )
        # `recommend` reads the same rows again, to leave out the new vertices' links.
        read = public_settings(opened.located(settings))
        read = {name: read[name] for name in [*settings.group("Input"), "as_of"]}
        staging.publish(version, asdict(summary) | {"settings": read})
    log.info(f"Inferred {summary.inferred:,} vectors into {output}.")
    if summary.unreached:
        log.info(
            f"{summary.unreached:,} vertices have no path to the model; "
            f"they are listed in {output / UNREACHED}."
        )
    return summary


def _read_graph(
    tasks: TaskRunner, version: Version, settings: Settings, edges: DataFrame | None
) -> tuple[Graph, GraphStats, Edges]:
    """With the version's own types, relations and scales, and its type of id if the types have names."""
    manifest = version.manifest
    with tasks.progress.job("open the table"):
        opened = open_edges(tasks.spark, settings, edges, version.schema, may_be_absent=True)
        listed = exclusions.given_list(opened, settings)
    for each in opened.schema.relations:
        if each != version.schema.relation(each.name):
            raise InputError(f"The relation '{each.name}' joins other types than in the model.")
    scales = [manifest.relations[name].scale for name in opened.schema.names if manifest.relations]
    excluded = blocklist.union(listed, exclusions.excluded_from(version, settings))
    blocked = exclusions.with_forgotten(Store.holding(version), excluded)
    graph, stats = prepare_graph(tasks, opened, settings, blocked, np.array(scales or [1.0]))
    kinds = [(manifest.id_types[name], kind) for name, kind in stats.id_types.items()]
    for trained, kind in kinds or [(manifest.id_type, stats.id_type)]:
        if (kind == "string") != (trained == "string"):
            raise InputError(f"The model's ids are {trained}, but these are {kind}.")
    if kinds and manifest.id_type == "string":
        stats = replace(stats, id_type="string", id_types=manifest.id_types)
    return graph, stats, opened


def _fit_all(
    tasks: TaskRunner, graph: Graph, version: Version, model: FrozenModel
) -> tuple[list[PartitionState], Inferred]:
    states = look_up(tasks.within("pass-0"), graph, version)
    new = waiting = sum(state.waiting for state in states)
    passes = 0
    while waiting:
        jobs = tasks.within(f"pass-{passes + 1}").labelled(f"pass {passes + 1}")
        states = fit_next(jobs, graph, states, model)
        (tasks.folder / f"pass-{passes}").delete()
        before, waiting = waiting, sum(state.waiting for state in states)
        if waiting == before:
            break
        passes += 1
    return states, Inferred(version.name, new - waiting, waiting, passes)


def _write(
    partition: int,
    graph: Graph,
    states: list[PartitionState],
    model: FrozenModel,
    output: Location,
    stats: GraphStats,
) -> None:
    state, name = states[partition], part_name(partition)
    ids = pa.table(
        id_columns(graph.vertices(partition), stats.id_type, graph.schema, stats.id_types)
    )
    has_vector = state.has_vector.read()
    inferred = has_vector & ~state.is_known.read()
    table = ids.filter(inferred)
    in_weights = dict(zip(graph.schema.names, graph.in_weights(partition)[inferred].T, strict=True))
    fitted = take(state.rows.read(), np.flatnonzero(inferred))
    for column, rows in model.published(fitted, in_weights).items():
        table = table.append_column(column, as_lists(rows))
    write_table(output / name, table)
    write_table(output / UNREACHED / name, ids.filter(~has_vector))
