"""What the caller knows of the pose beforehand: its start, locks, a prior, and whether it has a scale."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.choices import MOTIONS, PLANAR_MOTIONS, check_choice
from gpusolve.registration.poses import check_poses
from gpusolve.runtime import Array, addresses, as_doubles, constant, on_device, zeroed_records

Lock = str | Iterable[str] | None
PriorLike = tuple[Array, Array] | None

_OUT_OF_PLANE = constant("registration/chart.h", "kOutOfPlane")
_IN_PLANE = [MOTIONS.index(name) for name in PLANAR_MOTIONS]
_FLAGS = bool, np.bool_
_IDENTITY = np.eye(4)[None]
_LEAST_VARIANCE = 1e-150  # the square of its inverse is finite
_ASYMMETRY = 1e-6  # of a correlation, as rounding in a file leaves it


def _locked_bits(lock: Lock, is_planar: bool) -> int:
    if lock is None or (type(lock) is tuple and not lock):
        return _OUT_OF_PLANE * is_planar
    if not isinstance(lock, Iterable):
        raise ValueError(f"lock must name motions, such as ('roll', 'pitch'), not {lock!r}.")
    names = [lock] if isinstance(lock, str) else lock
    bits = {
        1 << MOTIONS.index(check_choice("lock", name, PLANAR_MOTIONS if is_planar else MOTIONS))
        for name in names
    }
    return sum(bits) | _OUT_OF_PLANE * is_planar


def _information(value: Array, is_planar: bool, items: int | None) -> np.ndarray:
    """The inverses of a prior's covariances, (1 or items, 6, 6). An infinite variance says nothing."""
    size = len(PLANAR_MOTIONS if is_planar else MOTIONS)
    given = as_doubles(value, "The prior's covariance")
    if given.shape not in ((size,), (size, size), (items, size, size)):
        each = "" if items is None else f", or ({items}, {size}, {size})"
        raise ValueError(
            f"The prior's covariance must be {size}x{size} or its diagonal{each}, not of shape {given.shape}."
        )
    covariances = (np.diag(given) if given.ndim == 1 else given).reshape(-1, size, size)
    variances = covariances.diagonal(axis1=1, axis2=2)
    if not (variances >= _LEAST_VARIANCE).all():
        raise ValueError(
            f"The prior's variances must be positive, and at least {_LEAST_VARIANCE}. "
            "To hold a motion exactly, use lock."
        )
    scales = variances[:, :, None] ** -0.5 * variances[:, None, :] ** -0.5
    correlations = np.where(scales > 0, covariances, 0) * scales
    correlations[:, range(size), range(size)] = 1
    is_symmetric = (abs(correlations - correlations.swapaxes(1, 2)) <= _ASYMMETRY).all()
    if not (is_symmetric and (np.linalg.eigvalsh(correlations) > 1e-15).all()):
        raise ValueError("The prior's covariance must be symmetric and positive definite.")
    inverses, information = np.linalg.inv(correlations) * scales, np.zeros((len(covariances), 6, 6))
    used = np.array(_IN_PLANE if is_planar else range(6))
    information[:, used[:, None], used] = (inverses + inverses.swapaxes(1, 2)) / 2
    return information


class Constraints(NamedTuple):
    """Each array has one entry for all items, or one for each."""

    starts: np.ndarray  # 4x4
    locked: int  # a bit for each of MOTIONS
    priors: np.ndarray | None  # Prior records
    is_scaled: bool
    is_planar: bool

    @classmethod
    def checked(
        cls, init: Array, scale: bool, lock: Lock, prior: PriorLike, is_planar: bool, items: int | None = None
    ) -> "Constraints":
        """Without `init`, the start is the prior's pose, or else the identity."""
        if not isinstance(scale, _FLAGS):
            raise ValueError(f"scale must be True or False, not {scale!r}. A known factor belongs in init.")
        starts, priors = _IDENTITY, None
        if prior is not None:
            if not (isinstance(prior, tuple | list) and len(prior) == 2):
                raise ValueError("prior must be a pair: (pose, covariance).")
            starts = check_poses("The prior's pose", prior[0], is_planar, scale, items)
            information = _information(prior[1], is_planar, items)
            priors = zeroed_records("Prior", max(len(starts), len(information)))
            priors["pose"]["rows"], priors["information"] = rows_of(starts), information.reshape(-1, 36)
        if init is not None:
            starts = check_poses("init", init, is_planar, scale, items)
        return cls(starts, _locked_bits(lock, is_planar), priors, bool(scale), is_planar)

    def take(self, items: Any) -> "Constraints":
        """Those of some items, chosen by a slice or an index array."""
        starts, priors = (a if a is None or len(a) == 1 else a[items] for a in (self.starts, self.priors))
        return self._replace(starts=starts, priors=priors)  # type: ignore[arg-type]

    def fill(self, records: np.ndarray, device: torch.device) -> torch.Tensor | None:
        """Set Constraints records. Keep the returned memory for as long as kernels read them."""
        records["start"]["rows"], records["locked"] = rows_of(self.starts), self.locked
        if self.priors is None:
            return None
        priors = on_device(self.priors, device)
        records["prior"] = addresses(priors, "Prior")
        return priors

    def information(self, item: int) -> np.ndarray:
        """The prior's, over all seven components of a twist."""
        information = np.zeros((7, 7))
        if self.priors is not None:
            information[:6, :6] = self.priors["information"][item % len(self.priors)].reshape(6, 6)
        return information

    @property
    def free(self) -> list[int]:
        """The components of a twist that are solved for."""
        return [at for at in range(6 + self.is_scaled) if not self.locked >> at & 1]

    @property
    def shown(self) -> list[int]:
        """The components of a twist that a result shows."""
        return [*(_IN_PLANE if self.is_planar else range(6)), *[6] * self.is_scaled]

    def settings(self) -> dict[str, Any]:
        names = PLANAR_MOTIONS if self.is_planar else MOTIONS
        lock = [name for name in names if self.locked >> MOTIONS.index(name) & 1] if self.locked else []
        return {"scale": self.is_scaled, "lock": lock}


def rows_of(poses: np.ndarray) -> np.ndarray:
    """4x4 poses as GivenPose records hold them."""
    return poses[:, :3].reshape(-1, 12)
