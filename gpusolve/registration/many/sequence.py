"""Registers consecutive scans, and tells whether they are a sequence."""

import numpy as np

from gpusolve.registration.assembly import DEGENERATE
from gpusolve.registration.many.graph import poses_of
from gpusolve.registration.many.pairs import UNPROVEN, PairSolver, turns_little

_PROBES = 8
_WORTH_FOLLOWING, _SEQUENCE = 0.5, 0.8  # shares of the consecutive pairs that connect


def _is_firm(ties: np.ndarray) -> np.ndarray:
    return (ties["is_trusted"] != 0) & (ties["weak_count"] == 0)


def _earlier_steps(ties: np.ndarray) -> np.ndarray:
    """For each tie, the pose of the last firm one before it, or else of the first."""
    known = np.flatnonzero(_is_firm(ties))
    if not len(known):
        return np.tile(np.eye(4), (len(ties), 1, 1))
    return poses_of(ties)[known[(np.searchsorted(known, np.arange(len(ties))) - 1).clip(0)]]


def register_steps(
    solver: PairSolver, ends: np.ndarray, given: np.ndarray, is_sequence: bool
) -> tuple[np.ndarray, bool]:
    """`given` has each pair's start, or NaN. A pair without one that can slide repeats an earlier step.

    Only a few pairs are searched unless most connect, since the scans may be in no order.
    """
    has_start, steps = ~np.isnan(given), len(solver.scans.numbers) - 1
    ties = solver.glance(ends, np.where(has_start, given, np.eye(4)))
    starts, left = np.where(has_start, given, _earlier_steps(ties)), np.flatnonzero(ties["is_trusted"] == 0)
    probes = left[:: len(left) // _PROBES + 1]
    ties[probes] = solver.settle(ends[probes], starts[probes])
    failures = len(left) * (ties["is_trusted"][probes] == 0).sum() / max(len(probes), 1)
    if is_sequence or failures <= (1 - _WORTH_FOLLOWING) * steps:
        rest = np.setdiff1d(left, probes)
        ties[rest] = solver.settle(ends[rest], starts[rest])
        starts = np.where(has_start, given, _earlier_steps(ties))
        is_open = np.isin(ties["stop"], (DEGENERATE, *UNPROVEN))
        again = np.flatnonzero(is_open & ~has_start[:, 0, 0])
        ties[again] = solver.settle(ends[again], starts[again], stays_near=True)
    is_sequence |= bool((ties["is_trusted"] == 0).sum() <= (1 - _SEQUENCE) * steps)

    # A corridor looks the same both ways, so its scans need starts that tell the heading.
    is_firm = _is_firm(ties)
    is_steady = 2 * turns_little(ties, starts)[is_firm].sum() >= is_firm.sum()
    ties["is_trusted"] &= is_firm | has_start[:, 0, 0] | (is_sequence and is_steady)
    return ties, is_sequence
