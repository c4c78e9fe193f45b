"""Versions with real files and made-up vectors, for testing the store without Spark."""

import uuid

import numpy as np
import pyarrow as pa

from line_spark.config import Settings
from line_spark.parsers import now
from line_spark.store import blocklist, publishing
from line_spark.store.figures import Auc, GateReport, OrderFigures
from line_spark.store.lease import running
from line_spark.store.manifest import Manifest
from line_spark.store.tables import EMBEDDINGS, MODEL, as_bytes, as_lists, write_table

IDS = list(range(100, 110))


def id_list(*ids, side=None):
    return pa.table({"id": list(ids), "side": pa.array([side] * len(ids), pa.string())})


def write_draft(run, draft, settings, auc=0.9, drift=None, ids=IDS, published=None, model=None):
    """Write a draft's tables. By default each vertex's vector is its own id, twice."""
    forgotten = blocklist.read(blocklist.forgotten_file(run.store))
    ids = [
        id_ for id_ in ids if len(blocklist.difference(blocklist.of_ids(id_list(id_)), forgotten))
    ]
    published = published or {"vector": np.repeat(np.float32(ids), 2).reshape(-1, 2)}
    version, parent = draft.version, draft.parent
    publishing.start_writing(run, version)
    model = {
        name: as_bytes(rows) if rows.ndim == 2 else rows for name, rows in (model or {}).items()
    }
    write_table(version.file(MODEL, 0), pa.table({"id": ids, **model}), run.name)
    columns = {name: as_lists(rows) for name, rows in published.items()}
    write_table(version.file(EMBEDDINGS, 0), pa.table({"id": ids, **columns}), run.name)
    version.space_file.write_json({})
    figures = OrderFigures(1, 1, Auc(auc, 0.01, 1000), None, drift=drift)
    return Manifest(
        version=version.name,
        created=now(),
        as_of=draft.as_of,
        run=run.name,
        parent=parent and parent.name,
        generation=0,
        space_id=parent.manifest.space_id if parent else uuid.uuid4().hex,
        fingerprint="same",
        id_type="bigint",
        vertices=len(ids),
        edges=1,
        total_weight=1,
        regions=[[0, 2**16]],
        settings=vars(settings),
        gate=GateReport(orders={2: figures}),
    )


def training(store, content=None, **options):
    """A run's steps on the store, as `train` takes them. It pauses before and after writing."""
    settings = Settings.parse(options)
    with running(store, settings.work_dir) as run:
        draft = publishing.begin(run, settings)
        done = publishing.earlier_attempt(run, draft, "same")
        (run.folder / "rows").write_text(" ".join(map(str, IDS)))
        yield run
        manifest = done or write_draft(run, draft, settings, **content or {})
        yield run
        publishing.commit(run, settings, manifest)


def train(store, version, content=None, **options):
    list(training(store, content, version=version, **options))
    return store.open(version)
