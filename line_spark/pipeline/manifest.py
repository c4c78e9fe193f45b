"""What a version says of itself. It holds no ids and no secrets."""

import hashlib
import json
import uuid
from dataclasses import asdict
from typing import Any

from line_spark.errors import redact
from line_spark.graph.index import Census
from line_spark.pipeline.prepare import Prepared
from line_spark.settings import Settings, now
from line_spark.store.version import FORMAT
from line_spark.vectors.finish import Half

_MAY_NAME_IDS = ("where", "weight_expr")


def fingerprint(census: Census, settings: Settings) -> str:
    """Equal for two runs that would train the same vectors from the same parent."""
    deciding = settings.group("Graph", "Model") | {
        name: getattr(settings, name) for name in ("shards", "rounds", "threads", "from_scratch")
    }
    return _digest(json.dumps([census.fingerprint, deciding], sort_keys=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _public(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return f"sha256:{_digest(value)}" if name in _MAY_NAME_IDS and value != "1" else redact(value)


def describe_version(job: Prepared, settings: Settings, halves: dict[int, Half]) -> dict[str, Any]:
    changes, plan = job.changes, job.plan
    parent = changes.parent if changes else None
    same_space = parent and parent.settings.smooth == settings.smooth
    histogram: dict[int, int] = {}
    for degree, count in job.census.degrees.items():
        least = 1 << (degree.bit_length() - 1)
        histogram[least] = histogram.get(least, 0) + count
    return {
        "format_version": FORMAT,
        "created": now(),
        "parent": parent and parent.name,
        "generation": job.generation,
        "space_id": parent.manifest["space_id"] if parent and same_space else uuid.uuid4().hex,
        "fingerprint": fingerprint(job.census, settings),
        "id_type": job.census.id_type,
        **job.census.totals,
        "rows": job.census.rows,
        "dropped_rows": job.census.dropped,
        "vertices_with_only_dropped_rows": job.census.without_edges,
        "vertices_added": changes.added if changes else job.given.layout.vertices,
        "vertices_removed": changes.removed if changes else 0,
        "vertices_changed": changes.changed if changes else 0,
        "densify": {
            "below": job.densifying.below if job.densifying else 0,
            "arcs_added": job.trained.arcs - job.given.arcs,
        },
        "samples": plan.samples,
        "shards": plan.shards,
        "threads": plan.threads,
        "rounds": plan.rounds,
        "loss": {order: half.model.state.losses for order, half in halves.items()},
        "orders": {
            order: {
                "untrained_vertices": half.survey.untrained,
                "smoothing_steps": half.space.smoothing,
                "likeness": half.survey.likeness,
                "spread": half.survey.spread,
                "auc": half.survey.auc,
                "loss_curve": [round(loss, 4) for loss in half.model.state.curve],
            }
            for order, half in halves.items()
        },
        "degrees": histogram,
        "settings": {name: _public(name, value) for name, value in asdict(settings).items()},
    }
