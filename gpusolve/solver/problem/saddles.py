"""Parameters whose columns of the Jacobian are zero, as at a start of all zeros in a * b."""

import numpy as np

from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.plan import Plan
from gpusolve.solver.problem.stored import Stored

_NUDGE = 1e-3  # of a component's size, or of 1 if it is zero


def column_scales(plan: Plan) -> np.ndarray:
    """Of the Jacobian that a descent has left; zero for a column of zeros."""
    plan.normal.gather()
    return plan.normal.scales.numpy(force=True).copy()


def nudged(plan: Plan, scales: np.ndarray) -> dict[Parameters, Stored]:
    """New values for the groups that have such components, in which they have moved a little."""
    starts = {}
    for group in plan.layout.columns:
        is_blind = ~group.constant
        is_blind[is_blind.any(axis=1)] &= scales[plan.layout.positions(group)] == 0
        if not is_blind.any():
            continue
        rows, flat = group.stored.tensor.numpy(force=True), np.array(group.manifold.flat_components)
        step = _NUDGE * is_blind * np.where((flat >= 0) & (rows[:, flat] != 0), abs(rows[:, flat]), 1)
        lower, upper = group.bounds or (-np.inf, np.inf)
        ahead, behind = group.manifold.plus(rows, step), group.manifold.plus(rows, -step)
        moved = np.where(ahead <= upper, ahead, behind).clip(lower, upper)
        starts[group] = Stored(
            np.ascontiguousarray(np.where(is_blind.any(axis=1, keepdims=True), moved, rows))
        )
    return starts
