"""One solve from files to files, whether options or a problem file described it."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import gpusolve
from gpusolve.cli.option_files import named_paths, read_options
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import conclude
from gpusolve.cli.summary import summarize_registration
from gpusolve.io import CloudFile, check_destination, read_cloud, write_cloud
from gpusolve.io.files import refuse_inputs

_BY_ROW = ("inliers", "residuals")  # they may run to millions, so they go to a file and not into the JSON


@dataclass(frozen=True)
class Job:
    """`options` are only those that the user gave; one that names a file is a `Path` from `folder`."""

    kind: str
    source: Path
    target: Path
    options: dict[str, Any]
    problem_file: Path | None = None

    @property
    def folder(self) -> Path:
        return self.problem_file.parent if self.problem_file else Path()

    def inputs(self) -> list[Path]:
        named = [self.folder / path for path in named_paths(self.options)]
        return [self.source, self.target, *named, *([self.problem_file] if self.problem_file else [])]


def run(job: Job, output: Path | None, residuals: Path | None) -> Outcome:
    """Solve the job and, if that succeeds, write the moved source and its residuals."""
    _check_destinations(job, output, residuals)
    source, target = read_cloud(job.source), read_cloud(job.target)
    options = read_options(job.options, job.folder, {"source": source, "target": target})
    try:
        if job.kind == "align":
            result = gpusolve.align(source.points, target.points, **options)
        else:
            result = gpusolve.register(source, target, **options)
    except ValueError as error:
        raise ValueError(f"{error} (source: {job.source}, target: {job.target})") from None
    names = [each.name for each in fields(result) if each.name[0] != "_" and each.name not in _BY_ROW]
    record = plain({name: getattr(result, name) for name in names})
    record["inlier_count"] = int(result.inliers.sum())

    def write_residuals(path: Path) -> None:
        by_row = CloudFile(source.points, {"residual": result.residuals, "inlier": result.inliers})
        write_cloud(path, by_row.moved(result.T_target_source))

    first = conclude(
        record,
        summarize_registration(record, source.points),
        output,
        lambda path: write_cloud(path, source.moved(result.T_target_source)),
        "The pose was found, but the moved cloud was not written.",
    )
    not_written = "The pose was found, but the residuals were not written."
    second = conclude(
        first.record, first.details, residuals, write_residuals, not_written, "residuals_output"
    )
    return replace(second, exit_status=max(first.exit_status, second.exit_status))


def _check_destinations(job: Job, output: Path | None, residuals: Path | None) -> None:
    for option, path in (("--output", output), ("--residuals", residuals)):
        if path is not None:
            refuse_inputs(path, job.inputs(), option)
            check_destination(path)
    if residuals and output and residuals.resolve() == output.resolve():
        raise ValueError(f"--output and --residuals are both {output}. Choose two names.")
    if residuals and residuals.suffix.lower() == ".bin":
        raise ValueError(f"--residuals {residuals}: KITTI .bin cannot hold them. Write .ply, .npy or .csv.")
