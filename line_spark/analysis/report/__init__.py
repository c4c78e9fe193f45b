"""One self-contained HTML page about a version."""

from line_spark.analysis.report.document import Report
from line_spark.analysis.report.page import report

__all__ = ["Report", "report"]
