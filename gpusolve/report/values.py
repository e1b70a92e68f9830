"""Results' members as arrays that are small enough to draw, and as text."""

import math
from typing import Any

import numpy as np

from gpusolve.report.page import Table, Verdict
from gpusolve.runtime import as_array

MOST_DRAWN = 30_000


def floats(values: Any, name: str = "the result") -> np.ndarray:
    return as_array(values, name).astype(np.float64, copy=False)


def sample(rows: np.ndarray, most: int = MOST_DRAWN) -> np.ndarray:
    """One row of each stretch, at random, by a fixed seed. Every nth would beat with scan rings."""
    if len(rows) <= most:
        return rows
    starts = np.arange(most + 1) * len(rows) // most
    return rows[np.random.default_rng(0).integers(starts[:-1], starts[1:])]


def finite(points: np.ndarray) -> np.ndarray:
    return points[np.isfinite(points).all(axis=1)].astype(np.float64, copy=False)


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:-1, :-1].T + pose[:-1, -1]


def text(value: Any, digits: int = 4) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return ", ".join(text(each, digits) for each in value) or "none"
    if isinstance(value, float):
        is_plain = 10**digits <= abs(value) < 1e9  # where "g" would write an exponent
        return "none" if math.isnan(value) else format(value, ",.0f" if is_plain else f".{digits}g")
    return "none" if value is None else f"{value:,}" if type(value) is int else str(value)


def percent(share: Any) -> str:
    return f"{float(share):.1%}" if math.isfinite(share) else "none"


def verdict_of(result: Any, caution: str = "") -> Verdict:
    return Verdict(bool(result.success), str(result.status), result.message, caution * bool(result.success))


def listing(heading: str, values: dict[str, Any]) -> Table:
    return Table(heading, [(name, text(value, 6)) for name, value in values.items()])


def solve_table(solution: Any) -> Table:
    """Of a pose graph or a bundle adjustment."""
    names = ("unknowns", "residuals", "iterations", "linear_solver", "precision", "device")
    return listing("Solve", {name.replace("_", " "): getattr(solution.summary, name) for name in names})
