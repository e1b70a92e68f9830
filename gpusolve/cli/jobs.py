"""One solve from files to files, whether options or a problem file described it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.outcome import BAD_INPUT, NOT_SOLVED, SOLVED, Outcome, describe_error, plain
from gpusolve.cli.summary import summarize_registration
from gpusolve.io import check_destination, read_cloud, read_pose, read_weights, write_cloud

_READERS: dict[str, Callable[[Path], np.ndarray]] = {"init": read_pose, "weights": read_weights}


@dataclass(frozen=True)
class Job:
    """`options` are only those that the user gave; one that names a file is a `Path`."""

    kind: str
    source: Path
    target: Path
    options: dict[str, Any]
    problem_file: Path | None = None

    def inputs(self) -> list[Path]:
        candidates = [self.source, self.target, self.problem_file, *self.options.values()]
        return [each for each in candidates if isinstance(each, Path)]


def run(job: Job, output: Path | None) -> Outcome:
    """Solve the job and, if that succeeds, write the moved source to `output`."""
    if output is not None:
        _check_output(output, job.inputs())
    options: dict[str, Any] = {
        name: _READERS[name](value) if isinstance(value, Path) else value
        for name, value in job.options.items()
    }
    source, target = read_cloud(job.source), read_cloud(job.target)
    try:
        if job.kind == "align":
            result = gpusolve.align(source.points, target.points, **options)
        else:
            result = gpusolve.register(source, target, **options)
    except ValueError as error:
        raise ValueError(f"{error} (source: {job.source}, target: {job.target})") from None
    record = plain(result) | {"output": None}
    exit_status = SOLVED if result.success else NOT_SOLVED
    if output is not None and result.success:
        try:
            write_cloud(output, source.moved(result.T_target_source))
            record["output"] = str(output)
        except (ValueError, OSError) as error:
            # The pose is still worth printing.
            exit_status = BAD_INPUT
            message = f"The pose was found, but the moved cloud was not written. {describe_error(error)}"
            record |= Outcome.failure(exit_status, message).record
    return Outcome(exit_status, record, summarize_registration(record, output))


def _check_output(output: Path, inputs: list[Path]) -> None:
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise ValueError(f"--output {output} is the input {path}. Choose another name.")
    check_destination(output)
