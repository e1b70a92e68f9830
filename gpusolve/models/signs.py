"""Chooses between q and -q for each measured rotation, so that they multiply to +1 round every loop.

A quaternion is handled as two complex numbers, (w + x i) + (y + z i) j, which NumPy multiplies fastest.
"""

import numpy as np

_LEAST_MARGIN = 0.5  # a loop must close within 120 degrees: its sign is then wrong only if it is 240 off

Pair = tuple[np.ndarray, np.ndarray]


def _pair(rows: np.ndarray) -> Pair:
    return rows[:, 0], rows[:, 1]


def _times(p: Pair, q: Pair) -> Pair:
    return p[0] * q[0] - p[1] * q[1].conj(), p[0] * q[1] + p[1] * q[0].conj()


def _chained(steps: np.ndarray) -> np.ndarray:
    """1, then the running product. That recurrence is a banded triangular system, which BLAS solves."""
    from scipy.linalg.blas import ztbsv  # takes a tenth of a second to import

    band, unknowns = np.zeros((len(steps) + 1, 2, 4), complex), np.zeros(2 * len(steps) + 2, complex)
    band[:-1, 0, 2], band[:-1, 0, 3] = -steps[:, 0], -steps[:, 1]
    band[:-1, 1, 1], band[:-1, 1, 2] = steps[:, 1].conj(), -steps[:, 0].conj()
    unknowns[0] = 1
    return ztbsv(3, band.reshape(-1, 4).T, unknowns, lower=True, diag=True, overwrite_x=True).reshape(-1, 2)


def consistent_signs(count: int, edges: np.ndarray, quaternions: np.ndarray) -> np.ndarray | None:
    """1 or -1 for each edge. None unless odometry joins all `count` poses and no loop leaves a doubt."""
    forward, odometry = np.flatnonzero(edges[:, 1] - edges[:, 0] == 1), np.full(count - 1, -1)
    odometry[edges[:, 0][forward]] = forward
    if odometry.min() < 0:
        return None
    signs = np.zeros(len(edges))
    signs[odometry] = 1
    closures, turns = np.flatnonzero(signs == 0), quaternions.view(complex)
    first, second = edges[:, 0][closures], edges[:, 1][closures]
    path = _chained(turns[odometry])
    ends = _pair(path.take(second, axis=0))
    predicted = _times(_pair(path.take(first, axis=0)), _pair(turns[closures]))
    drift = _times(predicted, (ends[0].conj(), -ends[1]))

    # A closure makes one loop with the odometry, and one with the closure before it. The shorter decides.
    follows = np.zeros(len(closures), bool)
    follows[1:] = abs(np.diff(first)) + abs(np.diff(second)) < abs(second - first)[1:]
    agreement = drift[0].real.copy()
    with_previous = drift[0][1:] * drift[0][:-1].conj() + drift[1][1:] * drift[1][:-1].conj()
    np.copyto(agreement[1:], with_previous.real, where=follows[1:])
    if (abs(agreement) < _LEAST_MARGIN).any():
        return None
    flips = np.cumsum(agreement < 0)
    before_run = np.maximum.accumulate(np.where(follows, 0, flips - (agreement < 0)))
    signs[closures] = 1 - 2 * ((flips - before_run) & 1)
    return signs
