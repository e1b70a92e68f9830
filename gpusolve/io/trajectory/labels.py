"""Comments that say which scan a TUM stamp or a g2o id stands for, as neither format has names."""

import json
import re

import numpy as np

from gpusolve.io.names import check_distinct
from gpusolve.io.trajectory.matching import Trajectory

NO_ROW = "not placed"
OWN_FRAME = "in a frame of its own"
_LABEL = re.compile(rf'^[ \t]*#\s*scan\s+(\d+(?:\.\d+)?)\s+is\s+("(?:[^"\\\n]|\\.)*")(, {OWN_FRAME})?', re.M)


def quoted(name: str) -> str:
    """As JSON text. A file name that is not Unicode keeps its bytes as escapes."""
    return json.dumps(name, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _unquoted(name: str) -> str:
    try:
        return json.loads(name, strict=False)
    except ValueError:
        raise ValueError(
            f"a comment names the scan {name}, in which each backslash must be doubled."
        ) from None


def label(stamp: object, name: str, remark: str = "") -> str:
    return f"# scan {stamp} is {quoted(name)}" + (remark and f", {remark}")


def labelled(text: str, poses: np.ndarray, stamps: np.ndarray) -> Trajectory:
    """The trajectory by name, with a row for each label, if the text has labels; otherwise by stamp."""
    labels = _LABEL.findall(text)
    if not labels:
        return Trajectory(poses, stamps=stamps)
    names = tuple(_unquoted(name) for _, name, _ in labels)
    check_distinct(names)
    named = np.array([float(stamp) for stamp, _, _ in labels])
    if len(strangers := np.setdiff1d(stamps, named)):
        raise ValueError(
            f"comments name the scans, and none names the pose {strangers[0]:.17g}. "
            f"Add a line such as: {label(format(strangers[0], '.17g'), 'scan.ply')}"
        )
    rows = {stamp: row for row, stamp in enumerate(stamps.tolist())}
    by_label = np.full((len(labels), *poses.shape[1:]), np.nan)
    for at, (stamp, _, has_own_frame) in enumerate(labels):
        if float(stamp) in rows and not has_own_frame:
            by_label[at] = poses[rows[float(stamp)]]
    return Trajectory(by_label, names, named)
