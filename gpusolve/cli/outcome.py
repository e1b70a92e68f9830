"""What a command has to say, apart from how it is printed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import PurePath
from typing import Any, Self

SOLVED, NOT_SOLVED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130

_FAILURES = {NOT_SOLVED: "error", BAD_INPUT: "invalid_input", INTERRUPTED: "interrupted"}


@dataclass(frozen=True)
class Outcome:
    """`record` is what --json prints; it has success, status and message. `details` follow the verdict."""

    exit_status: int
    record: dict[str, Any]
    details: list[tuple[str, str]] = field(default_factory=list)

    @classmethod
    def of(cls, record: dict[str, Any], details: list[tuple[str, str]]) -> Self:
        """The outcome of a command that has a result."""
        return cls(SOLVED if record["success"] else NOT_SOLVED, record, details)

    @classmethod
    def failure(cls, exit_status: int, message: str) -> Self:
        """The outcome of a command that stopped without a result."""
        return cls(exit_status, {"success": False, "status": _FAILURES[exit_status], "message": message})


def describe_error(error: BaseException) -> str:
    """The error's message, without Python's "[Errno 28]"."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: results as objects, arrays as lists, NaN and infinity as null."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value) if each.name[0] != "_"}
    elif hasattr(value, "tolist"):
        if value.dtype.kind in "biuf" and (abs(value) < math.inf).all():
            return value.tolist()  # spares millions of points the walk below
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, str | PurePath) else value
