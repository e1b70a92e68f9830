"""The options of `Problem.solve`, checked."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from gpusolve.choices import PRECISIONS, PROBLEM_SOLVERS, check_choice
from gpusolve.solver.lm import LEAST_DAMPING_OF_QR, Rules

_MOST_UNKNOWNS_FOR_FULL_ACCURACY = 1000
_TIGHT, _PATIENT = 1e-14, 1e-6  # function tolerances; the second is Ceres's
# Of an iterative linear solve, on a large problem. An undamped step may end the solve, so it gets more care
# where the preconditioner does not see the smooth errors.
_DAMPED_FORCING, _UNDAMPED_FORCING = 1e-2, 1e-4


class Options(NamedTuple):
    linear_solver: str
    precision: str
    max_iterations: int
    max_time: float | None
    function_tolerance: float | None
    step_tolerance: float
    gradient_tolerance: float
    linear_tolerance: float | None
    initial_damping: float
    callback: Callable[[Any], Any] | None
    progress: bool

    def check(self) -> None:
        check_choice("linear_solver", self.linear_solver, PROBLEM_SOLVERS)
        check_choice("precision", self.precision, PRECISIONS)
        if not (isinstance(self.max_iterations, Integral) and 0 <= self.max_iterations < 2**62):
            raise ValueError(
                f"max_iterations must be a whole number, at least 0, not {self.max_iterations!r}."
            )
        optional = ("max_time", "function_tolerance", "linear_tolerance")
        for name in (*optional, "step_tolerance", "gradient_tolerance", "initial_damping"):
            value, limit = getattr(self, name), 1 if name in optional[1:] else math.inf
            if value is None and name in optional:
                continue
            if not (isinstance(value, Real) and value >= 0 and (value < limit or name == "max_time")):
                raise ValueError(f"{name} must be a number from 0 and below {limit}, not {value!r}.")
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be callable, not {self.callback!r}.")

    def rules(self, unknowns: int, solver: str, iterations: int, damping: float) -> Rules:
        is_patient = self.function_tolerance is None and unknowns > _MOST_UNKNOWNS_FOR_FULL_ACCURACY
        rules = Rules(
            iterations,
            _TIGHT if self.function_tolerance is None else self.function_tolerance,
            self.step_tolerance,
            damping,
            patient_tolerance=_PATIENT * is_patient,
            is_smooth=True,
        )
        return rules._replace(least_damping=LEAST_DAMPING_OF_QR) if solver == "qr" else rules

    def forcing(self, unknowns: int, solver: str, is_undamped: bool) -> float:
        """The tolerance of the next linear solve."""
        if self.linear_tolerance is not None:
            return self.linear_tolerance
        if unknowns <= _MOST_UNKNOWNS_FOR_FULL_ACCURACY:
            return 0
        return _UNDAMPED_FORCING if is_undamped and solver != "multilevel" else _DAMPED_FORCING
