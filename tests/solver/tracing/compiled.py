"""Runs generated code, and the references that it is held to."""

from pathlib import Path

import numpy as np
import torch

from gpusolve.runtime import choose_device, load
from gpusolve.solver.manifolds import Euclidean
from gpusolve.solver.tracing import Argument, trace

HEADER = str(Path(__file__).with_name("rows.h"))


def parameter(manifold):
    manifold = Euclidean(manifold) if isinstance(manifold, int) else manifold
    return Argument((manifold.stored_size,), manifold, True)


def measured(manifold):
    return Argument((manifold.stored_size,), manifold, False)


def plain(*shape):
    return Argument(shape, None, False)


def run(function, arguments, inputs, device, dtype=torch.float64):
    """Residuals (n, m) and Jacobians (n, m, tangent), for one array of n rows per argument."""
    traced, device = trace(function, tuple(arguments)), choose_device(device, [], False)
    count, tangent = len(inputs[0]), sum(a.manifold.tangent_size for a in arguments if a.is_parameter)
    rows = torch.tensor(np.hstack([np.reshape(x, (count, -1)) for x in inputs]), dtype=dtype, device=device)
    shapes = (count, traced.size), (count, traced.size), (count, tangent, traced.size)
    outputs = [rows.new_full(shape, np.nan) for shape in shapes]
    load(HEADER, device, Source=traced.source, Real=dtype).evaluate(count, rows.contiguous(), *outputs, count)
    values, residuals, jacobians = (output.numpy(force=True) for output in outputs)
    tolerance = 1e3 * torch.finfo(dtype).eps
    np.testing.assert_allclose(values, residuals, rtol=tolerance, atol=tolerance)
    return residuals, jacobians.mT


def flat(result):
    parts = result if isinstance(result, list | tuple) else [result]
    return np.concatenate([flat(p) if isinstance(p, list | tuple) else np.ravel(p) for p in parts]).astype(
        float
    )


def by_differences(function, arguments, inputs, step=1e-3):
    """The same from calling the function on numbers, with a stencil of the fourth order along `plus`."""

    def call(rows):
        pairs = zip(arguments, rows, strict=True)
        return flat(
            function(*[a.manifold.presented(x.copy(), None) if a.manifold else x.copy() for a, x in pairs])
        )

    residuals, jacobians = [], []
    for rows in zip(*inputs, strict=True):
        columns = []
        for at, (_, manifold, is_parameter) in enumerate(arguments):
            for axis in np.eye(manifold.tangent_size) if is_parameter else ():
                moved = manifold.plus(rows[at], np.outer([-2, -1, 1, 2], step * axis))
                samples = [call([*rows[:at], x, *rows[at + 1 :]]) for x in moved]
                columns.append(np.array([1, -8, 8, -1]) @ samples / (12 * step))
        residuals.append(call(rows))
        jacobians.append(np.transpose(columns))
    return np.array(residuals), np.array(jacobians)


def check(function, arguments, inputs, device, tolerance=1e-8, step=1e-3):
    residuals, jacobians = run(function, arguments, inputs, device)
    expected_residuals, expected_jacobians = by_differences(function, arguments, inputs, step)
    np.testing.assert_allclose(residuals, expected_residuals, rtol=1e-12, atol=1e-12, equal_nan=False)
    np.testing.assert_allclose(jacobians, expected_jacobians, rtol=tolerance, atol=tolerance, equal_nan=False)
