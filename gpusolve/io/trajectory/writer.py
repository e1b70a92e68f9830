"""Writing the poses of many scans, so that no row can be taken for another scan's."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.choices import TRAJECTORY_FORMATS, check_choice
from gpusolve.io.files import PathLike, check_writable, named_errors, plain_suffix, replacing
from gpusolve.io.names import check_distinct
from gpusolve.io.rows import write_rows
from gpusolve.io.scan_names import numbers_in
from gpusolve.io.trajectory.columns import TUM_COLUMNS
from gpusolve.io.trajectory.labels import NO_ROW, label, quoted
from gpusolve.io.trajectory.poses import checked_poses, in_space, is_known, to_rows

Names = Sequence[str] | None


def write_trajectory(
    path: PathLike, poses: ArrayLike, names: Names = None, format: str | None = None
) -> None:
    """Write (n, 4, 4) or (n, 3, 3) poses with every digit. A pose of NaN is a scan that has none.

    `format` is "json", "tum", "kitti" or "npy"; None takes it from the extension. `names` are the scans'.
    An earlier file is replaced only once the new one is whole.
    """
    file = Path(path)
    write = _WRITERS[check_trajectory_destination(file, format)]
    with named_errors(file):
        checked = checked_poses("poses", poses)
        if names is not None:
            check_distinct(names)
            if len(names) != len(checked):
                raise ValueError(f"there are {len(names)} names for {len(checked)} poses.")
    with replacing(file) as stream:
        write(stream, checked, names)


def check_trajectory_destination(path: Path, format: str | None) -> str:
    """The format to write. Raises the error that `write_trajectory` would for this path."""
    check_writable(path)
    named = plain_suffix(path).removeprefix(".")
    with named_errors(path):
        if format is None and named not in TRAJECTORY_FORMATS:
            raise ValueError(
                f"the name does not say how to write the poses. End it in .{', .'.join(TRAJECTORY_FORMATS)}, "
                "or give one of those as --poses-format (in Python, format)."
            )
        chosen = check_choice("format of poses", format or named, TRAJECTORY_FORMATS)
        if chosen != named and named in (*TRAJECTORY_FORMATS, "g2o"):
            raise ValueError(f"the format is {chosen}, and the name says {named}.")
        if chosen == "npy" and path.suffix.lower() != ".npy":
            raise ValueError("the name of an array must end in .npy.")
    return chosen


def _write_json(stream: BinaryIO, poses: np.ndarray, names: Names) -> None:
    entries = [
        json.dumps(pose.tolist() if known else None)
        for pose, known in zip(poses, is_known(poses), strict=True)
    ]
    if names is not None:
        entries = [f"{quoted(name)}: {entry}" for name, entry in zip(names, entries, strict=True)]
    opening, closing = "[]" if names is None else "{}"
    stream.write((f"{opening}\n " + ",\n ".join(entries) + f"\n{closing}\n").encode())


def _write_tum(stream: BinaryIO, poses: np.ndarray, names: Names) -> None:
    """Its readers go by the stamps and expect no NaN, so a missing pose has no row."""
    known = is_known(poses)
    stamps = np.array((names and numbers_in(names)) or range(len(poses)), object)
    labels = [label(stamps[at], name, "" if known[at] else NO_ROW) for at, name in enumerate(names or ())]
    stream.write("".join(f"{line}\n" for line in [*labels, f"# {TUM_COLUMNS}"]).encode())
    write_rows(stream, [stamps[known], *to_rows(in_space(poses[known]))[:, [0, 1, 2, 4, 5, 6, 3]].T], " ")


def _write_kitti(stream: BinaryIO, poses: np.ndarray, names: Names) -> None:
    """Its readers go by the line and expect no comments, so a missing pose keeps its row, as NaN."""
    write_rows(stream, list(in_space(poses)[:, :3].reshape(-1, 12).T), " ")


_WRITERS: dict[str, Callable[[BinaryIO, np.ndarray, Names], None]] = {
    "json": _write_json,
    "tum": _write_tum,
    "kitti": _write_kitti,
    "npy": lambda stream, poses, names: np.save(stream, poses),
}
