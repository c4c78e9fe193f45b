"""Labels, and vertex classification by the LINE paper's protocol."""

from collections.abc import Sequence

import numpy as np

from line_spark.analysis.embeddings import Embeddings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.local import read_local

Labels = dict[int, list[str]]  # by row of the embeddings
MOST_LABELLED = 8_000
_SPLITS = 3


def read_labels(embeddings: Embeddings, path: str, side: str = "src") -> Labels:
    """From Parquet or delimited text with `id` and `label`: one row a label."""
    id_type = "string" if embeddings.ids.dtype == object else "bigint"
    table = read_local(path, id_type, ["label"]).drop_null()
    table = table.filter(embeddings.has(table["id"].to_pylist(), side))
    rows = embeddings.rows(table["id"].to_pylist(), side)
    labels: Labels = {}
    for row, label in zip(rows.tolist(), table["label"].to_pylist(), strict=True):
        if label.strip():
            labels.setdefault(row, []).append(label.strip())
    if not labels:
        raise InputError(f"None of the ids in {Location.of(path)} is a vertex of this version.")
    return labels


def classify(
    features: np.ndarray, labels: Sequence[Sequence[str]], share: float
) -> tuple[float, float]:
    """Micro- and Macro-F1, in percent, of one-vs-rest logistic regression fitted on this share.

    Each test vertex is given as many labels as it truly has.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import MultiLabelBinarizer

    truth, results = MultiLabelBinarizer().fit_transform(labels) > 0, []
    if truth.shape[1] < 2 or len(truth) < 2:
        raise InputError("Classification needs at least two labels and two labelled vertices.")
    for split in range(_SPLITS):
        known = np.random.default_rng(split).permutation(len(truth)) < np.clip(
            share * len(truth), 1, len(truth) - 1
        )
        scores = np.where(truth[known].all(axis=0), np.inf, -np.inf) * np.ones(
            (int((~known).sum()), 1)
        )
        for label in np.flatnonzero(truth[known].any(axis=0) & ~truth[known].all(axis=0)):
            model = LogisticRegression(solver="liblinear", random_state=0).fit(
                features[known], truth[known, label]
            )
            scores[:, label] = model.decision_function(features[~known])
        places = np.argsort(np.argsort(-scores, axis=1), axis=1)
        guesses = places < truth[~known].sum(axis=1, keepdims=True)
        results.append(
            [
                f1_score(truth[~known], guesses, average=mean, zero_division=0)
                for mean in ("micro", "macro")
            ]
        )
    micro, macro = 100 * np.mean(results, axis=0)
    return float(micro), float(macro)


def evaluate_labels(
    embeddings: Embeddings, labels: Labels, shares: Sequence[float]
) -> list[dict[str, float]]:
    rows = np.random.default_rng(0).permutation(sorted(labels))[:MOST_LABELLED]
    vectors = embeddings.column("vector", rows=rows) / np.sqrt(
        len(embeddings.version.settings.orders)
    )
    degrees = np.log(embeddings.column("degree", rows=rows))[:, None]
    truth, names = (
        [labels[row] for row in rows],
        ("Micro-F1", "Macro-F1", "degree Micro-F1", "degree Macro-F1"),
    )
    return [
        {"labelled": share}
        | dict(
            zip(
                names,
                classify(vectors, truth, share) + classify(degrees, truth, share),
                strict=True,
            )
        )
        for share in shares
    ]
