"""The part of a step that lies in directions too weak for J^T J to hold."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.linalg import norm
from scipy.sparse.linalg import LinearOperator

LEAST_SPARSE_DAMPING = 1e-14  # keeps J^T J definite
_MOST_STEPS = 200
_MOST_KEPT_ENTRIES = 1 << 27  # of the earlier directions

# Inverts J^T J at the least damping. Takes a right side and the residual to aim for, and gives up with None.
RoughSolver = Callable[[np.ndarray, float], np.ndarray | None]


def refined(
    jacobian: LinearOperator,
    side: np.ndarray,
    damping: float,
    solution: np.ndarray,
    solve_roughly: RoughSolver,
    errors: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Goes on from `solution` to the minimum of |side - J y|^2 + damping |y|^2, and says if it got there.

    This is flexible CG (Notay, 2000) on J itself. `errors` bound those of its columns.
    """
    # With random signs nothing cancels, so this is the size of what each component of the gradient sums.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(side))
    term = norm(jacobian.rmatvec(signs * side)) / len(solution) ** 0.5
    downhill = jacobian.rmatvec(side - jacobian.matvec(solution)) - damping * solution
    earlier: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MOST_KEPT_ENTRIES // sum(jacobian.shape))
    cautious = None
    for _ in range(_MOST_STEPS):
        rough = solve_roughly(downhill, np.finfo(float).eps * term) if term else 0 * solution
        if rough is None:
            break
        if LEAST_SPARSE_DAMPING * norm(rough) <= errors.min() * term:  # the gradient that would be left
            return solution + rough, True
        direction, change = rough, jacobian.matvec(rough)
        for other, its_change in earlier:
            share = change @ its_change + damping * (direction @ other)
            direction, change = direction - share * other, change - share * its_change
        change = jacobian.matvec(direction)  # the differences above have lost digits
        slope, error = downhill @ direction, norm(errors * direction)
        # Errors alone can give this slope, if many directions are not seen at all. Steps that follow them run
        # far off, and are taken back if such a direction turns up.
        if cautious is None and abs(slope) <= error * term * len(solution) ** 0.5:
            cautious = solution + rough
        if not norm(change) > error:
            return solution + rough if cautious is None else cautious, True
        if abs(slope) <= error * term:
            return solution + rough, True
        size = np.sqrt(change @ change + damping * (direction @ direction))
        direction, change, length = direction / size, change / size, slope / size
        earlier.append((direction, change))
        solution = solution + length * direction
        downhill = downhill - length * (jacobian.rmatvec(change) + damping * direction)
    return solution if cautious is None else cautious, False
