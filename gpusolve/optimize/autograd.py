"""Jacobians of a torch function that is called as it is, held to its differences.

Autograd takes whatever passes through `float()`, `.detach()` or NumPy for a constant, and says nothing.
A solver would then stop at a wrong point, so no derivative is used before a difference has been asked.
"""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.checks import is_finite
from gpusolve.runtime import CPU

Function = Callable[[torch.Tensor], torch.Tensor]

# Powers of ten, relative to a parameter's size. The first suits FP64, the large ones FP32, and the small
# ones a narrow feature far from the origin.
_STEP_POWERS = (-6, -4, -3, -2, -5, -7, -8, -10, -12)
_AGREEMENT = 1e-5
_MOST_GROUPS = 32  # of columns that are checked apart
NEARBY = 1e-3

_filtering = threading.RLock()  # all threads share the filters of warnings


@contextmanager
def conversions_unremarked() -> Iterator[None]:
    """For a trial of whether a function keeps its parameters in torch."""
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
        yield


def derivative(
    output: torch.Tensor, inputs: list[torch.Tensor], weights: torch.Tensor, create_graph: bool = False
) -> tuple[torch.Tensor, ...]:
    """Of the weighted sum of `output` by each of `inputs`; zero if it is unused. The graph is kept."""
    if not output.requires_grad:
        return tuple(torch.zeros_like(each) for each in inputs)
    return torch.autograd.grad(
        output, inputs, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )


def graph_leaves(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """The tensors that a backward pass from this one would give a gradient."""
    with torch.enable_grad():
        pending, seen = [tensor.view_as(tensor).grad_fn], set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [before for before, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable


def unit(like: torch.Tensor, index: int) -> torch.Tensor:
    """One at `index` of the last axis, and zero elsewhere."""
    result = torch.zeros_like(like)
    result[..., index] = 1
    return result


def sizes_of(x: Any) -> Any:
    """Of an array or a tensor; 1 for zero."""
    return abs(x) + (x == 0)


@lru_cache(8)
def _scattered(count: int) -> np.ndarray:
    """Fixed factors of either sign, between a half and one, in which no two parameters cancel."""
    draws = torch.rand(
        count, dtype=torch.float64, device=CPU, generator=torch.Generator().manual_seed(0)
    ).numpy()
    return np.where(draws < 0.5, draws - 1, draws)


def _norm(vector: np.ndarray) -> float:
    return math.sqrt(vector @ vector)


@dataclass(frozen=True)
class Probe:
    """A function of an (n,) tensor on `device`, and the box in which it may be called.

    All else is in NumPy, whose small operations take a fraction of torch's time.
    """

    function: Function
    device: torch.device
    lower: np.ndarray | None = None  # with `upper`
    upper: np.ndarray | None = None

    def inside(self, x: np.ndarray) -> np.ndarray:
        return x if self.lower is None else x.clip(self.lower, self.upper)

    def beside(self, x: np.ndarray) -> np.ndarray:
        step = NEARBY * sizes_of(x) * abs(_scattered(len(x)))
        ahead = self.inside(x + step)
        return np.where(ahead == x, self.inside(x - step), ahead)

    def _tensor(self, x: np.ndarray) -> torch.Tensor:
        """Always a copy, since the function may write to it."""
        return torch.from_numpy(x.copy()).to(self.device)

    def values(self, x: np.ndarray) -> np.ndarray:
        """A copy of the function's result; NaN outside its domain."""
        try:
            return self.function(self._tensor(x)).double().numpy(force=True).flatten()
        except (ValueError, ArithmeticError):
            return np.full(1, math.nan)

    @torch.enable_grad()
    def jacobian(self, at: np.ndarray, by_columns: bool = False) -> np.ndarray:
        """What autograd sees, from one call and min(m, n) passes."""
        x = self._tensor(at).requires_grad_()
        values = self.function(x.clone()).to(x).reshape(-1)
        if len(values) <= len(x) and not by_columns:
            rows = [derivative(values, [x], unit(values, row))[0] for row in range(len(values))]
            return torch.stack(rows).numpy(force=True)
        # J^T w is linear in w, so its derivatives by w are the columns of J.
        weights = torch.ones_like(values, requires_grad=True)
        (gradient,) = derivative(values, [x], weights, create_graph=True)
        units = torch.eye(len(x), dtype=x.dtype, device=x.device)
        return torch.stack([derivative(gradient, [weights], row)[0] for row in units]).numpy(force=True).T

    def _slopes(self, x: np.ndarray, direction: np.ndarray) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        """Each step's length, and the changes of x and of the function for one unit of that length."""
        sizes = sizes_of(x)
        # A parameter that is nearly zero by chance says nothing of its scale, so it is tried at one too.
        is_small = bool((sizes[direction != 0] < 0.1).any())
        for size in (sizes, np.maximum(sizes, 1))[: 1 + is_small]:
            for power in _STEP_POWERS:
                step = 10.0**power * size * direction
                ahead, behind = self.inside(x + step), self.inside(x - step)
                length = _norm(ahead - behind)
                change = (self.values(ahead) - self.values(behind)) / length
                if is_finite(change):
                    yield length, (ahead - behind) / length, change

    @np.errstate(all="ignore")
    def contradiction(self, x: np.ndarray, jacobian: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """The slope along `direction` by differences, if they show that `jacobian` is wrong.

        Rounding and curvature spoil a difference by an amount that changes with the step. So the proof is
        two steps that agree with each other far better than any step agrees with the Jacobian.
        """
        columns = np.flatnonzero(direction)
        jacobian = jacobian[:, columns]
        found, least = [], math.inf
        for length, move, change in self._slopes(x, direction):
            # A step that rounding swallows whole shows nothing.
            if change.any():
                miss = _norm(change - jacobian @ move[columns])
                if miss <= _AGREEMENT * _norm(abs(jacobian) @ abs(move[columns])):
                    return None
                least = min(least, miss)  # NaN is never the less
                found.append((length, change))
        found.sort(key=lambda step: step[0])
        pairs = [
            (_norm(first - second), second)
            for (short, first), (long, second) in pairwise(found)
            if long > 2 * short and _norm(first - second) < 0.1 * _norm(second)
        ]
        spread, slope = min(pairs, key=lambda pair: pair[0], default=(math.inf, None))
        return slope if 10 * spread < least else None

    def wrong_columns(self, x: np.ndarray, jacobian: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each column that differences contradict, with their value for it."""
        # Columns of like effect go together, so that a strong one does not drown a weak one.
        with np.errstate(all="ignore"):
            order = (np.linalg.norm(jacobian, axis=0) * sizes_of(x)).argsort()
        places = np.arange(n := len(x))
        for group in np.array_split(order, min(n, _MOST_GROUPS)):
            if (
                len(group) == 1
                or self.contradiction(x, jacobian, _scattered(n) * np.isin(places, group)) is not None
            ):
                for column in group.tolist():
                    if (slope := self.contradiction(x, jacobian, places == column)) is not None:
                        yield column, slope

    def checked_jacobian(self, x: np.ndarray) -> np.ndarray:
        """Autograd's Jacobian, with differences in any column that it gets wrong at this point."""
        jacobian = self.jacobian(x)
        if not is_finite(jacobian) or self.contradiction(x, jacobian, _scattered(len(x))) is not None:
            for column, slope in list(self.wrong_columns(x, jacobian)):
                jacobian[:, column] = slope
        return jacobian

    def is_whole(self, x: np.ndarray) -> bool:
        """Whether autograd misses no part of the function.

        The verdict is taken beside `x`, because starts such as zero make hidden terms vanish. A term that
        only wakes further on, such as a penalty, is caught there by `checked_jacobian`.
        """
        point = nearby if is_finite(self.values(nearby := self.beside(x))) else x
        try:
            with conversions_unremarked():
                jacobian = self.jacobian(point)
        except (RuntimeError, TypeError):  # it hands the tensor to NumPy, or an operation has no derivative
            return False
        return is_finite(jacobian) and next(self.wrong_columns(point, jacobian), None) is None
