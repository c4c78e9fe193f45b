"""`line-spark tune`, in the estimator's terms."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from line_spark.ml.params import SETTINGS, Unsaved
from line_spark.ml.tables import Input
from line_spark.python_calls import camel_case, in_python_terms
from line_spark.tuning import Tuning, tune

TUNING_PARAMETERS = [
    each for each in inspect.signature(tune).parameters.values() if each.kind is each.KEYWORD_ONLY
]


@dataclass(frozen=True)
class ParamTuning(Tuning):
    @property
    def params(self) -> dict[str, Any]:
        """The changes that won, for `setParams`."""
        return {camel_case(name): value for name, value in self.changes.items()}

    def __str__(self) -> str:
        return in_python_terms(super().__str__(), [each.name for each in TUNING_PARAMETERS])


def tune_params(given: Input, params: Mapping[str, Any], options: Mapping[str, Any]) -> ParamTuning:
    keep = options.get("keep", ())
    keep = [SETTINGS.get(name, name) for name in ([keep] if isinstance(keep, str) else keep)]
    found = tune(given.workspace.spark, given.options, given.frame, **{**options, "keep": keep})
    return replace(ParamTuning(**vars(found)), config=_lasting(found.config, params))


def _lasting(config: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """Without the addresses of tables in memory, which end with this process."""
    kept = {name: v for name, v in config.items() if not isinstance(params.get(name), Unsaved)}
    if "relations" in kept:
        kept["relations"] = [*map(_lasting, kept["relations"], params["relations"])]
    return kept
