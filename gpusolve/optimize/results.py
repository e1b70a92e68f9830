"""A single fit as SciPy's OptimizeResult."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import OptimizeResult

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.history import cost_history
from gpusolve.optimize.implicit import with_gradients_of_one
from gpusolve.optimize.single import Fitted, Request
from gpusolve.runtime import to_home
from gpusolve.solver import STATUS_OF_CODE
from gpusolve.status import Status

MESSAGES = {
    Status.CONVERGED: "The cost reached a minimum.",
    Status.MAX_ITERATIONS: "No minimum was reached within the limit. Raise max_nfev, or start closer.",
    Status.STOPPED: "The callback stopped the fit.",
    Status.DEGENERATE: (
        "Nothing was fitted: the residuals do not change with any parameter here, or too many are missing."
    ),
    Status.NUMERICAL_FAILURE: (
        "No step lowers the cost, but this may be no minimum: the cost or its derivatives are not finite "
        "here or close by, or jac is wrong. Give bounds, or start closer."
    ),
}
_UNRESOLVED = (
    "This may be no minimum: the Jacobian is too ill-conditioned for the iterative solver, which gave up "
    "before it reached the weakest directions. Give a dense jac, or residuals that hold those directions."
)
_EARLY = {1: "gtol", 2: "ftol", 3: "xtol", 4: "both ftol and xtol"}
_SCIPY_STATUS = {codes.MAX_ITERATIONS: 0, codes.STOPPED: -2}
_ARRAYS = ("x", "cost", "fun", "jac", "grad", "active_mask", "covariance")


def result_of(request: Request, fitted: Fitted, bounds: Any) -> OptimizeResult:
    """`bounds` are as the user gave them, for their gradients."""
    solution, box, method = fitted.solution, request.box, request.settings.method
    reason, success = STATUS_OF_CODE[solution.stop], solution.stop == codes.CONVERGED
    message = _UNRESOLVED if solution.doubts & codes.UNRESOLVED else MESSAGES[reason]
    if success and solution.reason:
        message = f"The fit met {_EARLY[solution.reason]}."
    if success and solution.rank is not None and solution.rank < (free := _free_count(box)):
        message += f" The Jacobian has rank {solution.rank}, too low to determine all {free} parameters."
    result = OptimizeResult(
        message=message,
        success=success,
        status=(solution.reason or 2) if success else _SCIPY_STATUS.get(solution.stop, -1),
        reason=reason,
        x=solution.x,
        cost=solution.cost,
        nfev=fitted.evaluations,
        njev=None if method == "lm" and not callable(request.jacobians.jac) else fitted.jacobians,
        nit=solution.iterations,
        rank=solution.rank,
        covariance=solution.covariance,
        derivatives=fitted.derivatives,
        device=str(fitted.device),
    )
    if request.wants_history:
        result.history = cost_history(request, fitted)
    if request.wants_arrays:
        result.update(fun=solution.residuals, jac=solution.jacobian, grad=solution.gradient)
        result.update(_optimality(solution.x, solution.gradient, box.lower, box.upper, method))
    if request.task.home is not None or fitted.samples:
        result.update({name: _at_home(result[name], request.task.home) for name in _ARRAYS if name in result})
    if request.task.home is not None:
        result.x, result.cost = with_gradients_of_one(request, fitted, result.x, result.cost, bounds)
    return result


def _free_count(box: Any) -> int:
    return len(box.start) if box.lower is None else int((box.lower < box.upper).sum())


def _optimality(x: np.ndarray, gradient: np.ndarray, lower: Any, upper: Any, method: str) -> dict[str, Any]:
    if lower is None:
        return {"optimality": abs(gradient).max(), "active_mask": np.zeros(len(x), int)}
    room = np.where(gradient > 0, x - lower, upper - x)
    factors = np.where(np.isfinite(room), room, 1) if method == "trf" else room > 0
    return {"optimality": abs(gradient * factors).max(), "active_mask": np.where(x == lower, -1, x == upper)}


def _at_home(value: Any, home: torch.device | None) -> Any:
    if isinstance(value, torch.Tensor):
        return to_home(value, home)
    is_dense = isinstance(value, np.ndarray | float)
    return torch.from_numpy(np.asarray(value)).to(home) if is_dense and home is not None else value
