"""Gradients through a solve, by the implicit function theorem: the iterations are not recorded."""

import math
import warnings
from typing import Any

import torch

from gpusolve.optimize.autograd import Probe, graph_leaves
from gpusolve.optimize.checks import is_finite
from gpusolve.optimize.sensitivity import Influence, Minima, Predict, Sensitivity
from gpusolve.runtime import check_fits

Bound = torch.Tensor | None

_CHUNK_ENTRIES = 1 << 22  # of the Jacobian
# Each chunk's backward pass writes a whole gradient for every tensor that the model indexes, so the time
# would grow with the square of the batch if chunks had a fixed size.
_MOST_CHUNKS = 64
_MOST_CHECKED_ITEMS = 64


class _Solution(torch.autograd.Function):
    """Has the values of x and cost, and in `rows` the derivatives of `changes`. Others get zero."""

    @staticmethod
    def forward(
        context: Any,
        x: torch.Tensor,
        cost: torch.Tensor,
        rows: torch.Tensor,
        changes: torch.Tensor,
        *others: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        context.rows, context.others = rows, others
        return x.clone(), cost.clone()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # torch's once_differentiable lets a wrong second derivative through if the loss is linear in x.
        if torch.is_grad_enabled():
            raise RuntimeError("A fit has first derivatives only, so it cannot take create_graph=True.")
        by_x, by_cost = gradients
        by_changes = torch.cat([by_x, by_cost[:, None]], dim=1)[context.rows]
        return None, None, None, by_changes, *map(torch.zeros_like, context.others)


def attach_gradients(
    predict: Predict,
    x: torch.Tensor,
    cost: torch.Tensor,
    is_solved: torch.Tensor,
    *,
    observed: torch.Tensor | None = None,
    sigma: torch.Tensor | None = None,
    lower: Bound = None,
    upper: Bound = None,
    influence: Influence | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The solution `x` (items, n) and `cost` (items,), bit for bit, with their gradients.

    These reach `observed` and `sigma` (items or 1, m or 1), the bounds (items or 1, n), and every tensor
    that `predict(parameters (b, n), rows (b,)) -> (b, m)` reads. The residual is
    (predict - observed) / sigma, and `influence(residuals)` gives the first and second derivative of a
    sample's cost by it. A sample is missing where `observed` is NaN or `sigma` infinite; the model and its
    derivatives must be finite there too.

    Missing samples, items that are not solved and directions that the data leave open get zero gradient.
    """
    items, count = x.shape
    if not (items and torch.is_grad_enabled()):
        return x, cost
    rows, is_solved = torch.arange(items, device=x.device), is_solved.to(x.device)
    first = is_solved.to(torch.uint8).argmax()[None]
    sample = predict(x[first].nan_to_num(), first)
    defaults = ((observed, 0.0), (sigma, 1.0), (lower, -math.inf), (upper, math.inf))
    given = [x.new_full((1, 1), default) if part is None else part for part, default in defaults]
    if not any(part.requires_grad for part in (sample, *given)):
        return x, cost

    entries = count * (sample.shape[1] + count)
    size = max(_CHUNK_ENTRIES // entries, math.ceil(items / _MOST_CHUNKS))
    advice = "Solve under torch.no_grad() if you need no gradient."
    check_fits(8 * entries * min(size, items), x.device, "The gradient of this fit", advice)
    rounding = torch.finfo(sample.dtype).eps
    sensitivity = Sensitivity(predict, influence, rounding, recomputes=size < items)
    pieces = (part.expand(items, -1).split(size) for part in given)
    chunks = [Minima(*parts) for parts in zip(rows.split(size), x.split(size), *pieces, strict=True)]
    found = [
        result
        for minima, is_kept in zip(chunks, is_solved.split(size), strict=True)
        if is_kept.any() and (result := sensitivity.changes(minima.only(is_kept)))
    ]
    if lost := int(is_solved.sum()) - sum(len(kept) for kept, _ in found):
        message = f"The model has no finite derivative at the solution of {lost} fits, which get no gradient."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    if not found:
        others = [*graph_leaves(sample), *(part for part in given if part.requires_grad)]
        return _Solution.apply(x, cost, rows[:0], x.new_empty(0, count + 1), *others)
    return _Solution.apply(x, cost, *map(torch.cat, zip(*found, strict=True)))


def check_differentiable(
    predict: Predict, x: torch.Tensor, is_solved: torch.Tensor, *, lower: Bound = None, upper: Bound = None
) -> None:
    """Raise ValueError if autograd misses a part of how `predict` depends on its parameters.

    It takes the arguments of `attach_gradients`, and tries solved items from all over the batch. A traced
    model needs no check.
    """
    solved = is_solved.to(x.device).nonzero()
    sides = [
        x.new_tensor(end) if side is None else side for side, end in ((lower, -math.inf), (upper, math.inf))
    ]
    for rows in solved[:: max(math.ceil(len(solved) / _MOST_CHECKED_ITEMS), 1)]:
        row = int(rows)

        def function(parameters: torch.Tensor, rows: torch.Tensor = rows) -> torch.Tensor:
            return predict(parameters[None], rows)[0]

        point, *box = (part.expand(x.shape)[row].numpy(force=True) for part in (x, *sides))
        probe = Probe(function, x.device, *box)
        jacobian = probe.jacobian(point, by_columns=True)
        if is_finite(jacobian) and (wrong := next(probe.wrong_columns(point, jacobian), None)):
            raise ValueError(
                f"Autograd misses a part of how the function depends on parameter {wrong[0]}, so the fit's "
                "gradient would be wrong. Keep the parameters out of float(), .item(), .detach(), math and "
                "NumPy, or solve under torch.no_grad()."
            )
