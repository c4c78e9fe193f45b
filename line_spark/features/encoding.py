"""From a vertex's features to a row of a matrix, and that matrix's truncated SVD."""

from dataclasses import replace
from typing import Any

import numpy as np

from line_spark import thresholds
from line_spark.errors import InputError
from line_spark.features.rows import FeatureRows, flat
from line_spark.kernels.sparse import indptr_of, owners, squares, unit
from line_spark.store.feature_model import Encoder

Matrix = Any  # of float32: numpy's, or scipy's CSR
_POWER_ITERATIONS, _MORE_AXES = 4, 16
_MOST_DEVIATIONS = 10
_NOISE = 1e-3  # in each feature's row, so that one which the SVD leaves out still has a direction


def matrix_of(rows: FeatureRows, encoder: Encoder) -> Matrix:
    """Rows of length one, or of zeros where no feature is known: TF-IDF, or standard scores."""
    if rows.hashes is None:
        scores = (
            flat(rows.values).reshape(len(rows), len(encoder.means)) - encoder.means
        ) * encoder.scales
        scores = np.clip(scores, -_MOST_DEVIATIONS, _MOST_DEVIATIONS).astype(np.float32)
        # The constant keeps a short array's length from being lost.
        return unit(np.column_stack([scores, np.ones(len(rows), np.float32)]))
    from scipy.sparse import csr_matrix  # so that a run without features does not wait for it

    columns, is_known = _columns_of(flat(rows.hashes), encoder.vocabulary)
    columns, own = columns[is_known], owners(rows.indptr)[is_known]
    values = np.sqrt(flat(rows.values)[is_known]) * encoder.scales[columns]
    values /= np.sqrt(np.bincount(own, values**2))[own]
    return csr_matrix(
        (values.astype(np.float32), columns, indptr_of(own, len(rows))),
        shape=(len(rows), len(encoder.vocabulary)),
    )


def projected(rows: FeatureRows, encoder: Encoder) -> np.ndarray:
    return unit(matrix_of(rows, encoder) @ encoder.projection)


def vocabulary_size(dim: int) -> int:
    return thresholds.FEATURE_VOCABULARY * 128 // max(128, dim)


def fit_encoder(
    sample: FeatureRows, dim: int, most_features: int, seed: int, before: Encoder | None
) -> Encoder:
    """What the parent's encoder knew stays as it was, so that a refresh keeps its space."""
    if sample.hashes is None and before:
        return before
    encoder = _standardising(sample) if sample.hashes is None else _weighing(sample, most_features)
    random = np.random.default_rng(seed)
    if before:
        return _extended(before, encoder, sample, random)
    return replace(encoder, projection=_principal_axes(matrix_of(sample, encoder), dim, random))


def _standardising(sample: FeatureRows) -> Encoder:
    values = flat(sample.values).reshape(len(sample), -1)
    deviations = values.std(axis=0, dtype=float)
    varies = values.min(axis=0) < values.max(axis=0)
    if not varies.any():
        raise InputError("All the vertices that have edges have the same array in --features.")
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)
    return Encoder(np.zeros(0, np.int32), values.mean(axis=0, dtype=float), scales, np.zeros(0))


def _weighing(sample: FeatureRows, most: int) -> Encoder:
    """It knows the most common features. One that a single vertex has says nothing of others."""
    hashes, counts = np.unique(flat(sample.hashes), return_counts=True)
    common = np.argsort(-counts, kind="stable")[:most]
    if not len(common := np.sort(common[counts[common] > 1])):
        raise InputError(
            "No two vertices with edges share a feature in --features.\n"
            "Give each word or category a row of its own, and numbers as an array."
        )
    idf = 1 + np.log(len(sample) / counts[common])
    return Encoder(hashes[common], np.zeros(0), idf, np.zeros(0))


def _columns_of(hashes: np.ndarray, vocabulary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each hash's place, and whether it is there at all."""
    columns = np.minimum(np.searchsorted(vocabulary, hashes), len(vocabulary) - 1)
    return columns, vocabulary[columns] == hashes


def _principal_axes(matrix: Matrix, dim: int, random: np.random.Generator) -> np.ndarray:
    """(columns, dim), by a randomized SVD (Halko, Martinsson and Tropp, 2011)."""
    basis = random.standard_normal((matrix.shape[1], dim + _MORE_AXES), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    reduced = matrix @ basis
    axes = (basis @ np.linalg.eigh(reduced.T @ reduced)[1])[:, ::-1][:, :dim]
    return np.pad(axes, [(0, 0), (0, dim - axes.shape[1])]) + _noise(len(axes), dim, random)


def _noise(count: int, dim: int, random: np.random.Generator) -> np.ndarray:
    return unit(random.standard_normal((count, dim), np.float32)) * np.float32(_NOISE)


def _extended(
    before: Encoder, now: Encoder, sample: FeatureRows, random: np.random.Generator
) -> Encoder:
    """A new feature is folded in from the vertices that have it, as in latent semantic analysis."""
    places, is_old = _columns_of(now.vocabulary, before.vocabulary)
    now = replace(now, scales=np.where(is_old, before.scales[places], now.scales))
    projection, matrix = before.projection[places] * is_old[:, None], matrix_of(sample, now)
    reduced, new = matrix @ projection, np.flatnonzero(~is_old)
    variances = squares(reduced.T)
    folded = matrix[:, new].T @ reduced / np.maximum(variances, 1)
    projection[new] = folded + _noise(len(new), projection.shape[1], random)
    return replace(now, projection=projection)
