"""Vertices' labels, and how well a version's vectors predict them."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.analysis.classification import (
    LabelMatrix,
    SplitMeasures,
    measure_splits,
    summarise,
)
from line_spark.analysis.comparison import named
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.analysis.scores import LabelEvaluation, ShareScores
from line_spark.errors import InputError
from line_spark.inputs.ids import with_sides
from line_spark.inputs.in_memory import is_path, label_rows
from line_spark.inputs.local import read_local, select_columns
from line_spark.python_calls import python_call
from line_spark.schema import SIDES
from line_spark.search.questions import one_type

Labels = dict[int, list[str]]  # by row of the embeddings
MOST_LABELLED = 8_000
SHARES = (0.1, 0.5, 0.9)


def read_labels(embeddings: Embeddings, labels: Any, side: str | None = None) -> Labels:
    """From anything that `evaluate_labels` takes."""
    table = _label_table(embeddings, labels, side)
    return _by_row(_rows(embeddings, table), table["label"])


@python_call
def evaluate_labels(
    model: Embeddings,
    labels: str | os.PathLike[str] | Any,
    *,
    shares: Sequence[float] = SHARES,
    against: Embeddings | None = None,
    side: str | None = None,
    max_labelled: int = MOST_LABELLED,
) -> LabelEvaluation:
    """Fit a classifier on each share of the labelled vertices, and score it on the others.

    labels: a path or a table with `id` and `label`, a dict or a Series by id, or an array by number.
    against: another version. Both are then scored on the vertices that both have.
    side: the side or type that the labels are of, unless a column of that name says.
    max_labelled: of more vertices than this, a sample is used.
    """
    require_analysis()
    if not shares or not all(0 < share < 1 for share in shares) or max_labelled < 2:
        raise InputError("Each share must be between 0 and 1, of at least two labelled vertices.")
    models, table = named(model, against), _label_table(model, labels, side)
    rows = np.stack([_rows(each, table) for each in models.values()])
    rows = np.where((rows >= 0).all(axis=0), rows, -1)
    known, firsts = np.unique(rows[0], return_index=True)
    firsts = firsts[known >= 0]
    chosen = rows[:, np.random.default_rng(0).permutation(firsts)[:max_labelled]]
    by_row = _by_row(np.where(np.isin(rows[0], chosen[0]), rows[0], -1), table["label"])
    truth = LabelMatrix.of([by_row[row] for row in chosen[0].tolist()])
    vectors = {
        name: each.column("vector", rows=its) / np.sqrt(each.version.squared_length)
        for (name, each), its in zip(models.items(), chosen, strict=True)
    }
    degrees = model.column("degree", rows=chosen[0])[:, None]
    degrees = np.log(np.where(degrees > 0, degrees, degrees[degrees > 0].min(initial=1) / 2))
    baselines = {"degree only": degrees, "most common": None}

    def scores_at(share: float) -> ShareScores:
        def measured(features: dict[str, Any]) -> dict[str, SplitMeasures]:
            return {name: measure_splits(each, truth, share) for name, each in features.items()}

        ours = measured(vectors)
        return ShareScores(
            share,
            [summarise(name, each) for name, each in ours.items()],
            summarise("difference", np.subtract(*ours.values())) if against else None,
            [summarise(name, each) for name, each in measured(baselines).items()],
        )

    return LabelEvaluation(
        labelled_vertices=len(table.group_by(["id", "side"]).aggregate([])),
        known_vertices=len(firsts),
        vertices=chosen.shape[1],
        labels=len(truth.names),
        positive_label=None if truth.positive is None else truth.names[truth.positive],
        shares=[scores_at(share) for share in shares],
    )


def _label_table(embeddings: Embeddings, labels: Any, side: str | None) -> pa.Table:
    """`id`, `side` and `label`. With a `side`, the rows of other types are left out."""
    version = embeddings.version
    schema, id_type = version.schema, version.manifest.id_type
    source = os.fspath(labels) if is_path(labels) else "The table of labels"
    if is_path(labels):
        rows = read_local(source, id_type, ["label"])
    else:
        rows = select_columns(source, label_rows(labels), id_type, ["label"])
    default = schema.types[schema.side(side)] if side else None
    if schema.type_column:
        table = with_sides(rows, version.manifest.id_types, source, default)
        if table["side"].filter(table["id"].is_valid()).null_count:
            default = one_type(version, None) if schema.type_column == "type" else SIDES[0]
            table = with_sides(rows, version.manifest.id_types, source, default)
    else:
        table = pa.table({"id": rows["id"], "side": pa.repeat(SIDES[0], len(rows))})
    table = table.append_column("label", pc.utf8_trim_whitespace(rows["label"])).drop_null()
    table = table.filter(pc.field("label") != "")
    return table.filter(pc.field("side") == default) if side else table


def _rows(embeddings: Embeddings, table: pa.Table) -> np.ndarray:
    """Each vertex's row, or -1. A million at once, where `Embeddings.rows` takes them one by one."""
    rows, schema = np.full(len(table), -1), embeddings.version.schema
    for side in pc.unique(table["side"]).to_pylist():
        members = np.flatnonzero(embeddings.sides == schema.side(side))
        own = pc.equal(table["side"], side).to_numpy()
        ids, stored = table["id"].filter(own), embeddings.vertices["id"].take(members)
        if pa.types.is_integer(stored.type) != pa.types.is_integer(ids.type):
            ids, stored = ids.cast(pa.string()), stored.cast(pa.string())
        found = pc.index_in(ids, stored.cast(ids.type)).fill_null(-1).to_numpy()
        rows[own] = np.append(members, -1)[found]
    return rows


def _by_row(rows: np.ndarray, labels: pa.ChunkedArray) -> Labels:
    by_row: Labels = {}
    for row, label in zip(
        rows[rows >= 0].tolist(), labels.filter(rows >= 0).to_pylist(), strict=True
    ):
        by_row.setdefault(row, []).append(label)
    if not by_row:
        raise InputError("None of the labelled ids is a vertex of this version.")
    return by_row
