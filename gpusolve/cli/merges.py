"""Many scans from files to files, whether options or a problem file described them."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import Any

import gpusolve
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import also_write, check_report, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.summary import summarize_merge
from gpusolve.io import read_trajectory
from gpusolve.io.files import check_writable, plain_suffix, refuse_inputs
from gpusolve.io.merged import check_merged_destination
from gpusolve.io.scan_files import gather_scans
from gpusolve.io.trajectory import check_trajectory_destination
from gpusolve.status import Status


@dataclass(frozen=True)
class Merge:
    """`scans` are files, folders or patterns. `options` are as in a `Job`."""

    scans: list[Path]
    options: dict[str, Any]
    problem_file: Path | None = None


@dataclass(frozen=True)
class MergeOutputs:
    output: Path | None = None
    thin: float | None = None
    poses: Path | None = None
    poses_format: str | None = None
    graph: Path | None = None
    report: Path | None = None

    @property
    def paths(self) -> dict[str, Path]:
        options = {
            "--output": self.output,
            "--poses": self.poses,
            "--graph": self.graph,
            "--report": self.report,
        }
        return {option: path for option, path in options.items() if path is not None}

    def check(self) -> None:
        """What can be refused before the scans are listed."""
        for (first, one), (second, other) in combinations(self.paths.items(), 2):
            if one.resolve() == other.resolve():
                raise ValueError(f"{first} and {second} are both {one}. Choose two names.")
        if self.output is not None:
            check_merged_destination(self.output, self.thin)
        elif self.thin is not None:
            raise ValueError("--thin applies to the merged cloud, so it needs --output.")
        if self.poses is not None:
            check_trajectory_destination(self.poses, self.poses_format)
        elif self.poses_format is not None:
            raise ValueError("--poses-format needs --poses.")
        if self.graph is not None:
            check_writable(self.graph)
            if plain_suffix(self.graph) != ".g2o":
                raise ValueError(f"--graph {self.graph} would be a g2o pose graph. End it in .g2o.")
        check_report(self.report, [], [])


def run_merge(merge: Merge, outputs: MergeOutputs) -> Outcome | None:
    """Place the scans, and write those that were placed even if others were not.

    Of several ranks the first alone reports: torchrun would stop it as soon as another exited with an error.
    """
    outputs.check()
    scans = gather_scans(merge.scans, list(outputs.paths.values()))
    options: dict[str, Any] = {"progress": LongRunProgress()} | merge.options
    inputs = [*scans, *([merge.problem_file] if merge.problem_file else [])]
    if isinstance(options.get("init"), Path):
        options["init"] = (merge.problem_file.parent if merge.problem_file else Path()) / options["init"]
        read_trajectory(options["init"])  # so that a fault in it does not wait for torch to load
        inputs.append(options["init"])
    for option, path in outputs.paths.items():
        refuse_inputs(path, inputs, option)
    result = gpusolve.register_many(scans, **options)
    if options.get("distributed") and import_module("torch.distributed").get_rank():
        return None
    record = _record(result)
    progress = options["progress"] if callable(options["progress"]) else None
    # The scans that connect are of use without the rest. One alone has been placed against nothing,
    # and a map with rival pairs may be folded.
    is_usable = record["success"] or (sum(record["placed"]) > 1 and result.status is not Status.AMBIGUOUS)
    writers: list[tuple[str, Path | None, str, Callable[[Path], None]]] = [
        (
            "poses_output",
            outputs.poses,
            "poses were",
            lambda path: result.write_poses(path, outputs.poses_format),
        ),
        ("graph_output", outputs.graph, "graph was", result.write_graph),
        (
            "output",
            outputs.output,
            "merged cloud was",
            lambda path: result.write_cloud(path, outputs.thin, progress),
        ),
    ]
    outcome = Outcome(0, record, summarize_merge(record))
    for key, destination, what, write in writers:
        not_written = f"The {what} not written."
        wanted = is_usable or (key == "graph_output" and any(edge["kept"] for edge in record["edges"]))
        outcome = also_write(outcome, destination, write, not_written, key, wanted)
    return with_report(outcome, outputs.report, lambda: gpusolve.report.merge(result))


def _record(result: Any) -> dict[str, Any]:
    """With an object for each edge, and null for a pose that was not found."""
    record = plain(result)
    columns = record["edges"]
    record["edges"] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for key in ("T_world_scan", "T_part_scan"):
        record[key] = [None if pose[0][0] is None else pose for pose in record[key]]
    return record
