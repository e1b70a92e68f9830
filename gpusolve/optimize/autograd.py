"""Jacobians of a torch function that is called as it is, held to its differences.

Autograd takes whatever passes through `float()`, `.detach()` or NumPy for a constant, and says nothing.
A solver would then stop at a wrong point, so no derivative is used before a difference has been asked.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch

Function = Callable[[torch.Tensor], torch.Tensor]
Bound = torch.Tensor | None

# Powers of ten, relative to a parameter's size. The first suits FP64, the large ones FP32, and the small
# ones a narrow feature far from the origin.
_STEP_POWERS = (-6, -4, -3, -2, -5, -7, -8, -10, -12)
_AGREEMENT = 1e-5
_MOST_GROUPS = 32  # of columns that are checked apart
_NEARBY = 1e-3


def derivative(
    output: torch.Tensor, inputs: list[torch.Tensor], weights: torch.Tensor, create_graph: bool = False
) -> tuple[torch.Tensor, ...]:
    """Of the weighted sum of `output` by each of `inputs`; zero if it is unused. The graph is kept."""
    if not output.requires_grad:
        return tuple(torch.zeros_like(each) for each in inputs)
    return torch.autograd.grad(
        output, inputs, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )


def unit(like: torch.Tensor, index: int) -> torch.Tensor:
    """One at `index` of the last axis, and zero elsewhere."""
    result = torch.zeros_like(like)
    result[..., index] = 1
    return result


def sizes_of(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x == 0, 1.0, x.abs())


def _scattered(x: torch.Tensor) -> torch.Tensor:
    """Fixed factors of either sign, between a half and one, in which no two parameters cancel."""
    draws = torch.rand(len(x), dtype=x.dtype, generator=torch.Generator().manual_seed(0)).to(x.device)
    return torch.where(draws < 0.5, draws - 1, draws)


@dataclass(frozen=True)
class Probe:
    """A function of an (n,) tensor, and the box in which it may be called."""

    function: Function
    lower: Bound = None
    upper: Bound = None

    def inside(self, x: torch.Tensor) -> torch.Tensor:
        """Always a copy, since the function may write to it."""
        lower = torch.full_like(x, -math.inf) if self.lower is None else self.lower.detach().to(x)
        upper = torch.full_like(x, math.inf) if self.upper is None else self.upper.detach().to(x)
        return x.clamp(lower, upper)

    def values(self, x: torch.Tensor) -> torch.Tensor:
        """A copy of the function's result; NaN outside its domain."""
        try:
            return self.function(x.clone()).detach().to(x, copy=True).reshape(-1)
        except (ValueError, ArithmeticError):
            return x.new_full((1,), math.nan)

    @torch.enable_grad()
    def jacobian(self, x: torch.Tensor, by_columns: bool = False) -> torch.Tensor:
        """What autograd sees, from one call and min(m, n) passes."""
        x = x.detach().requires_grad_()
        values = self.function(x.clone()).to(x).reshape(-1)
        if len(values) <= len(x) and not by_columns:
            return torch.stack([derivative(values, [x], unit(values, row))[0] for row in range(len(values))])
        # J^T w is linear in w, so its derivatives by w are the columns of J.
        weights = torch.ones_like(values, requires_grad=True)
        (gradient,) = derivative(values, [x], weights, create_graph=True)
        return torch.stack([derivative(gradient, [weights], unit(x, k))[0] for k in range(len(x))], dim=1)

    def _slopes(
        self, x: torch.Tensor, direction: torch.Tensor
    ) -> Iterator[tuple[float, torch.Tensor, torch.Tensor]]:
        """Each step's length, and the changes of x and of the function for one unit of that length."""
        sizes = sizes_of(x)
        # A parameter that is nearly zero by chance says nothing of its scale, so it is tried at one too.
        is_small = bool((sizes[direction != 0] < 0.1).any())
        for size in (sizes, sizes.clamp(min=1))[: 1 + is_small]:
            for power in _STEP_POWERS:
                step = 10.0**power * size * direction
                ahead, behind = self.inside(x + step), self.inside(x - step)
                length = float((ahead - behind).norm())
                change = (self.values(ahead) - self.values(behind)) / length
                if change.isfinite().all():
                    yield length, (ahead - behind) / length, change

    def contradiction(
        self, x: torch.Tensor, jacobian: torch.Tensor, direction: torch.Tensor
    ) -> torch.Tensor | None:
        """The slope along `direction` by differences, if they show that `jacobian` is wrong.

        Rounding and curvature spoil a difference by an amount that changes with the step. So the proof is
        two steps that agree with each other far better than any step agrees with the Jacobian.
        """
        columns = direction.nonzero()[:, 0]
        jacobian = jacobian[:, columns]
        found, least = [], math.inf
        for length, move, change in self._slopes(x, direction):
            # A step that rounding swallows whole shows nothing.
            if change.any():
                miss = change - jacobian @ move[columns]
                if miss.norm() <= _AGREEMENT * (jacobian.abs() @ move[columns].abs()).norm():
                    return None
                least = min(least, float(miss.norm().nan_to_num(math.inf)))
                found.append((length, change))
        found.sort(key=lambda step: step[0])
        pairs = [
            (float((first - second).norm()), second)
            for (short, first), (long, second) in pairwise(found)
            if long > 2 * short and (first - second).norm() < 0.1 * second.norm()
        ]
        spread, slope = min(pairs, key=lambda pair: pair[0], default=(math.inf, None))
        return slope if 10 * spread < least else None

    def wrong_columns(self, x: torch.Tensor, jacobian: torch.Tensor) -> Iterator[tuple[int, torch.Tensor]]:
        """Each column that differences contradict, with their value for it."""
        # Columns of like effect go together, so that a strong one does not drown a weak one.
        order = (jacobian.norm(dim=0) * sizes_of(x)).argsort()
        for group in order.tensor_split(min(len(x), _MOST_GROUPS)):
            direction = torch.zeros_like(x).index_copy(0, group, _scattered(x)[group])
            if len(group) == 1 or self.contradiction(x, jacobian, direction) is not None:
                for column in group.tolist():
                    if (slope := self.contradiction(x, jacobian, unit(x, column))) is not None:
                        yield column, slope

    def checked_jacobian(self, x: torch.Tensor) -> torch.Tensor:
        """Autograd's Jacobian, with differences in any column that it gets wrong at this point."""
        x = x.detach()
        jacobian = self.jacobian(x)
        if not jacobian.isfinite().all() or self.contradiction(x, jacobian, _scattered(x)) is not None:
            for column, slope in list(self.wrong_columns(x, jacobian)):
                jacobian[:, column] = slope
        return jacobian


def autograd_jacobian(
    function: Function, x: torch.Tensor, lower: Bound = None, upper: Bound = None
) -> Function | None:
    """A function that gives the (m, n) Jacobian of `function`; None if autograd misses a part of it.

    The verdict is taken beside `x`, because starts such as zero make hidden terms vanish. A term that
    only wakes further on, such as a penalty, is caught there: each Jacobian is held to a difference.
    `function` is only called between `lower` and `upper`, which are (n,).
    """
    probe = Probe(function, lower, upper)
    x = x.detach()
    step = _NEARBY * sizes_of(x) * _scattered(x).abs()
    ahead = probe.inside(x + step)
    nearby = torch.where(ahead == x, probe.inside(x - step), ahead)
    point = nearby if probe.values(nearby).isfinite().all() else x
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
            jacobian = probe.jacobian(point)
    except (RuntimeError, TypeError):  # it hands the tensor to NumPy, or an operation has no derivative
        return None
    is_whole = jacobian.isfinite().all() and next(probe.wrong_columns(point, jacobian), None) is None
    return probe.checked_jacobian if is_whole else None
