"""The files that a command writes: checked before the solve, and written if it gave something of use."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpusolve.cli.outcome import BAD_INPUT, Outcome, describe_error
from gpusolve.cli.progress import LongRunProgress
from gpusolve.io.files import check_writable, refuse_inputs

if TYPE_CHECKING:
    from gpusolve.report import Report


@dataclass(frozen=True)
class Outputs:
    """The options that say what to write, by their names on the command line."""

    output: Path | None = None
    residuals: Path | None = None
    poses: Path | None = None
    graph: Path | None = None
    report: Path | None = None
    thin: float | None = None
    poses_format: str | None = None

    @property
    def paths(self) -> dict[str, Path]:
        return {f"--{name}": path for name, path in vars(self).items() if isinstance(path, Path)}

    def check(self, inputs: list[Path]) -> None:
        """What can be refused whatever the job is."""
        for (first, one), (second, other) in combinations(self.paths.items(), 2):
            if one.resolve() == other.resolve():
                raise ValueError(f"{first} and {second} are both {one}. Choose two names.")
        for option, path in self.paths.items():
            refuse_inputs(path, inputs, option)
            check_writable(path)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise misnamed("--report", self.report, "an HTML page", ".html")


def take_outputs(options: dict[str, Any]) -> Outputs:
    """Removes them from `options`, which leaves those of the solve."""
    return Outputs(**{each.name: options.pop(each.name, None) for each in fields(Outputs)})


def misnamed(option: str, path: Path, contents: str, suffix: str) -> ValueError:
    return ValueError(f"{option} {path} would be {contents}, whatever its name. End it in {suffix}.")


def with_file(
    outcome: Outcome,
    key: str,
    path: Path | None,
    write: Callable[[Path], None],
    not_written: str,
    is_usable: bool = False,
) -> Outcome:
    """The outcome once `write` has saved a success, or what `is_usable` all the same, with the path as `key`.

    If writing fails, the result is still printed.
    """
    exit_status, record = outcome.exit_status, outcome.record | {key: None}
    if path is None:
        return Outcome(exit_status, record, outcome.details)
    if record["success"] or is_usable:
        try:
            write(path)
            record[key] = str(path)
        except (ValueError, OSError) as error:
            exit_status = BAD_INPUT
            record |= Outcome.failure(exit_status, f"{not_written} {describe_error(error)}").record
    return Outcome(exit_status, record, [*outcome.details, (key, record[key] or f"{path} was not written")])


def with_report(outcome: Outcome, path: Path | None, make: Callable[[], "Report"]) -> Outcome:
    """The outcome once its page is written, which a failed solve needs most. Without a path, none is made."""

    def write(path: Path) -> None:
        with LongRunProgress().during("report"):
            make().write(path)

    return with_file(outcome, "report", path, write, "The report was not written.", is_usable=True)
