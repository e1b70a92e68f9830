"""Many scans from files to files, whether options or a problem file described them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gpusolve
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import Outputs, misnamed, with_file, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.startup import load_torch
from gpusolve.cli.summary import summarize_merge
from gpusolve.io import read_trajectory
from gpusolve.io.files import plain_suffix
from gpusolve.io.merged import check_merged_destination
from gpusolve.io.scan_files import gather_scans
from gpusolve.io.trajectory import check_trajectory_destination
from gpusolve.status import Status


@dataclass(frozen=True)
class Merge:
    """`scans` are files, folders or patterns. `options` are as in a `Pair`."""

    scans: list[Path]
    options: dict[str, Any]
    problem_file: Path | None = None


def solve_merge(merge: Merge, outputs: Outputs) -> Outcome | None:
    """Place the scans, and write those that were placed even if others were not.

    Of several ranks the first alone reports: torchrun would stop it as soon as another exited with an error.
    """
    scans = gather_scans(merge.scans, list(outputs.paths.values()))
    options: dict[str, Any] = {"progress": LongRunProgress()} | merge.options
    inputs = [*scans, *([merge.problem_file] if merge.problem_file else [])]
    if isinstance(options.get("init"), Path):
        options["init"] = (merge.problem_file.parent if merge.problem_file else Path()) / options["init"]
        read_trajectory(options["init"])  # so that a fault in it does not wait for torch to load
        inputs.append(options["init"])
    outputs.check(inputs)
    _check_formats(outputs)
    load_torch()
    result = gpusolve.register_many(scans, **options)
    if options.get("distributed") and import_module("torch.distributed").get_rank():
        return None
    record = _record(result)
    progress = options["progress"] if callable(options["progress"]) else None
    # The scans that connect are of use without the rest. One alone has been placed against nothing,
    # and a map with rival pairs may be folded.
    is_usable = record["success"] or (sum(record["placed"]) > 1 and result.status is not Status.AMBIGUOUS)
    write_poses = partial(result.write_poses, format=outputs.poses_format)
    write_cloud = partial(result.write_cloud, voxel_size=outputs.thin, progress=progress)
    writers: list[tuple[str, Path | None, str, Callable[[Path], None]]] = [
        ("poses_output", outputs.poses, "poses were", write_poses),
        ("graph_output", outputs.graph, "graph was", result.write_graph),
        ("output", outputs.output, "merged cloud was", write_cloud),
    ]
    outcome = Outcome.of(record, summarize_merge(record))
    for key, destination, what, write in writers:
        wanted = is_usable or (key == "graph_output" and any(edge["kept"] for edge in record["edges"]))
        outcome = with_file(outcome, key, destination, write, f"The {what} not written.", wanted)
    return with_report(outcome, outputs.report, lambda: gpusolve.report.merge(result))


def _check_formats(outputs: Outputs) -> None:
    if outputs.output:
        check_merged_destination(outputs.output, outputs.thin)
    elif outputs.thin is not None:
        raise ValueError("--thin applies to the merged cloud, so it needs --output.")
    if outputs.poses:
        check_trajectory_destination(outputs.poses, outputs.poses_format)
    elif outputs.poses_format is not None:
        raise ValueError("--poses-format needs --poses.")
    if outputs.graph and plain_suffix(outputs.graph) != ".g2o":
        raise misnamed("--graph", outputs.graph, "a g2o pose graph", ".g2o")


def _record(result: Any) -> dict[str, Any]:
    """With an object for each edge, and null for a pose that was not found."""
    record = plain(result)
    columns = record["edges"]
    record["edges"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for key in ("T_world_scan", "T_part_scan"):
        record[key] = [None if pose[0][0] is None else pose for pose in record[key]]
    return record
