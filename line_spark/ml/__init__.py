"""LINE for notebooks and for `pyspark.ml`, over the same pipeline as the job."""

from line_spark.ml.estimator import LINE
from line_spark.ml.model import LINEModel

__all__ = ["LINE", "LINEModel"]
LINE.__module__ = LINEModel.__module__ = __name__  # a saved pipeline finds its stages by this
