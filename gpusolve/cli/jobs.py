"""One solve from files to files, whether options or a problem file described it."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.option_files import named_fields, named_paths, read_options
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import also_write, check_report, conclude, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.summary import summarize_registration
from gpusolve.io import CloudFile, check_destination, check_same_units, move_file, read_cloud, write_cloud
from gpusolve.io.files import refuse_inputs
from gpusolve.io.moving import streams

_PERCENTILES = (0, 5, 50, 95, 100)


@dataclass(frozen=True)
class Job:
    """`options` are only those that the user gave; one that names a file is a `Path` from `folder`."""

    kind: str
    source: Path
    target: Path
    options: dict[str, Any]
    problem_file: Path | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # keywords of `read_cloud` for text

    @property
    def folder(self) -> Path:
        return self.problem_file.parent if self.problem_file else Path()

    def inputs(self) -> list[Path]:
        named = [self.folder / path for path in named_paths(self.options)]
        return [self.source, self.target, *named, *([self.problem_file] if self.problem_file else [])]


def run(job: Job, output: Path | None, residuals: Path | None, report: Path | None) -> Outcome:
    """Solve the job and, if that succeeds, write the moved source and its residuals."""
    _check_destinations(job, output, residuals)
    check_report(report, job.inputs(), (output, residuals))
    progress, needed = LongRunProgress(), named_fields(job.options)
    is_streamed = output is not None and streams(job.source, output)
    with progress.during("reading"):
        source = read_cloud(job.source, needed if is_streamed or output is None else None, **job.reading)
        target = read_cloud(job.target, needed, **job.reading)
    options = read_options(
        job.options, job.folder, {"source": source, "target": target}, job.reading.get("decimal")
    )
    with progress.during("registering"):
        result = _solve(job, source, target, options)
    pose = result.T_target_source

    def write_output(path: Path) -> None:
        if is_streamed:
            return move_file(job.source, path, pose, target, progress)
        with progress.during("writing"):
            return write_cloud(path, source.moved(pose, target))

    def write_residuals(path: Path) -> None:
        by_row = {"residual": result.residuals, "inlier": result.inliers}
        by_row |= {} if result.deviations is None else {"deviation": result.deviations}
        write_cloud(path, CloudFile(source.points, by_row, crs=source.crs).moved(pose, target))

    record = _record(result)
    details = summarize_registration(record, source.points)
    first = conclude(
        record, details, output, write_output, "The pose was found, but the moved cloud was not written."
    )
    not_written = "The pose was found, but the residuals were not written."
    outcome = also_write(first, residuals, write_residuals, not_written, "residuals_output")
    start, names = options.get("init"), (job.source.name, job.target.name)
    start = None if isinstance(start, str) else start
    return with_report(
        outcome, report, lambda: gpusolve.report.registration(result, source, target, start, names=names)
    )


def _solve(job: Job, source: CloudFile, target: CloudFile, options: dict[str, Any]) -> Any:
    try:
        if job.kind == "register":
            return gpusolve.register(source, target, **options)
        check_same_units(source, target)
        return gpusolve.align(source.points, target.points, **options)
    except ValueError as error:
        raise ValueError(f"{error} (source: {job.source}, target: {job.target})") from None


def _record(result: Any) -> dict[str, Any]:
    names = [each.name for each in fields(result) if each.name[0] != "_" and each.name != "deviations"]
    record = plain({name: getattr(result, name) for name in names})
    record["inlier_count"] = int(result.inliers.sum())
    if result.deviations is not None:  # they may run to millions, so they go to a file and not into the JSON
        quantiles = np.nanpercentile(result.deviations, _PERCENTILES)
        record["deviation_percentiles"] = plain(dict(zip(_PERCENTILES, quantiles, strict=True)))
    return record


def _check_destinations(job: Job, output: Path | None, residuals: Path | None) -> None:
    for option, path in (("--output", output), ("--residuals", residuals)):
        if path is not None:
            refuse_inputs(path, job.inputs(), option)
            check_destination(path)
    if residuals and output and residuals.resolve() == output.resolve():
        raise ValueError(f"--output and --residuals are both {output}. Choose two names.")
    if residuals and residuals.suffix.lower() == ".bin":
        raise ValueError(f"--residuals {residuals}: KITTI .bin cannot hold them. Write .ply, .npy or .csv.")
