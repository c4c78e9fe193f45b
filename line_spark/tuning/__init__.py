"""Choosing settings for a graph by trying them. docs/tuning.md says how it decides."""

from line_spark.tuning.job import tune
from line_spark.tuning.result import Trial, Tuning

__all__ = ["Trial", "Tuning", "tune"]
