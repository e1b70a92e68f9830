import random

import numpy as np
import pytest
import torch

from gpusolve.solver.tracing import where
from tests.solver.tracing.compiled import parameter, plain, run

# Operations of three operands, for a library `n` and its way to `choose` between two functions' results.
# Each is smooth where it is taken, and several are NaN where they are not.
OPERATIONS = [
    lambda n, choose, a, b, c: a + b,
    lambda n, choose, a, b, c: -a - b,
    lambda n, choose, a, b, c: a * -b,
    lambda n, choose, a, b, c: 0.5 * (2 * a) - 0 * b + c / -4,
    lambda n, choose, a, b, c: a / (1 + b * b),
    lambda n, choose, a, b, c: n.sin(-a) * n.cos(-b),
    lambda n, choose, a, b, c: n.tanh(a) ** 3,
    lambda n, choose, a, b, c: n.exp(-(a**2)),
    lambda n, choose, a, b, c: n.arctan2(a, 1 + abs(b)),
    lambda n, choose, a, b, c: n.hypot(a, 2 + n.sin(b)),
    lambda n, choose, a, b, c: (2 + n.sin(a)) ** n.cos(b),
    lambda n, choose, a, b, c: n.maximum(a, b + 0.37),
    lambda n, choose, a, b, c: choose(a > 0.1, lambda: n.sqrt(a), lambda: b),
    lambda n, choose, a, b, c: choose(a < 0.2, lambda: c * b, lambda: n.log(a) * b),
    lambda n, choose, a, b, c: choose((a > 0.3) & ~(b > 0.1), lambda: n.sqrt(a) * c, lambda: a),
    lambda n, choose, a, b, c: choose(
        abs(a) < 0.9, lambda: choose(a > 0.1, lambda: n.log(a) * n.arcsin(a), lambda: b), lambda: c
    ),
]


def program(seed, outputs, library, choose, values):
    rng, values = random.Random(seed), list(values)
    for _ in range(150):
        operands = [rng.choice(values[-12:] if rng.random() < 0.6 else values) for _ in range(3)]
        values.append(rng.choice(OPERATIONS)(library, choose, *operands))
    return [sum(values[-60 + k :: outputs]) for k in range(outputs)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("size", "outputs"), [(1, 12), (18, 2), (4, 4)], ids=["forward", "reverse", "either"]
)
def test_random_programs_match_autograd(device, seed, size, outputs):
    def traced(x, data):
        return program(seed, outputs, np, lambda test, a, b: where(test, a(), b()), [*x, *data])

    def branching(x, data):
        return torch.stack(
            program(seed, outputs, torch, lambda test, a, b: a() if test else b(), [*x, *data])
        )

    rng = np.random.default_rng(seed)
    inputs = [rng.normal(size=(6, size)), rng.normal(size=(6, 2))]
    values, jacobians = run(traced, [parameter(size), plain(2)], inputs, device)
    for x, data, value, jacobian in zip(*map(torch.tensor, inputs), values, jacobians, strict=True):
        np.testing.assert_allclose(value, branching(x, data), rtol=1e-10, atol=1e-10, equal_nan=False)
        expected = torch.autograd.functional.jacobian(branching, (x, data))[0]
        np.testing.assert_allclose(jacobian, expected, rtol=1e-9, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_derivatives_at_zero(device, dtype):
    def residual(x, zero):
        return (
            np.linalg.norm(x),
            np.sqrt(x[0] ** 2 + x[1] ** 2),
            np.hypot(x[0], x[1]),
            np.arctan2(x[0], x[1]),
            abs(x[0]),
            x[0] ** 1.5 + x[0] ** 2.3 + x[1] ** (2 + zero),
            zero ** (x[0] + 1) + (zero / (x[0] + 1)) ** (x[1] + 0.3) + np.sqrt(zero * x[0]),
            np.arccos(np.cos(x[0])),
            np.sinc(x[0]) - 1,
            torch.sigmoid(x[0] - 1e4),
            np.maximum(0, x[0]) + np.clip(x[1], 0, 1),
            np.sqrt(x[0]),
        )

    (values,), (jacobian,) = run(
        residual, [parameter(2), plain()], [np.zeros((1, 2)), np.zeros(1)], device, dtype
    )
    np.testing.assert_array_equal(values, 0)
    np.testing.assert_array_equal(jacobian[:-2], 0)
    np.testing.assert_array_equal(jacobian[-2], 1)
    assert 1e6 < jacobian[-1, 0] < np.inf


def test_constants_are_exact_and_nan_passes_through(device):
    constants = [0.1, -1 / 3, 5e-324, 1.7e308, np.inf, -np.inf, np.nan]

    def residual(x):
        return constants, np.minimum(x, 1), np.maximum(1, x), np.sign(x), np.fmin(x, 1)

    (values,), _ = run(residual, [parameter(1)], [np.full((1, 1), np.nan)], device)
    np.testing.assert_array_equal(values, [*constants, np.nan, np.nan, np.nan, 1])
