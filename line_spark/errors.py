"""Failures that are told in a few lines, each with the exit code that it gives."""

import re


class LineError(Exception):
    """The run failed for a known reason; a retry may succeed."""

    exit_code = 1


class InputError(LineError, ValueError):
    """The input or the settings are wrong; a retry cannot succeed."""

    exit_code = 2


class GateError(LineError):
    """The quality gate stopped the run."""

    exit_code = 3


def redact(text: str) -> str:
    """The text without the credentials and the query of any URI in it."""
    text = re.sub(r"(?<=://)[^\s:/@]+:[^\s@]+@", "***@", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]+", r"\1?***", text)
