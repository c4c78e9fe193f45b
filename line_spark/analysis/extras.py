"""What only the analysis commands need."""

import importlib.util

from line_spark.errors import InputError


def require_analysis() -> None:
    if not importlib.util.find_spec("sklearn"):
        raise InputError(
            "This needs scikit-learn. In the project's folder, run: pip install '.[analysis]'"
        )
