"""A whole called fit: the descent, and a second look if its end is doubtful."""

import warnings

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import OptimizeWarning

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.called.derivatives import Differences, Given
from gpusolve.optimize.called.descent import Descent, Watcher
from gpusolve.optimize.called.sparsity import Sparsity
from gpusolve.optimize.outcome import Outcome, Solution
from gpusolve.optimize.second_look import LEAST_GAIN, SecondLook
from gpusolve.optimize.settings import Box, Settings


@np.errstate(all="ignore")  # a trial point may overflow, and is then simply rejected
def solve(descent: Descent, box: Box, settings: Settings, watch: Watcher | None = None) -> Solution:
    best = _solve(descent, box, settings, watch)
    if best.stop == codes.NUMERICAL_FAILURE and (error := descent.error or descent.derivatives.error):
        raise error
    return best


def _solve(descent: Descent, box: Box, settings: Settings, watch: Watcher | None) -> Solution:
    best = descent.run(box, settings, watch=watch)
    if best.stop == codes.STOPPED or (best.stop == codes.CONVERGED and not best.doubts):
        return best
    first = best
    if isinstance(descent.derivatives, Given) and best.doubts & (codes.STALLED | codes.SEES_NOTHING):
        best = _without_jacobian(descent, best, box, settings)
    best = _look_again(descent, best, box, settings)
    if watch and best.x is not first.x and watch(best.x.copy(), best.residuals.copy(), best.cost):
        return best._replace(stop=codes.STOPPED)
    return best


def _without_jacobian(descent: Descent, stalled: Solution, box: Box, settings: Settings) -> Solution:
    """Steps that all fail may mean that the Jacobian is wrong. Differences go on from there, if they can."""
    given = descent.derivatives
    assert isinstance(given, Given)
    matrix = given.at(stalled.x)
    if not (isinstance(matrix, np.ndarray) or sparse.issparse(matrix)):
        return stalled._replace(stop=codes.NUMERICAL_FAILURE, doubts=0)
    if settings.iterations is not None:
        if settings.iterations <= descent.evaluations:
            return stalled._replace(stop=codes.MAX_ITERATIONS)
        settings = settings._replace(iterations=settings.iterations - descent.evaluations)
    pattern = Sparsity(matrix, matrix.shape) if sparse.issparse(matrix) else None
    descent.derivatives = Differences(descent.function, sparsity=pattern)
    found = descent.run(box._replace(start=stalled.x), settings, is_first=False)
    iterations = stalled.iterations + found.iterations + 1
    if not found.cost < (1 - LEAST_GAIN) * stalled.cost:
        descent.derivatives = given
        return stalled._replace(iterations=iterations)
    if given.name == "given":
        message = (
            "jac does not match the function: its steps led nowhere, so finite differences finished the fit."
        )
        warnings.warn(message, OptimizeWarning, stacklevel=2)
    return found._replace(iterations=iterations)


def _look_again(descent: Descent, first: Solution, box: Box, settings: Settings) -> Solution:
    solutions: list[Solution] = []

    def as_batch(solution: Solution) -> Outcome:
        """The covariance's place holds the solution's number."""
        solutions.append(solution)
        row = solution._replace(covariance=len(solutions) - 1, rank=0)[: len(Outcome._fields)]
        return Outcome(*(torch.from_numpy(np.array([value])) for value in row))

    def run(rows: torch.Tensor, other: Box, settings: Settings) -> Outcome:
        if other.allowance is not None:
            settings = settings._replace(iterations=int(other.allowance))
        arrays = other.map(lambda part: part[0].numpy())
        return as_batch(descent.run(arrays, settings, is_first=False))

    best = as_batch(first)
    SecondLook(best, box.map(lambda part: torch.tensor(part, device="cpu")[None]), settings, run).take()
    return solutions[best.covariance]._replace(stop=int(best.stop), iterations=int(best.iterations))
