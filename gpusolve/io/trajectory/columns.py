"""Poses in columns of text. The number of columns tells TUM from KITTI."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpusolve.io.text.table import Table, parse_table
from gpusolve.io.trajectory.poses import ROUNDING, from_rows, is_known, is_rigid

TUM_COLUMNS = "timestamp tx ty tz qx qy qz qw"
_AXIS = re.compile(r"(?:[a-z]?|.*[\W_])([wxyz])\s*(?:[(\[].*)?$", re.I)
_STAMP = re.compile(r"time|stamp|^\W*(t|id|index|frame)\b", re.I)


def parse_columns(text: str, decimal: str | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """The poses, and TUM's stamps. A row of NaN is a missing pose."""
    table = parse_table(text, lambda names: set("wxyz") <= set(_axes(names)), decimal)
    table = _in_tum_order(table)
    rows = table.matrix().astype(np.float64)
    width = rows.shape[1]
    if width == 8:
        return _from_tum(rows, table.lines, table.heading.names), rows[:, 0]
    if width in (12, 16):
        matrices, lines = rows.reshape(len(rows), -1, 4), table.lines
    elif width in (3, 4) and len(rows) % width == 0:
        matrices, lines = rows.reshape(-1, width, width), table.lines[::width]
    else:
        raise ValueError(
            f"line {table.lines[0]}: there are {width} numbers in a row. A pose is 8 in TUM's format "
            f"({TUM_COLUMNS}), 12 in KITTI's (a 3x4 matrix, row by row), 16, or four rows of 4."
        )
    poses = np.tile(np.eye(matrices.shape[2]), (len(matrices), 1, 1))
    poses[:, : matrices.shape[1]] = matrices
    poses[~is_known(matrices)] = np.nan
    _refuse(is_known(poses) & ~is_rigid(poses), lines, "this is not a rotation and a translation, row by row")
    return poses, None


def _in_tum_order(table: Table) -> Table:
    """Just TUM's columns, if the header names one stamp, one position and one quaternion."""
    names = table.heading.names or []
    vectors: dict[str, list[tuple[str, int]]] = {}
    others = []
    for index, name in enumerate(names):
        if found := _AXIS.match(name):
            vectors.setdefault(name[: found.start(1)].lower(), []).append((found[1].lower(), index))
        else:
            others.append(index)
    stamps = [index for index in others if len(others) == 1 or _STAMP.search(names[index])]
    groups = sorted(map(sorted, vectors.values()), key=len)
    if len(stamps) != 1 or ["".join(axis for axis, _ in group) for group in groups] != ["xyz", "wxyz"]:
        return table
    order = stamps + [index for group in groups for _, index in group]
    heading = replace(table.heading, names=[names[index] for index in order])
    return replace(table, heading=heading, columns=[table.numbers(index) for index in order])


def _from_tum(rows: np.ndarray, lines: Sequence[int], names: list[str] | None) -> np.ndarray:
    order = _axes(names[1:]) if names else "xyzxyzw"
    # "qx qy qz qw x y z" has the axes of "x y z qw qx qy qz", but its last four are not one thing.
    prefixes = {name[: found.start(1)].lower() for name in (names or ())[4:] if (found := _AXIS.match(name))}
    if order not in ("xyzxyzw", "xyzwxyz") or len(prefixes) > 1:
        raise ValueError(f"the header names {' '.join(names or ())}, and TUM's columns are {TUM_COLUMNS}.")
    stamps, values = rows[:, 0], rows[:, [1, 2, 3, 7, 4, 5, 6]] if order[-1] == "w" else rows[:, 1:]
    known = is_known(values)
    _refuse(~np.isfinite(stamps) | (known & ~np.isfinite(values).all(axis=1)), lines, "a number is missing")
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(values[:, 3:], axis=1)
    _refuse(abs(lengths - 1) > ROUNDING, lines, f"the quaternion's length is not 1. Expected {TUM_COLUMNS}")
    repeated = np.ones(len(stamps), bool)
    repeated[np.unique(stamps, return_index=True)[1]] = False
    _refuse(repeated, lines, "an earlier line has the same timestamp")
    return from_rows(values)


def _axes(names: list[str]) -> str:
    """The axis that each name ends in, such as "xw" for tx and "q_RS_w []"."""
    return "".join(found[1].lower() if (found := _AXIS.match(name)) else "?" for name in names)


def _refuse(wrong: np.ndarray, lines: Sequence[int], cause: str) -> None:
    if wrong.any():
        raise ValueError(f"line {lines[int(wrong.argmax())]}: {cause}.")
