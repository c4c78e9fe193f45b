"""What a version has learnt of the features, as features.npz holds it. docs/features.md explains."""

import io
from dataclasses import dataclass

import numpy as np

from line_spark.records import fields_of
from line_spark.store.transform import Transform
from line_spark.store.version import Version


@dataclass(frozen=True)
class Encoder:
    """A vertex's features become a row of a matrix, which is then projected."""

    vocabulary: np.ndarray  # the ascending hashes of the known features; empty for arrays
    means: np.ndarray  # of each place in an array; empty otherwise
    scales: np.ndarray  # a feature's IDF, or one over a place's standard deviation
    projection: np.ndarray  # (columns, dim)


@dataclass(frozen=True)
class Regressions:
    """For each type that has features: from a row of the matrix to `vector` and the raw link rows."""

    sides: np.ndarray
    weights: np.ndarray  # (types, columns, outputs), as float16
    intercepts: np.ndarray  # (types, outputs)
    degrees: np.ndarray  # the popularity of a vertex without edges, as a degree


@dataclass(frozen=True)
class FeatureModel:
    encoder: Encoder
    transform: Transform
    regressions: Regressions
    length: float  # of the features' part of `vector`

    def save(self, version: Version) -> None:
        arrays = fields_of(self.encoder) | fields_of(self.regressions)
        arrays |= {"centre": self.transform.centre, "smoothing": self.transform.smoothing}
        np.savez(content := io.BytesIO(), length=self.length, **arrays)
        with version.features_file.replacing() as stream:
            stream.write(content.getbuffer())

    @classmethod
    def of(cls, version: Version) -> "FeatureModel":
        saved = np.load(io.BytesIO(version.features_file.read_range()))
        return cls(
            Encoder(**{name: saved[name] for name in Encoder.__dataclass_fields__}),
            Transform(saved["centre"], int(saved["smoothing"])),
            Regressions(**{name: saved[name] for name in Regressions.__dataclass_fields__}),
            float(saved["length"]),
        )
