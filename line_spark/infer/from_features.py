"""The features of unseen vertices: reading them, and vectors for those that no edge reaches."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from line_spark.array_files import Stored, StoredArray, store_array
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.features.ingest import VertexKinds
from line_spark.features.join import Features, Reading, join_features
from line_spark.features.regression import predict
from line_spark.features.rows import FeatureRows
from line_spark.features.stages import kind_of
from line_spark.features.vector_part import own_rows
from line_spark.fs import Location
from line_spark.infer.fold_in import FrozenModel, KnownRows
from line_spark.infer.passes import PartitionState, write_state
from line_spark.inputs.features import open_features
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.records import take
from line_spark.spark.tasks import TaskRunner
from line_spark.store.feature_model import FeatureModel
from line_spark.store.version import Version


def read_features(
    tasks: TaskRunner,
    version: Version,
    settings: Settings,
    graph: Graph | None,
    blocked: pa.Table,
    trained: list[int],
) -> Features:
    """Without a column of types, they are of the one type that was `trained` with features."""
    manifest, schema = version.manifest, version.schema
    assert manifest.features and settings.features
    table = open_features(tasks.spark, settings.features, settings.null_values)
    says_types = schema.type_column and table.has_types
    if len(trained) > 1 and not says_types:
        raise InputError(
            f"Several types of vertex have features, so {table.name} needs a column "
            f"'{schema.type_column}'."
        )
    kinds = VertexKinds(schema, manifest.id_type, manifest.id_types)
    how = Reading(kinds, None if says_types else trained, blocked, settings.max_null_share)
    features = join_features(tasks, table, graph, how)
    if features.vertices and features.width != manifest.features.width:
        raise InputError(
            f"The model's features are {kind_of(manifest.features.width)}, but those in "
            f"{table.name} are {kind_of(features.width)}."
        )
    for side in set(features.sides) - set(trained):
        raise InputError(f"The model was trained with no features of '{schema.types[side]}'.")
    return features


def project(
    tasks: TaskRunner, graph: Graph, features: Features, version: Version
) -> list[StoredArray]:
    """Each partition's own features, projected once for all the passes."""
    arguments = tasks.folder, graph, features, version
    return tasks.map("project the features", graph.partitions, _project, *arguments)


def _project(
    partition: int, folder: Location, graph: Graph, features: Features, version: Version
) -> StoredArray:
    rows = own_rows(graph.partitioning.span(partition), features, FeatureModel.of(version).encoder)
    return store_array(folder, "projected", partition, rows)


def predicted(rows: FeatureRows, model: FeatureModel, frozen: FrozenModel) -> KnownRows:
    found = predict(rows, model, frozen.link_columns)
    return KnownRows(found.degrees, rows.sides, found.vector, **found.links)


def unseen(stored: Stored[FeatureRows], version: Version) -> FeatureRows:
    rows = stored.read()
    return take(rows, np.flatnonzero(~Lookup(version, rows, edgeless=True).known))


def start_from_features(
    tasks: TaskRunner,
    graph: Graph,
    states: list[PartitionState],
    features: Features,
    version: Version,
    frozen: FrozenModel,
) -> list[PartitionState]:
    """Give each waiting vertex that has features a vector, against which its neighbours can be fitted."""
    arguments = tasks.folder, graph, states, features, version, frozen
    return tasks.map("predict from features", graph.partitions, _start, *arguments)


def _start(
    partition: int,
    folder: Location,
    graph: Graph,
    states: list[PartitionState],
    features: Features,
    version: Version,
    frozen: FrozenModel,
) -> PartitionState:
    state, model = states[partition], FeatureModel.of(version)
    rows, has_vector = state.rows.read(), state.has_vector.read()
    names = ["vector", *frozen.link_columns]
    columns = {name: rows.column(name).copy() for name in names}
    from_features = np.zeros(len(has_vector), bool)
    for places, some in features.within(graph.partitioning.span(partition)):
        if len(waiting := np.flatnonzero(~has_vector[places])):
            found = predicted(take(some, waiting), model, frozen)
            for name, column in columns.items():
                column[places[waiting]] = found.column(name)
            from_features[places[waiting]] = True
    flags = state.is_known.read(), has_vector | from_features, from_features
    return write_state(folder, partition, replace(rows, **columns), *flags)
