"""Labels, and vertex classification by the LINE paper's protocol."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import csv

from line_spark.errors import InputError
from line_spark.storage import Location
from line_spark.tools.embeddings import Embeddings

Labels = dict[int, list[str]]  # by row of the embeddings
MOST_LABELLED = 8_000
_SPLITS = 3


def read_labels(embeddings: Embeddings, path: str, side: str = "src") -> Labels:
    """From Parquet, or a .csv or .tsv file, with `id` and `label`: one row a label."""
    source, is_text = Location.of(path), path.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    try:
        form = _delimited(source) if is_text else "parquet"
        table = ds.dataset(source.path, filesystem=source.filesystem, format=form).to_table()
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read the labels in {source}: {error}") from None
    table = table.rename_columns([name.strip().lower() for name in table.column_names])
    if not {"id", "label"} <= set(table.column_names):
        raise InputError(
            f"Labels need the columns id and label. {source} has: {', '.join(table.column_names)}."
        )
    table = table.select(["id", "label"]).drop_null()
    rows = embeddings.rows(table["id"].to_pylist(), side)
    labels: Labels = {}
    for row, label in zip(rows.tolist(), table["label"].cast(pa.string()).to_pylist(), strict=True):
        if row >= 0 and label.strip():
            labels.setdefault(row, []).append(label.strip())
    if not labels:
        raise InputError(f"None of the ids in {source} is a vertex of this version.")
    return labels


def _delimited(source: Location) -> ds.CsvFileFormat:
    """With the delimiter of the header: some spreadsheets save semicolons."""
    files = ds.dataset(source.path, pa.schema([]), "csv", source.filesystem).files
    with source.filesystem.open_input_stream(files[0] if files else source.path) as stream:
        header = stream.read(4096).split(b"\n")[0]
    names = [form for name in ("id", "label") for form in (name, name.title(), name.upper())]
    return ds.CsvFileFormat(
        csv.ParseOptions(
            delimiter=chr(max(b",;\t", key=header.count)),
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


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
