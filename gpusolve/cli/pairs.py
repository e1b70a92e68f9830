"""A pair of clouds from files to files, whether options or a problem file described them."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.option_files import named_fields, named_paths, read_options
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import Outputs, with_file, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.startup import load_torch
from gpusolve.cli.summary import summarize_registration
from gpusolve.io import CloudFile, check_destination, check_same_units, move_file, read_cloud, write_cloud
from gpusolve.io.moving import streams

_PERCENTILES = (0, 5, 50, 95, 100)


@dataclass(frozen=True)
class Pair:
    """`options` are only those that the user gave; one that names a file is a `Path` from `folder`."""

    kind: str
    source: Path
    target: Path
    options: dict[str, Any]
    reading: dict[str, Any]  # keywords of `read_cloud` for text
    problem_file: Path | None = None

    @property
    def folder(self) -> Path:
        return self.problem_file.parent if self.problem_file else Path()

    def inputs(self) -> list[Path]:
        named = [self.folder / path for path in named_paths(self.options)]
        return [self.source, self.target, *named, *([self.problem_file] if self.problem_file else [])]


def solve_pair(job: Pair, outputs: Outputs) -> Outcome:
    """Solve the job and, if that succeeds, write the moved source and its residuals."""
    outputs.check(job.inputs())
    output, residuals = outputs.output, outputs.residuals
    _check_formats(output, residuals)
    progress, needed = LongRunProgress(), named_fields(job.options)
    is_streamed = output is not None and streams(job.source, output)
    with progress.during("reading"):
        source = read_cloud(job.source, needed if is_streamed or output is None else None, **job.reading)
        target = read_cloud(job.target, needed, **job.reading)
    options = read_options(
        job.options, job.folder, {"source": source, "target": target}, job.reading.get("decimal")
    )
    with progress.during("registering"):
        load_torch()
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
    outcome = Outcome.of(record, summarize_registration(record, source.points))
    for key, path, write, what in (
        ("output", output, write_output, "moved cloud was"),
        ("residuals_output", residuals, write_residuals, "residuals were"),
    ):
        outcome = with_file(outcome, key, path, write, f"The pose was found, but the {what} not written.")
    start, names = options.get("init"), (job.source.name, job.target.name)
    start = None if isinstance(start, str) else start
    return with_report(
        outcome,
        outputs.report,
        lambda: gpusolve.report.registration(result, source, target, start, names=names),
    )


def _solve(job: Pair, source: CloudFile, target: CloudFile, options: dict[str, Any]) -> Any:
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


def _check_formats(output: Path | None, residuals: Path | None) -> None:
    for path in filter(None, (output, residuals)):
        check_destination(path)
    if residuals and residuals.suffix.lower() == ".bin":
        raise ValueError(f"--residuals {residuals}: KITTI .bin cannot hold them. Write .ply, .npy or .csv.")
