"""A command's words. No shell reads them, and no value can become a flag."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from line_spark_airflow.compat import AirflowFailException


def command_line(command: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[str]:
    words = [command]
    for name, value in options.items():
        words += _option(name, value)
    return [*words, "--", *map(str, arguments)] if arguments else words


def _option(name: str, value: Any) -> list[str]:
    flag = ("-" if len(name) == 1 else "--") + name.replace("_", "-")
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    if isinstance(value, list | tuple):
        values = [str(each) for each in value]
        if any(re.match(r"-(?!\d+$)", each) for each in values):
            raise AirflowFailException(f"A value in the list for {flag} would be read as a flag.")
        return [flag, *values]
    return [f"{flag}={value}"]
