"""The inference job: vectors for the unseen vertices of an edge table or of a table of features."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from line_spark.array_files import Stored
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.features.ingest import VertexKinds
from line_spark.features.join import Features
from line_spark.features.rows import FeatureRows
from line_spark.features.stages import id_type_for
from line_spark.fs import Location
from line_spark.infer.fold_in import FrozenModel, KnownRows
from line_spark.infer.from_features import (
    predicted,
    project,
    read_features,
    start_from_features,
    unseen,
)
from line_spark.infer.passes import PartitionState, fit_next, look_up
from line_spark.inputs.relations import open_edges
from line_spark.log import log
from line_spark.postprocess.manifest import public_settings
from line_spark.postprocess.write import id_columns
from line_spark.preprocess import exclusions
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import VertexIds
from line_spark.preprocess.prepare import prepare_graph
from line_spark.records import take
from line_spark.spark.session import task_runner
from line_spark.spark.storage import require_shared
from line_spark.spark.tasks import TaskRunner
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.feature_model import FeatureModel
from line_spark.store.output_folder import UNREACHED, OutputFolder
from line_spark.store.tables import (
    FROM_FEATURES,
    FROM_NEIGHBOURS,
    appending,
    as_lists,
    part_name,
    row_groups,
    write_table,
)
from line_spark.store.version import Version


@dataclass(frozen=True)
class Inferred:
    version: str
    inferred: int
    unreached: int
    passes: int


@dataclass(frozen=True)
class _Input:
    graph: Graph | None
    features: Features | None
    kinds: VertexKinds
    located: Settings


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
    if settings.features and not version.manifest.features:
        raise InputError(f"The version '{version.name}' was trained without --features.")
    with folder.staging(settings.work_dir) as staging, task_runner(spark, staging.work) as tasks:
        require_shared(tasks, [staging.work, staging.folder])
        model = FrozenModel.of(version)
        given = _read_input(tasks, version, model, settings, edges)
        summary = _infer_all(tasks, given, version, model, staging.folder)
        # `recommend` reads the same rows again, to leave out the new vertices' links.
        read = public_settings(given.located)
        read = {name: read[name] for name in [*settings.group("Input"), "as_of"]}
        staging.publish(version, asdict(summary) | {"settings": read if given.graph else {}})
    log.info(f"Inferred {summary.inferred:,} vectors into {output}.")
    if summary.unreached:
        log.info(
            f"{summary.unreached:,} vertices have no path to the model; "
            f"they are listed in {output / UNREACHED}."
        )
    return summary


def _read_input(
    tasks: TaskRunner,
    version: Version,
    model: FrozenModel,
    settings: Settings,
    edges: DataFrame | None,
) -> _Input:
    manifest = version.manifest
    kinds = VertexKinds(version.schema, manifest.id_type, manifest.id_types)
    listed = exclusions.listed_ids(
        tasks.spark, settings, kinds.schema, kinds.id_type, manifest.id_types
    )
    excluded = blocklist.union(listed, exclusions.excluded_from(version, settings))
    blocked = exclusions.with_forgotten(Store.holding(version), excluded)
    given = _Input(None, None, kinds, settings)
    if edges is not None or not settings.features or any(each.edges for each in settings.tables):
        given = _read_graph(tasks, version, settings, edges, blocked)
    if not settings.features:
        return given
    features = read_features(
        tasks.within("features"), version, settings, given.graph, blocked, model.feature_sides
    )
    kinds = replace(given.kinds, id_type=id_type_for(features, given.kinds.id_type))
    return replace(given, features=features, kinds=kinds)


def _read_graph(
    tasks: TaskRunner,
    version: Version,
    settings: Settings,
    edges: DataFrame | None,
    blocked: pa.Table,
) -> _Input:
    """With the version's own types, relations and scales, and its type of id if the types have names."""
    manifest = version.manifest
    with tasks.progress.job("open the table"):
        opened = open_edges(tasks.spark, settings, edges, version.schema, may_be_absent=True)
    for each in opened.schema.relations:
        if each != version.schema.relation(each.name):
            raise InputError(f"The relation '{each.name}' joins other types than in the model.")
    scales = [manifest.relations[name].scale for name in opened.schema.names if manifest.relations]
    graph, stats = prepare_graph(tasks, opened, settings, blocked, np.array(scales or [1.0]))
    kinds = [(manifest.id_types[name], kind) for name, kind in stats.id_types.items()]
    for trained, kind in kinds or [(manifest.id_type, stats.id_type)]:
        if (kind == "string") != (trained == "string"):
            raise InputError(f"The model's ids are {trained}, but these are {kind}.")
    if kinds and manifest.id_type == "string":
        stats = replace(stats, id_type="string", id_types=manifest.id_types)
    found = VertexKinds(graph.schema, stats.id_type, stats.id_types)
    return _Input(graph, None, found, opened.located(settings))


def _infer_all(
    tasks: TaskRunner, given: _Input, version: Version, model: FrozenModel, output: Location
) -> Inferred:
    graph, features = given.graph, given.features
    writer, summary = _Writer(model, given.kinds, output), Inferred(version.name, 0, 0, 0)
    if graph:
        states, summary = _fit_all(tasks, graph, features, version, model)
        tasks.map("write the vectors", graph.partitions, _write, graph, states, writer)
    if features and (stored := features.edgeless_rows):
        arguments = stored, graph.partitions if graph else 0, version, writer
        counts = tasks.map("predict from features", len(stored), _write_edgeless, *arguments)
        return replace(summary, inferred=summary.inferred + sum(counts))
    if not graph:
        raise InputError("The table of --features has no vertex that is not left out.")
    return summary


def _fit_all(
    tasks: TaskRunner, graph: Graph, features: Features | None, version: Version, model: FrozenModel
) -> tuple[list[PartitionState], Inferred]:
    """Edges say more than features, so features start only what the edges do not reach."""
    own = project(tasks.within("features"), graph, features, version) if features else None
    states = look_up(tasks.within("pass-0"), graph, version)
    new = waiting = sum(state.waiting for state in states)
    step, passes, is_stuck = 0, 0, False
    while waiting:
        jobs = tasks.within(f"pass-{step + 1}").labelled(f"pass {step + 1}")
        if not is_stuck:
            states = fit_next(jobs, graph, states, model, own)
        elif features:
            states = start_from_features(jobs, graph, states, features, version, model)
            features = None  # once is enough
        else:
            break
        (tasks.folder / f"pass-{step}").delete()
        before, waiting = waiting, sum(state.waiting for state in states)
        is_stuck = waiting == before
        step, passes = step + 1, passes + (not is_stuck)
    return states, Inferred(version.name, new - waiting, waiting, passes)


@dataclass(frozen=True)
class _Writer:
    model: FrozenModel
    kinds: VertexKinds
    folder: Location

    def ids(self, vertices: VertexIds) -> pa.Table:
        kinds = self.kinds
        return pa.table(id_columns(vertices, kinds.id_type, kinds.schema, kinds.id_types))

    def table(
        self,
        ids: pa.Table,
        rows: KnownRows,
        in_weights: dict[str, np.ndarray],
        from_features: np.ndarray,
    ) -> pa.Table:
        for column, values in self.model.published(rows, in_weights).items():
            ids = ids.append_column(column, as_lists(values))
        made_from = np.where(from_features, FROM_FEATURES, FROM_NEIGHBOURS)
        return ids.append_column("made_from", pa.array(made_from, pa.string()))


def _write(partition: int, graph: Graph, states: list[PartitionState], writer: _Writer) -> None:
    state, name, ids = (
        states[partition],
        part_name(partition),
        writer.ids(graph.vertices(partition)),
    )
    has_vector = state.has_vector.read()
    inferred = has_vector & ~state.is_known.read()
    in_weights = dict(zip(graph.schema.names, graph.in_weights(partition)[inferred].T, strict=True))
    fitted = take(state.rows.read(), np.flatnonzero(inferred))
    table = writer.table(
        ids.filter(inferred), fitted, in_weights, state.from_features.read()[inferred]
    )
    write_table(writer.folder / name, table)
    write_table(writer.folder / UNREACHED / name, ids.filter(~has_vector))


def _write_edgeless(
    number: int, stored: list[Stored[FeatureRows]], first: int, version: Version, writer: _Writer
) -> int:
    rows, model = unseen(stored[number], version), FeatureModel.of(version)
    with appending(writer.folder / part_name(first + number)) as append:
        for group in row_groups(len(rows)) or [slice(0, 0)]:  # a file with no rows has the columns
            some = take(rows, np.arange(group.start, group.stop))
            found = predicted(some, model, writer.model)
            append(writer.table(writer.ids(some), found, {}, np.ones(len(some), bool)))
    return len(rows)
