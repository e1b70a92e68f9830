"""The groups as matrices, by SciPy's matrix exponential."""

import numpy as np
from scipy.linalg import expm

from gpusolve.solver.manifolds import SE2, SE3, SO2, SO3, Sim3

GROUPS = [SO2(), SO3(), SE2(), SE3(), Sim3()]
# Around zero, on both sides of each change from a series to a closed form, and up to a half turn.
ANGLES = [0, 1e-200, 1e-8, 1e-4, 1.99e-3, 2.01e-3, 0.0999, 0.1001, 0.1999, 0.2001, 1, 2, np.pi - 1e-9, np.pi]


def turn_of(group):
    return {1: slice(0, 1), 6: slice(3, 6), 7: slice(3, 6)}.get(group.tangent_size) or (
        slice(2, 3) if group == SE2() else slice(0, 3)
    )


def generator(group, tangent):
    size, turn = group.dimension, tangent[turn_of(group)]
    matrix = np.zeros((group.matrix_size,) * 2)
    matrix[:size, :size] = np.cross(np.eye(3), turn) if size == 3 else [[0, -turn[0]], [turn[0], 0]]
    if group.matrix_size > size:
        matrix[:size, size] = tangent[:size]
    if group == Sim3():
        matrix[:3, :3] += tangent[6] * np.eye(3)
    return matrix


def exponentials(group, tangents):
    return np.array([expm(generator(group, tangent)) for tangent in tangents])


def right_jacobian(group, tangent):
    """J in exp(tangent + d) = exp(tangent) exp(J d), from the exponential of a block matrix."""
    size, own = group.matrix_size, generator(group, tangent)
    basis = np.array([generator(group, axis) for axis in np.eye(group.tangent_size)])
    moves = [expm(-own) @ expm(np.block([[own, b], [0 * b, own]]))[:size, size:] for b in basis]
    return np.linalg.lstsq(basis.reshape(len(basis), -1).T, np.reshape(moves, (len(basis), -1)).T)[0]


def hard_tangents(group):
    rng, rows = np.random.default_rng(0), []
    for growth in [0, 1e-9, 0.07, -0.0999, 0.1001, -1.5] if group == Sim3() else [0, 0]:
        for angle in ANGLES:
            tangent = rng.normal(size=group.tangent_size)
            tangent[6:] = growth
            tangent[turn_of(group)] *= angle / np.linalg.norm(tangent[turn_of(group)])
            rows.append(tangent)
    return np.array(rows)
