"""One solve from files to files, whether options or a problem file described it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import conclude, refuse_inputs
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
        refuse_inputs(output, job.inputs())
        check_destination(output)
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
    record = plain(result)
    return conclude(
        record,
        summarize_registration(record),
        output,
        lambda path: write_cloud(path, source.moved(result.T_target_source)),
        "The pose was found, but the moved cloud was not written.",
    )
