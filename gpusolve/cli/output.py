"""Outputs, which are written only if the solve gave something of use."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpusolve.cli.outcome import BAD_INPUT, NOT_SOLVED, SOLVED, Outcome, describe_error
from gpusolve.cli.progress import LongRunProgress
from gpusolve.io.files import check_writable, refuse_inputs

if TYPE_CHECKING:
    from gpusolve.report import Report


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


def also_write(
    outcome: Outcome,
    output: Path | None,
    write: Callable[[Path], None],
    not_written: str,
    key: str,
    is_usable: bool = False,
) -> Outcome:
    """As `conclude`, for a further output. The worse exit status stands."""
    written = conclude(outcome.record, outcome.details, output, write, not_written, key, is_usable)
    return replace(written, exit_status=max(outcome.exit_status, written.exit_status))


def check_report(path: Path | None, inputs: Iterable[Path], other_outputs: Iterable[Path | None]) -> None:
    """What can be refused before the solve. None stands for an output that was not asked for."""
    if path is None:
        return
    refuse_inputs(path, list(inputs), "--report")
    if any(other is not None and other.resolve() == path.resolve() for other in other_outputs):
        raise ValueError(f"--report and another output are both {path}. Choose two names.")
    check_writable(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {path} would be an HTML page. End it in .html.")


def with_report(outcome: Outcome, path: Path | None, make: Callable[[], "Report"]) -> Outcome:
    """The outcome once its page is written, which a failed solve needs most. Without a path, none is made."""

    def write(path: Path) -> None:
        with LongRunProgress().during("report"):
            make().write(path)

    return also_write(outcome, path, write, "The report was not written.", "report", is_usable=True)
