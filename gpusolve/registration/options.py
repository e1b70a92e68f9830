"""Checks of the arguments that `register` and `align` share."""

import math
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from gpusolve.choices import LINEAR_SOLVERS, PRECISIONS, check_choice
from gpusolve.solver import Loss, as_loss

T = TypeVar("T")

# The noise is estimated as if residuals were scalar. The length of an offset in 2 or 3 dimensions reads as
# this many times its noise per axis, and needs a loss scale only about 1.3 times that of a scalar.
_NOISE_PER_SIGMA = {1: 1.0, 2: 1.75, 3: 2.4}
_TUNING_FOR_OFFSETS = 1.32


def remembered(check: Callable[..., T]) -> Callable[..., T]:
    """Spares a check when its arguments repeat, which they do from one call in a loop to the next."""
    cached = lru_cache(64, typed=True)(check)

    def call(*arguments: Any) -> T:
        try:
            return cached(*arguments)
        except TypeError:  # one cannot be hashed, and the check will say what is wrong with it
            return check(*arguments)

    return call


class SolveOptions(NamedTuple):
    loss: Loss
    max_iterations: int
    linear_solver: str
    precision: str
    has_gradients: bool = False

    @classmethod
    @remembered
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

    @property
    def icp_tolerance(self) -> float:
        """A step that gains 1e-5 of the cost moves the residuals by 0.3% of their noise."""
        return 1e-22 if self.precision == "double" else 1e-5

    @property
    def settled(self) -> float:
        """The share by which the gate and the loss scale may still change at the last step."""
        return 1e-10 if self.precision == "double" else 0.05

    def loss_settings(self, dimension: int) -> tuple[int, float, float, float]:
        """The LossSettings record, for residuals with this many components."""
        reading = _NOISE_PER_SIGMA[dimension]
        tuning = self.loss.tuning * (_TUNING_FOR_OFFSETS / reading if dimension > 1 else 1)
        return self.loss.code, self.loss.scale or 0, tuning, reading

    def settings(self, loss_scale: Any) -> dict[str, Any]:
        """The options as a result shows them, given the scale that the loss ended with."""
        return {
            "loss": self.loss.name,
            "loss_scale": None if self.loss.name == "linear" else loss_scale,
            "max_iterations": self.max_iterations,
            "linear_solver": self.linear_solver,
            "precision": self.precision,
        }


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
