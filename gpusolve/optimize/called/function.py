"""The user's function, as a fit calls it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

# Our trial points are not SciPy's, so a function that raises these at one has only left its domain.
OUT_OF_DOMAIN = (ArithmeticError, ValueError)
_EPSILON = float(np.finfo(float).eps)


class Spread:
    """Calls `function(*x)`. NumPy's own unpacking takes as long as a short function does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, x: np.ndarray) -> Any:
        return self._function(*x.flat)

    def map(self, points: np.ndarray) -> Iterable[Any]:
        return map(self._function, *[points.flat] * points.shape[1])


class Function(NamedTuple):
    """The residuals are (call(x) - observed) * weights. `call` may keep or change its argument."""

    call: Callable[[np.ndarray], Any]
    first_values: np.ndarray  # at the start, (m,), in the type that the function gave
    observed: np.ndarray | None = None
    weights: np.ndarray | None = None

    def residuals(self, values: np.ndarray) -> np.ndarray:
        gaps = values if self.observed is None else values - self.observed
        return gaps if self.weights is None else gaps * self.weights

    @property
    def epsilon(self) -> float:
        dtype = self.first_values.dtype
        return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else _EPSILON
