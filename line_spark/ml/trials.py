"""The fits of a CrossValidator's folds, and of any other list of param maps."""

import threading
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.inputs.workspace import Workspace
from line_spark.pipeline import train
from line_spark.store.publishing import VersionTakenError
from line_spark.store.version import Version


@dataclass
class _TrialStore:
    root: Location
    lock: threading.Lock = field(default_factory=threading.Lock)


_stores: dict[str, _TrialStore] = {}  # by params


def is_trial() -> bool:
    """Whether this fit is one of `fitMultiple`'s.

    A Pipeline tells its stages nothing of that, so only the call stack can.
    """
    return any(frame.f_code.co_name == "fitSingleModel" for frame, _ in traceback.walk_stack(None))


def train_trial(
    workspace: Workspace, settings: Settings, edges: DataFrame | None, params: Mapping[str, Any]
) -> Version:
    """From scratch, and into a store of its own. Poor settings should lose, and not fail the gate.

    Folds that differ only in their labelled rows have the same graph. As on a job's retry, the
    complete version is then found by its fingerprint, and nothing is trained again.
    """
    settings = replace(settings, version="trial", output_table=None, no_publish=False, gate="off")

    def train_in(root: Location) -> Version:
        return train(workspace.spark, replace(settings, output=root.address), edges)

    new = _TrialStore(workspace.temporary_folder())
    store = _stores.setdefault(repr(params), new) if "edges" in params else new
    with store.lock:
        try:
            return train_in(store.root)
        except VersionTakenError:  # the graph has changed since
            store.root = new.root
            return train_in(store.root)
