"""Holds a traced model to the plain function."""

import math

import numpy as np
import torch

from gpusolve.optimize.tracing import Data, trace_model
from gpusolve.runtime import choose_device, load
from tests.solver.tracing.compiled import HEADER


def shared(array, is_tensor=False):
    return Data(torch.as_tensor(array)[None], is_tensor)


def of_item(argument, item):
    """What a plain call receives."""
    if isinstance(argument, Data):
        values = argument.values[item % len(argument.values)].detach()
        return values.clone() if argument.is_tensor else values.numpy(force=True).copy()
    if isinstance(argument, dict):
        return {key: of_item(value, item) for key, value in argument.items()}
    return type(argument)(of_item(a, item) for a in argument) if type(argument) in (tuple, list) else argument


def plainly(function, parameters, arguments, is_tensor=False):
    """The results (items, *shape), and their Jacobians (items, elements, count) by a fourth-order stencil."""

    def call(item, point):
        result = function(
            torch.tensor(point) if is_tensor else point.copy(), *of_item(tuple(arguments), item)
        )
        return np.array(result.numpy(force=True) if torch.is_tensor(result) else result, float)

    step, jacobians = 1e-4, []
    for item, point in enumerate(parameters):
        moved = [
            [call(item, point + k * step * axis).ravel() for k in (-2, -1, 1, 2)]
            for axis in np.eye(len(point))
        ]
        jacobians.append((np.array([1, -8, 8, -1]) @ np.array(moved) / (12 * step)).T)
    return np.array([call(item, point) for item, point in enumerate(parameters)]), np.array(jacobians)


def compiled(model, parameters, device, dtype=torch.float64):
    """The source's results (items, elements) and Jacobians (items, elements, count)."""
    device, (items, count) = choose_device(device, [], False), parameters.shape
    parts = [torch.tensor(parameters)[:, :, None], *model.inputs]
    rows = torch.cat([part.detach().to(device, dtype).expand(items, -1, model.samples) for part in parts], 1)
    shapes = [(model.size,), (model.size,), (count, model.size)]
    outputs = [rows.new_full((items, model.samples, *shape), np.nan) for shape in shapes]
    total = items * model.samples
    load(HEADER, device, Source=model.source, Real=dtype).evaluate(
        total, rows.mT.contiguous(), *outputs, total
    )
    values, residuals, jacobians = (output.numpy(force=True) for output in outputs)
    tolerance = 1e3 * torch.finfo(dtype).eps
    np.testing.assert_allclose(values, residuals, rtol=tolerance, atol=tolerance)
    places = np.add.outer(
        np.arange(model.samples) * model.strides[1], np.arange(model.size) * model.strides[0]
    )
    assert sorted(places.flat) == list(range(model.size * model.samples))
    order = np.argsort(places.ravel())
    return residuals.reshape(items, -1)[:, order], jacobians.mT.reshape(items, -1, count)[:, order]


def evaluated(model, parameters, device):
    """The same from `evaluate` and autograd. The Jacobian comes from differentiating twice."""
    points = torch.tensor(parameters, device=device, requires_grad=True)
    values = model.evaluate(points, model.inputs)
    weights = torch.zeros_like(values, requires_grad=True)
    (slopes,) = torch.autograd.grad((values * weights).sum() + (0 * points).sum(), points, create_graph=True)
    slopes = slopes + 0 * weights.sum()
    columns = [torch.autograd.grad(column.sum(), weights, retain_graph=True)[0] for column in slopes.T]
    return values.numpy(force=True), torch.stack(columns, 2).numpy(force=True)


def check(function, parameters, arguments=(), device="cpu", *, is_tensor=False, compiles=True):
    """Returns the model."""
    parameters = np.atleast_2d(np.asarray(parameters, float))
    model = trace_model(function, parameters.shape[1], arguments)
    values, jacobians = plainly(function, parameters, arguments, is_tensor)
    assert model.shape == values.shape[1:]
    assert model.size * model.samples == math.prod(model.shape)
    for tensor in model.inputs:
        assert tensor.shape[0] in (1, len(parameters))
        assert tensor.shape[2:] in ((1,), (model.samples,))
    for run in (evaluated, compiled) if compiles else (evaluated,):
        found = run(model, parameters, device)
        expected = values.reshape(len(values), -1)
        np.testing.assert_allclose(found[0], expected, rtol=1e-11, atol=1e-11, equal_nan=False)
        np.testing.assert_allclose(found[1], jacobians, rtol=1e-6, atol=1e-6, equal_nan=False)
    return model
