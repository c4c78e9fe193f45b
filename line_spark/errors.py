"""Failures that are told in a few lines, each with the exit code that it gives."""

import re
from typing import Any

# `user:password@`, whose password may hold `/` and `@`, or `token@`. Digits and a slash after the
# colon are a port, and what Azure writes before an `@` is a container.
_USER_INFO = re.compile(
    r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)"
    r"(?:[^\s/:]*:(?!\d{2,5}/)\S*|[^\s/]*)@"
)
_PARAMETERS = re.compile(r"(://[^\s?]*?)(?:\?|;(?=[\w.-]+=))[^\s'\"]+")
_NAMED_SECRET = re.compile(r"(?i)\b(password|pwd|secret|token)=[^\s;&'\"]+")


class LineError(Exception):
    """The run failed for a known reason; a retry may succeed."""

    exit_code = 1


class InputError(LineError, ValueError):
    """The input or the settings are wrong; a retry cannot succeed."""

    exit_code = 2


class UnknownIdError(InputError, LookupError):
    """An id is not a vertex of the version."""


class DivergedError(LineError):
    """Training overflowed, so its checkpoints are of no use."""


class GateError(LineError):
    """The quality gate stopped the run."""

    exit_code = 3

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = details or {}  # for the status file


def redact(text: str) -> str:
    """The text without the credentials and the parameters of any URI in it."""
    text = _PARAMETERS.sub(r"\1?***", _USER_INFO.sub(_hide_user, text))
    return _NAMED_SECRET.sub(r"\1=***", text)


def _hide_user(user_info: re.Match[str]) -> str:
    # The `@` may have been inside a parameter, whose rest must then be hidden too.
    return "?***" if re.search(r"[?;][\w.-]+=", user_info[0]) else "***@"
