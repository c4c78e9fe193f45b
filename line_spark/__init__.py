"""LINE graph embeddings on Apache Spark."""

import importlib
from typing import Any

__all__ = ["LINE", "Embeddings", "LINEModel", "evaluate_labels", "evaluate_links"]
_HOMES = {
    "LINE": "ml",
    "LINEModel": "ml",
    "Embeddings": "analysis.embeddings",
    "evaluate_labels": "analysis.labels",
    "evaluate_links": "analysis.links",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that reading a store does not load Spark."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
