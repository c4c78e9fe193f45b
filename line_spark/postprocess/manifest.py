"""Making a run's manifest."""

import hashlib
import json
import re
import uuid
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from line_spark.config import Settings
from line_spark.errors import redact
from line_spark.fs import Location
from line_spark.parsers import now
from line_spark.postprocess.embedding import OrderEmbedding
from line_spark.postprocess.links import LinkEmbedding
from line_spark.postprocess.write import Finished, Output
from line_spark.preprocess.freshness import time_range
from line_spark.preprocess.prepare import GraphStats
from line_spark.preprocess.source import Source
from line_spark.schema import EDGES
from line_spark.store.figures import GateReport, OrderFigures
from line_spark.store.manifest import (
    SQL_SETTINGS,
    DensifySummary,
    LinkSummary,
    Manifest,
    OrderSummary,
    hashed_sql,
)
from line_spark.train.fit import TrainedModel, TrainingInput


def fingerprint(stats: GraphStats, settings: Settings) -> str:
    """Equal for two runs that would train the same vectors from the same parent."""
    deciding = settings.group("Graph", "Model") | {
        name: getattr(settings, name) for name in ("shards", "rounds", "threads", "from_scratch")
    }
    text = json.dumps([stats.fingerprint, deciding], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def describe_version(
    output: Output,
    source: Source,
    stats: GraphStats,
    job: TrainingInput,
    finished: Finished,
    regions: list[list[int]],
    seconds: dict[str, float],
) -> Manifest:
    diff, plan, parent, totals = job.diff, job.plan, output.draft.parent, stats.totals
    orders = {each.order: each for each in finished.orders}
    links, before = finished.links, parent.manifest.gate if parent else GateReport()
    dated = replace(output.settings, as_of=output.draft.as_of)
    degrees: Counter[int] = Counter()
    for degree, count in stats.degrees.items():
        degrees[1 << (degree.bit_length() - 1)] += count
    return Manifest(
        version=output.draft.version.name,
        created=now(),
        as_of=output.draft.as_of,
        run=output.run,
        parent=parent.name if parent else None,
        generation=job.generation,
        space_id=parent.manifest.space_id if parent else uuid.uuid4().hex,
        fingerprint=fingerprint(stats, output.settings),
        id_type=stats.id_type,
        vertices=totals.vertices,
        edges=totals.edges,
        total_weight=totals.total_weight,
        schema=stats.schema,
        relations=stats.relations,
        id_types=stats.id_types,
        snapshot=source.snapshots.get(EDGES),
        relation_snapshots={} if [*source.snapshots] == [EDGES] else source.snapshots,
        times=time_range(stats.times, dated) if stats.times else None,
        rows=stats.rows,
        dropped_rows=stats.dropped,
        vertices_with_only_dropped_rows=stats.without_edges,
        vertices_added=diff.added if diff else totals.vertices,
        vertices_removed=diff.removed if diff else 0,
        vertices_changed=diff.changed if diff else 0,
        degrees=dict(degrees),
        densify=DensifySummary(job.densified_below, job.densified.arcs - job.without_held_out.arcs),
        samples=plan.samples,
        shards=plan.shards,
        clusters=plan.clusters if plan.by_locality else 0,
        threads=plan.threads,
        rounds=plan.rounds,
        seconds=seconds,
        loss={order: each.trained.losses for order, each in orders.items()},
        orders={order: _summary(each) for order, each in orders.items()},
        links=LinkSummary(
            links.score, plan.samples_for(links.trained.model.kind), _curve(links.trained)
        )
        if links
        else None,
        gate=replace(
            job.figures,
            orders={
                order: _figures(each, before.orders.get(order)) for order, each in orders.items()
            },
            links=_figures(links, before.links) if links else None,
        ),
        regions=regions,
        settings=public_settings(output.settings),
    )


def _summary(embedding: OrderEmbedding) -> OrderSummary:
    found = embedding.diagnostics
    return OrderSummary(
        untrained_vertices=found.untrained,
        smoothing_steps=embedding.transform.smoothing + embedding.transform.diffusion,
        likeness=found.neighbour_cosine,
        spread=found.spread,
        auc=found.trained_auc.value if found.trained_auc else None,
        loss_curve=_curve(embedding.trained),
    )


def _curve(trained: TrainedModel) -> list[float]:
    return [round(loss, 4) for loss in trained.curve]


def _figures(
    embedding: OrderEmbedding | LinkEmbedding, before: OrderFigures | None
) -> OrderFigures:
    found = embedding.diagnostics
    return OrderFigures(
        moved=found.moved,
        spread=found.spread,
        trained_auc=found.trained_auc,
        held_out_auc=found.held_out_auc,
        parent_held_out_auc=before.held_out_auc if before else None,
        drift=embedding.drift,
    )


def public_settings(settings: Settings) -> dict[str, Any]:
    """Without secrets, and with only the hash of any SQL that may name an id."""
    public = _public(asdict(replace(settings, work_dir=None, relations=())), settings)
    relations = [
        asdict(replace(each, options=_public(each.options, settings.for_table(each))))
        for each in settings.relations
    ]
    work_dir = settings.work_dir and Location.of(settings.work_dir).public_address
    return public | {"relations": relations, "work_dir": work_dir}


def _public(values: dict[str, Any], settings: Settings) -> dict[str, Any]:
    ends = (re.escape(name) for table in settings.tables for name in (table.src_col, table.dst_col))
    id_column, public = rf"(?i)(?<!\w)({'|'.join(ends)})(?!\w)", dict(values)
    for name, value in values.items():
        if name in SQL_SETTINGS and value:
            is_private = re.search(id_column, value) or redact(value) != value
            public[name] = hashed_sql(value) if is_private else value
        elif isinstance(value, str):
            public[name] = redact(value)
    return public
