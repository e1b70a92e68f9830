"""Outputs, which are written only if the solve gave something of use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpusolve.cli.outcome import BAD_INPUT, NOT_SOLVED, SOLVED, Outcome, describe_error


def conclude(
    record: dict[str, Any],
    details: list[tuple[str, str]],
    output: Path | None,
    write: Callable[[Path], None],
    not_written: str,
    key: str = "output",
    is_usable: bool = False,
) -> Outcome:
    """The outcome of a solve, once `write` has saved it. If that fails, the result is still printed.

    `is_usable` has it saved even though the solve did not succeed.
    """
    record = record | {key: None}
    exit_status = SOLVED if record["success"] else NOT_SOLVED
    if output is None:
        return Outcome(exit_status, record, details)
    if record["success"] or is_usable:
        try:
            write(output)
            record[key] = str(output)
        except (ValueError, OSError) as error:
            exit_status = BAD_INPUT
            record |= Outcome.failure(exit_status, f"{not_written} {describe_error(error)}").record
    return Outcome(exit_status, record, [*details, (key, record[key] or f"{output} was not written")])
