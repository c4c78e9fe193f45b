"""The file in which a job leaves its outcome, as Airflow's worker sees it."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import fsspec

from line_spark_airflow.compat import AirflowFailException

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}  # by scheme


class StatusFile:
    """A new name in `folder`, so that no attempt reads another's outcome."""

    def __init__(self, folder: str, variables: Mapping[str, str]) -> None:
        """`variables` are the driver's, whose keys serve here too."""
        folder, query = re.sub(r"^s3[an]://", "s3://", folder), ""
        scheme = folder.partition("://")[0] if "://" in folder else "file"
        if scheme == "file":
            folder = os.path.abspath(folder.removeprefix("file://"))
        elif scheme not in _EXTRAS or "@" in folder:
            raise AirflowFailException(
                "status_folder must be a path, or an s3:// or gs:// address without credentials."
            )
        else:
            folder, _, query = folder.partition("?")
        self._path = f"{folder.rstrip('/')}/{uuid.uuid4().hex}.json"
        self.address = f"{self._path}?{query}" if query else self._path
        options = _s3_options(dict(parse_qsl(query)), variables) if scheme == "s3" else {}
        try:
            self._files = fsspec.filesystem(scheme, **options)
        except ImportError:
            raise AirflowFailException(
                f"For a status_folder on {scheme}://, install line-spark-airflow[{_EXTRAS[scheme]}]."
            ) from None

    def read(self) -> dict[str, Any] | None:
        try:
            text = self._files.cat_file(self._path)
        except FileNotFoundError:
            return None
        return json.loads(text, parse_constant=lambda _: None)  # a database may refuse NaN in XCom

    def delete(self) -> None:
        with contextlib.suppress(OSError):  # the right to read is enough
            self._files.rm_file(self._path)


def _s3_options(query: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, Any]:
    """For s3fs, from what the job's pyarrow goes by."""
    endpoint = variables.get("AWS_ENDPOINT_URL")
    if server := query.get("endpoint_override"):
        endpoint = server if "://" in server else f"{query.get('scheme', 'https')}://{server}"
    region = query.get("region") or variables.get("AWS_REGION", variables.get("AWS_DEFAULT_REGION"))
    return {
        "key": variables.get("AWS_ACCESS_KEY_ID"),
        "secret": variables.get("AWS_SECRET_ACCESS_KEY"),
        "token": variables.get("AWS_SESSION_TOKEN"),
        "endpoint_url": endpoint,
        "client_kwargs": {"region_name": region},
    }
