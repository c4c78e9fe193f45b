"""What a training run does with --features, before and after it trains."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.features.edgeless import write_edgeless
from line_spark.features.ingest import VertexKinds
from line_spark.features.join import Features, Joined, Reading, join_features
from line_spark.features.regression import fit_and_save
from line_spark.features.vector_part import FeaturePart
from line_spark.features.vertex_types import sides_described
from line_spark.inputs.columns import reading
from line_spark.inputs.features import FeatureTable, open_features
from line_spark.log import log
from line_spark.postprocess.links import LinkEmbedding
from line_spark.postprocess.write import Output
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.prepare import GraphStats
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import FeatureFigures, FeatureTotals
from line_spark.store.manifest import FEATURES, FeatureSummary, Manifest
from line_spark.store.publishing import Draft
from line_spark.store.tables import ARROW_IDS
from line_spark.store.version import Version

MOST_TYPES = 10  # that have features; each has a regression of up to about 40 MB


def kind_of(width: int) -> str:
    return f"arrays of {width:,} numbers" if width else "words or categories"


def open_for_training(tasks: TaskRunner, settings: Settings, draft: Draft) -> FeatureTable | None:
    """Features are a part of `vector`, so a space has them in all its versions or in none."""
    if draft.parent and bool(draft.parent.manifest.features) != bool(settings.features):
        used = "without" if settings.features else "with"
        raise _new_space_error(draft.parent, f"it was trained {used} --features")
    if not settings.features:
        return None
    with tasks.progress.stage("features"), tasks.progress.job("open the features"):
        snapshot = draft.snapshots.get(FEATURES)
        return open_features(tasks.spark, settings.features, settings.null_values, snapshot)


def _new_space_error(parent: Version, reason: str) -> InputError:
    return InputError(
        f"Cannot continue from the version '{parent.name}': {reason}.\n"
        "Add --from-scratch to start a new space, or use another --output."
    )


def join_for_training(
    tasks: TaskRunner,
    table: FeatureTable,
    graph: Graph,
    stats: GraphStats,
    settings: Settings,
    blocked: pa.Table,
    parent: Version | None,
) -> Joined:
    kinds, sides = VertexKinds(stats.schema, stats.id_type, stats.id_types), None
    if not (stats.schema.type_column and table.has_types):
        sides = stats.schema.sides
    if sides and len(sides) > 1:
        with reading(table.name):
            sides = sides_described(tasks.within("rows"), table, graph, kinds, blocked)
    how = Reading(kinds, sides, blocked, settings.max_null_share)
    features = join_features(tasks, table, graph, how)
    _require_matches(features, table, stats)
    before = parent.manifest.features if parent else None
    if parent and before and before.width != features.width:
        kinds_now = f"{kind_of(before.width)} and are now {kind_of(features.width)}"
        raise _new_space_error(parent, f"its features were {kinds_now}")
    log.info(
        f"{features.connected.sum():,} of the vertices have features, and "
        f"{features.edgeless.sum():,} more have features and no edges."
    )
    earlier = parent.manifest.gate.features if parent else None
    totals = FeatureTotals(features.vertices, features.values)
    return Joined(
        features, table.snapshot, FeatureFigures(earlier.now if earlier else None, totals)
    )


def _require_matches(features: Features, table: FeatureTable, stats: GraphStats) -> None:
    """A vector is predicted from those of the vertices that have both edges and features."""
    if not features.connected.any():
        raise InputError(f"No id in {table.name} is that of a vertex with edges.")
    for side in features.sides:
        if not features.connected[side]:
            name = stats.schema.types[side]
            raise InputError(f"No '{name}' id in {table.name} is that of a vertex with edges.")
    if len(features.sides) > MOST_TYPES:
        raise InputError(f"Up to {MOST_TYPES} types of vertex may have features.")


def with_features(stats: GraphStats, features: Features) -> GraphStats:
    """The checksum covers the features too, and the type of id holds the vertices without edges."""
    checksum = (stats.checksum + sum(bucket.checksum for bucket in features.buckets)) % 2**64
    return replace(stats, checksum=checksum, id_type=id_type_for(features, stats.id_type))


def id_type_for(features: Features, id_type: str) -> str:
    if id_type == "string":
        return id_type
    largest = max((bucket.largest_id for bucket in features.buckets), default=0)
    return id_type if largest <= np.iinfo(ARROW_IDS[id_type].to_pandas_dtype()).max else "bigint"


def write_features(
    tasks: TaskRunner, graph: Graph, part: FeaturePart, links: LinkEmbedding | None, output: Output
) -> list[list[int]]:
    """Once the graph's own vertices are written. Returns the regions of the further files."""
    columns = links.trained.model.kind.columns if links else ()
    fit_and_save(tasks, graph, part, output.draft.version, columns)
    return write_edgeless(tasks, graph, part.encoded.joined.features, links, output)


def described(manifest: Manifest, part: FeaturePart) -> Manifest:
    joined, features = part.encoded.joined, part.encoded.joined.features
    summary = FeatureSummary(
        connected=int(features.connected.sum()),
        edgeless=int(features.edgeless.sum()),
        edgeless_files=len(features.edgeless_rows),
        width=features.width,
        vocabulary=len(part.encoded.encoder.arrays["vocabulary"]),
        likeness=part.likeness,
        smoothing_steps=part.encoded.transform.smoothing,
        length=part.length,
        snapshot=joined.snapshot,
    )
    gate = replace(manifest.gate, features=replace(joined.figures, drift=part.drift))
    return replace(manifest, features=summary, gate=gate)
