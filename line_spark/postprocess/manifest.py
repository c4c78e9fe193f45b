"""Making a run's manifest."""

import hashlib
import json
import re
import uuid
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from line_spark.config import Settings, now
from line_spark.errors import redact
from line_spark.fs import Location
from line_spark.pipeline.prepare import Prepared
from line_spark.postprocess.smooth import Half
from line_spark.preprocess.adjacency import Census
from line_spark.store.figures import GateReport, OrderFigures
from line_spark.store.lease import Run
from line_spark.store.manifest import (
    SQL_SETTINGS,
    DensifySummary,
    Manifest,
    OrderSummary,
    hashed_sql,
)
from line_spark.store.publishing import Draft
from line_spark.store.version import Version


def fingerprint(census: Census, settings: Settings) -> str:
    """Equal for two runs that would train the same vectors from the same parent."""
    deciding = settings.group("Graph", "Model") | {
        name: getattr(settings, name) for name in ("shards", "rounds", "threads", "from_scratch")
    }
    text = json.dumps([census.fingerprint, deciding], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def describe_version(
    run: Run,
    draft: Draft,
    job: Prepared,
    settings: Settings,
    halves: dict[int, Half],
    regions: list[list[int]],
    seconds: dict[str, float],
) -> Manifest:
    diff, plan, parent, census = job.diff, job.plan, draft.parent, job.census
    degrees: Counter[int] = Counter()
    for degree, count in census.degrees.items():
        degrees[1 << (degree.bit_length() - 1)] += count
    return Manifest(
        version=draft.version.name,
        created=now(),
        as_of=draft.as_of,
        run=run.name,
        parent=parent.name if parent else None,
        generation=job.generation,
        space_id=parent.manifest.space_id if parent else uuid.uuid4().hex,
        fingerprint=fingerprint(census, settings),
        id_type=census.id_type,
        vertices=census.vertices,
        edges=census.edges,
        total_weight=census.weight,
        rows=census.rows,
        dropped_rows=census.dropped,
        vertices_with_only_dropped_rows=census.without_edges,
        vertices_added=diff.added if diff else census.vertices,
        vertices_removed=diff.removed if diff else 0,
        vertices_changed=diff.changed if diff else 0,
        degrees=dict(degrees),
        densify=DensifySummary(
            below=job.densifying.below if job.densifying else 0,
            arcs_added=job.trained.arcs - job.without_held_out.arcs,
        ),
        samples=plan.samples,
        shards=plan.shards,
        threads=plan.threads,
        rounds=plan.rounds,
        seconds=seconds,
        loss={order: half.model.state.losses for order, half in halves.items()},
        orders={order: _summary(half) for order, half in halves.items()},
        gate=GateReport(
            graph=diff.figures if diff else None,
            orders={order: _figures(order, half, parent) for order, half in halves.items()},
        ),
        regions=regions,
        settings=_public_settings(settings),
    )


def _summary(half: Half) -> OrderSummary:
    survey = half.survey
    return OrderSummary(
        untrained_vertices=survey.untrained,
        smoothing_steps=half.space.smoothing,
        likeness=survey.likeness,
        spread=survey.spread,
        auc=survey.trained_auc.value if survey.trained_auc else None,
        loss_curve=[round(loss, 4) for loss in half.model.state.curve],
    )


def _figures(order: int, half: Half, parent: Version | None) -> OrderFigures:
    before = parent.manifest.gate.orders.get(order) if parent else None
    return OrderFigures(
        moved=half.survey.moved,
        spread=half.survey.spread,
        trained_auc=half.survey.trained_auc,
        held_out_auc=half.survey.held_out_auc,
        parent_held_out_auc=before.held_out_auc if before else None,
        drift=half.drift,
    )


def _public_settings(settings: Settings) -> dict[str, Any]:
    """Without secrets, and with only the hash of any SQL that may name an id."""
    id_column = rf"(?i)(?<!\w)({re.escape(settings.src_col)}|{re.escape(settings.dst_col)})(?!\w)"
    public = asdict(replace(settings, work_dir=None))
    for name, value in public.items():
        if name in SQL_SETTINGS and value:
            is_private = re.search(id_column, value) or redact(value) != value
            public[name] = hashed_sql(value) if is_private else value
        elif isinstance(value, str):
            public[name] = redact(value)
    return public | {
        "work_dir": settings.work_dir and Location.of(settings.work_dir).public_address
    }
