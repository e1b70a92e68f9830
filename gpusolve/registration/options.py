"""Checks of the arguments that `register` and `align` share."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpusolve.choices import LINEAR_SOLVERS, PRECISIONS, check_choice
from gpusolve.runtime import Array, as_tensor
from gpusolve.solver import Loss, as_loss

_RIGIDITY_TOLERANCE = 2e-4  # accepts a rotation printed with four decimals
# The noise is estimated as if residuals were scalar. The length of a 3D offset reads as 2.4 times its noise
# per axis, and needs a scale only about 1.3 times that of a scalar.
_TUNING_FOR_OFFSETS = 0.55


class SolveOptions(NamedTuple):
    loss: Loss
    max_iterations: int
    linear_solver: str
    precision: str

    @classmethod
    def checked(
        cls,
        loss: Loss | str | None,
        loss_scale: float | None,
        max_iterations: int,
        linear_solver: str,
        precision: str,
    ) -> "SolveOptions":
        if isinstance(max_iterations, bool) or not isinstance(max_iterations, Integral) or max_iterations < 1:
            raise ValueError(f"max_iterations must be a whole number, 1 or more, not {max_iterations!r}.")
        return cls(
            as_loss(loss, loss_scale),
            min(int(max_iterations), 2**62),
            check_choice("linear_solver", linear_solver, LINEAR_SOLVERS),
            check_choice("precision", precision, PRECISIONS),
        )

    def loss_members(self, method: str) -> dict[str, Any]:
        """The loss as the kernels' input records hold it."""
        tuning = self.loss.tuning * (_TUNING_FOR_OFFSETS if method == "point_to_point" else 1)
        return {"loss": self.loss.code, "loss_scale": self.loss.scale or 0, "loss_tuning": tuning}

    def settings(self, loss_scale: Any) -> dict[str, Any]:
        """The options as a result shows them, given the scale that the loss ended with."""
        loss = {"loss": self.loss.name, "loss_scale": None if self.loss.name == "linear" else loss_scale}
        return {**self._asdict(), **loss}


def check_length(name: str, value: float | None, *, zero_means: str | None = None) -> float | None:
    """A finite, positive length, or None. Zero passes if it has a meaning."""
    if value is None:
        return None
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and (value > 0 or (value == 0 and zero_means))):
        zero = f", 0 to {zero_means}" if zero_means else ""
        raise ValueError(
            f"{name} must be a positive number{zero}, or None to take it from the data, not {value!r}."
        )
    return float(value)


def check_voxel_size(value: float | None) -> float | None:
    return check_length("voxel_size", value, zero_means="keep every point")


def _dot(a: list[float], b: list[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def check_pose(name: str, value: Array) -> np.ndarray:
    """A rigid 4x4 pose, as a new FP64 array."""
    if isinstance(value, str):
        raise ValueError(f"{name} must be a 4x4 pose, or None for the identity, not {value!r}.")
    pose = as_tensor(value, name).numpy(force=True).astype(np.float64)
    if pose.shape != (4, 4):
        raise ValueError(f"{name} must be a 4x4 pose, not an array of shape {pose.shape}.")
    (*x, _), (*y, _), (*z, _), last_row = rows = pose.tolist()  # at this size, lists are faster than NumPy
    if not math.isfinite(sum(map(sum, rows))):
        raise ValueError(f"{name} holds NaN or infinity.")
    if math.dist(last_row, (0, 0, 0, 1)) > 1e-9:
        hint = (
            "" if pose[:3, 3].any() else " It looks transposed: the translation belongs in the last column."
        )
        raise ValueError(f"The last row of {name} must be 0 0 0 1, not {last_row}.{hint}")
    errors = (_dot(x, x) - 1, _dot(y, y) - 1, _dot(z, z) - 1, _dot(x, y), _dot(x, z), _dot(y, z))
    if not all(abs(error) <= _RIGIDITY_TOLERANCE for error in errors):
        stretches = ", ".join(f"{s:.6g}" for s in np.linalg.svd(pose[:3, :3], compute_uv=False))
        raise ValueError(
            f"{name} is not rigid: it scales lengths by {stretches}, where a rotation has 1, 1, 1."
        )
    if _dot([x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]], z) < 0:
        raise ValueError(f"{name} is mirrored: its determinant is -1. One of the frames may be left-handed.")
    return pose
