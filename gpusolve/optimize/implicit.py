"""Joins a finished solve to autograd: gives `gradients` the model, the data and the loss in torch's terms."""

from collections.abc import Callable
from typing import Any

import torch

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.checks import sides_of
from gpusolve.optimize.fused import Samples
from gpusolve.optimize.fused.samples import rows_of
from gpusolve.optimize.gradients import attach_gradients, check_differentiable
from gpusolve.optimize.sensitivity import Influence, Predict
from gpusolve.optimize.settings import Settings
from gpusolve.optimize.single import Fitted, Request
from gpusolve.optimize.task import has_tracked
from gpusolve.runtime import as_tensor, load
from gpusolve.solver import as_loss


def requires_grad(*values: Any) -> bool:
    return torch.is_grad_enabled() and has_tracked(*values)


def influence_of(settings: Settings) -> Influence | None:
    def influence(residuals: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        flat = residuals.detach().double().contiguous()
        if callable(settings.loss):
            _, slopes, curvatures = (
                torch.from_numpy(settings.loss_rows(flat.numpy(force=True).ravel()))
                .to(flat)
                .view(3, *flat.shape)
            )
            return slopes * flat, curvatures
        pulls, curvatures = torch.empty_like(flat), torch.empty_like(flat)
        code, count = as_loss(settings.loss, None).code, flat.numel()
        load("optimize/influence.h", flat.device).influence(
            count, code, settings.f_scale**2, count, flat, pulls, curvatures
        )
        return pulls, curvatures

    return None if settings.loss == "linear" else influence


def predictor_of(samples: Samples) -> Predict:
    """A sample that is missing may have inputs that are not finite. Another sample's stand in for them."""
    model = samples.model

    def filled(values: torch.Tensor) -> torch.Tensor:
        if samples.observed is None or not values.is_floating_point() or not (is_bad := values.isnan()).any():
            return values
        first_good = values.detach().gather(2, is_bad.byte().argmin(2, keepdim=True))
        return torch.where(is_bad, first_good, values)

    def predict(parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        inputs = [filled(rows_of(each, rows).to(parameters.device)) for each in model.inputs]
        return model.evaluate(parameters, inputs).expand(len(rows), samples.residual_count)

    return predict


def with_gradients(
    predict: Predict,
    x: torch.Tensor,
    cost: torch.Tensor,
    is_solved: torch.Tensor,
    settings: Settings,
    **given: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`given` has the observations, sigmas and bounds of `attach_gradients`, on any device."""
    here = {name: None if part is None else part.to(x) for name, part in given.items()}
    return attach_gradients(predict, x, cost, is_solved, influence=influence_of(settings), **here)


def refuse_gradients() -> ValueError:
    return ValueError(
        "A tensor requires a gradient, but the function can neither be traced nor run on such tensors. "
        "Write it in torch, or solve under torch.no_grad()."
    )


def with_gradients_of_one(
    request: Request, fitted: Fitted, x: torch.Tensor, cost: torch.Tensor, bounds: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    task, caller, sides = request.task, fitted.caller, sides_of(bounds)
    if not torch.is_grad_enabled():
        return x, cost
    is_asked = requires_grad(task.arguments, task.observed, task.sigma, sides)
    samples, function = fitted.samples, caller and caller.with_tensors
    if not (samples or function):
        samples = (
            task._replace(whitening=None).traced(len(x), "double")
            if is_asked or (caller and caller.holds_gradients)
            else None
        )
    if not (
        is_asked
        or requires_grad(samples and samples.tensors)
        or (function and function(x.clone()).requires_grad)
    ):
        if caller and caller.holds_gradients and not function:
            raise refuse_gradients()
        return x, cost

    is_solved = torch.tensor([fitted.solution.stop == codes.CONVERGED], device=x.device)
    lower, upper = (as_tensor(side, "bounds").to(x).expand(1, len(x)) for side in sides)
    observed, sigma = task.as_rows()
    if samples:
        predict = predictor_of(samples)
    elif function:
        predict = _from_function(function, 1 if observed is None else observed.shape[1])
        check_differentiable(predict, x[None], is_solved, lower=lower, upper=upper)
    else:
        raise refuse_gradients()
    if task.whitening and observed is not None:
        predict, observed, sigma = (
            _whitened(predict, observed.to(x), as_tensor(task.sigma, "sigma").to(x)),
            None,
            None,
        )
    given = {"observed": observed, "sigma": sigma, "lower": lower, "upper": upper}
    x, cost = with_gradients(predict, x[None], cost[None], is_solved, request.settings, **given)
    return x[0], cost[0]


def _from_function(function: Callable[[torch.Tensor], torch.Tensor], count: int) -> Predict:
    def predict(parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        values = function(parameters[0].clone()).reshape(1, -1)
        return values.expand(1, max(count, values.shape[1]))

    return predict


def _whitened(predict: Predict, observed: torch.Tensor, covariance: torch.Tensor) -> Predict:
    factor = torch.linalg.cholesky(covariance)
    return lambda *arguments: (
        torch.linalg.solve_triangular(factor, (predict(*arguments) - observed).T, upper=False).T
    )
