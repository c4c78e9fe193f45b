"""LINE graph embeddings on Apache Spark."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from line_spark.analysis.embeddings import Embeddings
    from line_spark.analysis.labels import evaluate_labels
    from line_spark.analysis.links import evaluate_links
    from line_spark.ml import LINE, LINEModel

__all__ = ["LINE", "Embeddings", "LINEModel", "evaluate_labels", "evaluate_links"]
_HOMES = {
    "LINE": "ml",
    "LINEModel": "ml",
    "Embeddings": "analysis.embeddings",
    "evaluate_labels": "analysis.labels",
    "evaluate_links": "analysis.links",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Imported on first use, so that reading a store does not load Spark."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
