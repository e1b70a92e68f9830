"""The motions that the points do not hold, and how to keep them where the start or the prior has them.

Twists are compared with their shifts divided by the lever, so that no unit of length matters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpusolve.registration.assembly import CONVERGED, DEGENERATE, MAX_ITERATIONS
from gpusolve.registration.constraints import Constraints
from gpusolve.runtime import zeroed_records

_MOST_COVERING_DEVIATION = math.pi  # a prior that is vaguer allows any turn
_PULL_OF_THE_START = 1e-6  # beside a prior's information: it decides only what the prior leaves open
_MOST_TURN_OF_A_SHIFT = _MOST_TILT = 0.05


class Weakness(NamedTuple):
    directions: np.ndarray  # (k, 7): those that no prior covers
    subspace: np.ndarray  # one Subspace record, in which no weak motion is left
    variance: np.ndarray  # (7, 7): what the covariance within the subspace leaves out

    def amend(self, report: Any) -> None:
        """Complete the Report of a solve within the subspace."""
        if len(self.directions) and report["outcome"]["stop"] in (CONVERGED, MAX_ITERATIONS):
            report["outcome"]["stop"] = DEGENERATE
        report["covariance"] += self.variance.ravel()


def _about(twists: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The same motions, about a pivot that lies `shift` further on. Twists are rows."""
    moved = twists.copy()
    moved[:, :3] += np.cross(twists[:, 3:6], shift) + twists[:, 6:] * shift
    return moved


def _nearest_axes(twists: np.ndarray, part: slice) -> list[np.ndarray]:
    """Twists of the same span, whose `part` is of unit length and as near to an axis as it can be."""
    chosen, rest = [], np.linalg.pinv(twists[:, part]) @ twists
    for _ in twists:
        twist = rest[np.argmax(rest[:, part].diagonal())]
        chosen.append(twist / np.linalg.norm(twist[part]))
        rest = rest - np.outer(rest[:, part] @ chosen[-1][part], chosen[-1])
    return sorted(chosen, key=lambda twist: np.argmax(abs(twist[part])))


def _shifts_and_turns(twists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Twists of the same span: those that do not turn, and the rest."""
    twists = np.linalg.qr(twists.T)[0].T
    mixing, turns, _ = np.linalg.svd(twists[:, 3:])
    turning, twists = np.count_nonzero(turns > _MOST_TURN_OF_A_SHIFT), mixing.T @ twists
    return twists[turning:], twists[:turning]


def _readable(twists: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Shifts of one unit, and then turns of one radian, that span the same motions."""
    shifts, turns = (each * units for each in _shifts_and_turns(twists))
    return np.reshape(_nearest_axes(shifts, slice(0, 3)) + _nearest_axes(turns, slice(3, 7)), (-1, 7))


def _weak_twists(firmness: Any, free: list[int], units: np.ndarray) -> np.ndarray:
    surplus, resistance = (
        (firmness[name].reshape(7, 7) * np.outer(units, units))[np.ix_(free, free)]
        for name in ("surplus", "resistance")
    )
    if not (np.isfinite([surplus, resistance]).all() and resistance.trace() > 0):
        return np.eye(7)[free]  # the scale has collapsed, or the sums have overflowed
    sizes, axes = np.linalg.eigh(resistance)
    whitening = axes / np.sqrt(np.maximum(sizes, sizes[-1] * np.finfo(float).eps))
    shares, vectors = np.linalg.eigh(whitening.T @ surplus @ whitening)
    weak = np.zeros((max(int(np.count_nonzero(shares <= 0)), 1), 7))
    weak[:, free] = (whitening @ vectors[:, : len(weak)]).T
    return weak


def _bearing_on(information: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """The part of a prior that speaks of these twists.

    Noise tilts them a little towards other motions, and a prior that is tight on those must not hold them.
    """
    precisions, axes = np.linalg.eigh(information)
    shares = np.linalg.norm(np.linalg.qr(twists.T)[0].T @ axes, axis=0)
    return axes * np.where(shares > _MOST_TILT, np.maximum(precisions, 0), 0) @ axes.T


def find_weakness(firmness: Any, constraints: Constraints, item: int) -> Weakness:
    """From the Firmness record of a pose that is not held in every direction."""
    lever = firmness["lever"] if 0 < firmness["lever"] < math.inf else 1.0
    free, units = constraints.free, np.repeat([lever, 1], [3, 4])
    found = _weak_twists(firmness, free, units)
    # How far the pose has gone along a weak shift is read off its shift alone, and likewise for a turn.
    shifts, turns = _shifts_and_turns(found)
    readings = np.vstack([shifts * (np.arange(7) < 3), turns * (np.arange(7) >= 3)])
    from_start = _PULL_OF_THE_START * readings.T @ readings
    information = _bearing_on(constraints.information(item) * np.outer(units, units), found)
    origin = motion = firmness["motion"] / units
    metric, pull = from_start + information, from_start @ motion + information @ (firmness["miss"] / units)

    # Slide back along the weak motions, and from there on move only across them. A turn about an axis that
    # misses the pivot is another twist once the pivot has slid, so the second pass starts from the first's.
    for _ in range(2):
        weak = np.linalg.qr((_about(found, (origin - motion)[:3]) * np.isin(range(7), free)).T)[0].T
        across = np.linalg.pinv(weak @ metric @ weak.T, rcond=0, hermitian=True) @ weak
        origin = motion - weak.T @ across @ pull
    basis = np.zeros((7, 7))
    basis[free, : len(free) - len(weak)] = np.linalg.svd((across @ metric)[:, free])[2][len(weak) :].T
    subspace = zeroed_records("Subspace", 1)
    subspace["origin"], subspace["basis"] = origin * units, (basis * units[:, None]).ravel()

    precisions, mixing = np.linalg.eigh(weak @ information @ weak.T)
    is_covered, weak = precisions >= _MOST_COVERING_DEVIATION**-2, mixing.T @ weak
    deviations = weak[is_covered] * units / np.sqrt(precisions[is_covered, None])
    is_unknown = np.linalg.norm(weak[~is_covered], axis=0) > _MOST_TURN_OF_A_SHIFT
    variance = deviations.T @ deviations + np.diag(np.where(is_unknown, np.inf, 0))
    return Weakness(_readable(weak[~is_covered], units), subspace, variance)
