"""SciPy's `callback` and `verbose`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from gpusolve.optimize.called import Descent, Watcher


class Watch:
    def __init__(self, callback: Callable[..., Any] | None, verbose: int) -> None:
        if verbose not in (0, 1, 2):
            raise ValueError(f"verbose must be 0, 1 or 2, not {verbose!r}.")
        if not (callback is None or callable(callback)):
            raise ValueError(f"callback must be callable, not {callback!r}.")
        self._callback, self._verbose, self._steps = callback, verbose, 0
        self._takes_result = callback is not None and set(inspect.signature(callback).parameters) == {
            "intermediate_result"
        }
        self._last: tuple[np.ndarray, float] | None = None
        self.sees_steps = callback is not None or verbose == 2

    def of(self, descent: Descent) -> Watcher | None:
        """Is told of the start and of each accepted step."""

        def watch(x: np.ndarray, residuals: np.ndarray, cost: float) -> bool:
            last, self._last = self._last, (x.copy(), cost)
            self._steps += last is not None
            if self._verbose == 2:
                self._print_step(last, x, cost, descent.evaluations)
            if last is None or self._callback is None:
                return False
            try:
                if self._takes_result:
                    state = OptimizeResult(
                        x=x, fun=residuals, nit=self._steps, nfev=descent.evaluations, cost=cost
                    )
                    self._callback(intermediate_result=state)
                else:
                    self._callback(x)
            except StopIteration:
                return True
            return False

        return watch if self.sees_steps else None

    def _print_step(
        self, last: tuple[np.ndarray, float] | None, x: np.ndarray, cost: float, evaluations: int
    ) -> None:
        if last is None:
            print(
                *(
                    f"{title:>14}"
                    for title in ("Iteration", "Total nfev", "Cost", "Cost reduction", "Step norm")
                )
            )
        figures = [cost] if last is None else [cost, last[1] - cost, np.linalg.norm(x - last[0])]
        print(f"{self._steps:14} {evaluations:14}", *(f"{figure:14.4e}" for figure in figures))

    def report(self, result: OptimizeResult) -> None:
        if self._verbose:
            print(result.message)
            print(
                f"Function evaluations {result.nfev}, final cost {result.cost:.4e}, "
                f"first-order optimality {result.optimality:.2e}; "
                f"derivatives: {result.derivatives}, on {result.device}."
            )
