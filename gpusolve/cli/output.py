"""--output: checked before the solve, and written only if that succeeds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpusolve.cli.outcome import BAD_INPUT, NOT_SOLVED, SOLVED, Outcome, describe_error


def refuse_inputs(output: Path, inputs: list[Path], option: str = "--output") -> None:
    """Raise a ValueError if the output is one of the inputs, under whatever name."""
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise ValueError(f"{option} {output} is the input {path}. Choose another name.")


def conclude(
    record: dict[str, Any],
    details: list[tuple[str, str]],
    output: Path | None,
    write: Callable[[Path], None],
    not_written: str,
    key: str = "output",
) -> Outcome:
    """The outcome of a solve, once `write` has saved it. If that fails, the result is still printed."""
    record = record | {key: None}
    exit_status = SOLVED if record["success"] else NOT_SOLVED
    if output is None:
        return Outcome(exit_status, record, details)
    if record["success"]:
        try:
            write(output)
            record[key] = str(output)
        except (ValueError, OSError) as error:
            exit_status = BAD_INPUT
            record |= Outcome.failure(exit_status, f"{not_written} {describe_error(error)}").record
    return Outcome(exit_status, record, [*details, (key, record[key] or f"{output} was not written")])
