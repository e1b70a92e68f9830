"""What a fit is asked to do, in the form that the kernels read."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.runtime import constant, record
from gpusolve.solver import Rules, as_loss

METHODS = {
    name: constant("optimize/rules.h", code)
    for name, code in (("trf", "kReflective"), ("dogbox", "kDogbox"), ("lm", "kMinpack"))
}
MOST_ITERATIONS = 2000  # by default, for one descent


class Settings(NamedTuple):
    """A tolerance of SciPy's is None where it is left to us, and 0 where it is switched off."""

    method: str = "trf"
    ftol: float | None = None
    xtol: float | None = None
    gtol: float | None = None
    iterations: int | None = None  # of all descents together
    loss: str | Callable[[np.ndarray], Any] = "linear"
    f_scale: float = 1.0
    absolute_sigma: bool = False
    reach: float = 1.0  # of the first step, as a share of the start's scaled norm
    is_cautious: bool = False  # every step keeps to that reach
    is_strict: bool = False  # runs on to the rounding errors, so that the solution is smooth in its data

    def loss_rows(self, residuals: np.ndarray) -> np.ndarray:
        """From a callable loss: the rho, slope and curvature that `Weighted` in rules.h takes."""
        assert callable(self.loss)
        z = np.square(residuals / self.f_scale)
        rho = np.asarray(self.loss(z.copy()))
        if rho.shape != (3, len(z)):
            raise ValueError(f"loss must return shape {(3, len(z))}, not {rho.shape}.")
        return np.stack([rho[0] * self.f_scale**2, rho[1], rho[1] + 2 * z * rho[2]])


class Box(NamedTuple):
    """FP64 arrays with one value for each parameter; in a batch, tensors of (items or 1, n)."""

    start: Any
    lower: Any = None  # with `upper`
    upper: Any = None
    units: Any = None  # SciPy's x_scale
    allowance: Any = None  # one value, not n: the iterations that are left of an explicit limit

    def map(self, change: Callable[[Any], Any]) -> "Box":
        return Box(*(None if part is None else change(part) for part in self))

    def only(self, rows: torch.Tensor) -> "Box":
        """With a row for each of these, also of the parts that are shared."""
        return self.map(lambda part: part[rows * (len(part) > 1)])


@lru_cache(64)
def rules_for(
    settings: Settings, least_damping: float, cost_tolerance: float = Rules().function_tolerance
) -> Any:
    """The record FitRules. An explicit tolerance that is tighter than ours replaces it."""
    ours, cost_tolerance = Rules(), 0 if settings.is_strict else cost_tolerance
    steps = ours._replace(
        max_iterations=MOST_ITERATIONS if settings.iterations is None else settings.iterations,
        function_tolerance=cost_tolerance if settings.ftol is None else min(cost_tolerance, settings.ftol),
        step_tolerance=ours.step_tolerance
        if settings.xtol is None
        else min(ours.step_tolerance, settings.xtol),
        least_damping=least_damping,
        is_smooth=not settings.is_cautious,
    )
    loss = as_loss("soft_l1" if callable(settings.loss) else settings.loss, None)  # any robust one will do
    return record(
        "FitRules",
        steps=record("StepRules", **steps._asdict()),
        cost_tolerance=settings.ftol or 0,
        step_tolerance=settings.xtol or 0,
        gradient_tolerance=settings.gtol or 0,
        method=METHODS[settings.method],
        loss=loss.code,
        squared_scale=math.inf if settings.loss == "linear" else settings.f_scale**2,
        reach=settings.reach,
        is_cautious=settings.is_cautious,
        is_absolute=settings.absolute_sigma,
    )
