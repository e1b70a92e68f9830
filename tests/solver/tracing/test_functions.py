"""Each expression runs on stand-ins and on plain numbers. One kernel holds them all, to compile once."""

import copy
import math

import numpy as np
import pytest
import scipy.special
import torch

from gpusolve.solver.tracing import where
from tests.solver.tracing.compiled import by_differences, flat, parameter, plain, run

MATRIX = np.array([[2.0, -1, 0.5], [0.3, 1.5, 1], [-1, 0.2, 3]])
TENSOR = torch.tensor(MATRIX)
UNARY = (
    "sqrt cbrt sin cos tan sinh cosh tanh exp exp2 expm1 log log1p log2 log10 arcsin arccos arctan arcsinh "
    "arctanh square reciprocal sinc deg2rad rad2deg"
)


def assigned(x, m):
    y = x.copy()
    y[0], y[1:] = x[2] * 2, x[:2]
    y[1:] *= x[0]
    y += 1
    y **= 2
    view = y[::-1]
    view[0] = 5
    y[y > 4.5] = x[1]
    out = np.zeros_like(x, shape=(2, 3))
    out[0, 1], out[1] = x[0], y
    total = 0
    for value in x:
        total += value * m[0, 0]
    return y, out, total


def assigned_by_torch(x, m):
    y = x.clone()
    y[0] = x[1] * TENSOR[0, 0]
    y[1:] = TENSOR[0, :2]
    y *= x
    y += TENSOR[1]
    z = x.new_zeros(2, 2)
    z[0, 1] = x[0]
    return y, z


NUMPY = [
    *[lambda x, m, name=name: getattr(np, name)(x[0]) for name in UNARY.split()],
    lambda x, m: (1 + x, 2 - x[0], 3 / x, -x, +x[0], abs(x), x / 3, x[0] * m[0], m[0] / x[1], x * [1, 2, 3]),
    lambda x, m: (x**2, x[0] ** -3, x[0] ** 1.5, x[0] ** -0.5, x[0] ** 0.3, 2**x, x[0] ** x[1], x**0, x**7),
    lambda x, m: (x % 0.3, x % -0.3, 5 % x[0], x // 0.3, x[2] % x[0], np.fmod(x, 0.3), np.mod(x, x[0] + 1)),
    lambda x, m: (np.floor(x * 3), np.ceil(x * 3), np.round(x, 1), round(x[0] * 3), np.sign(x), np.trunc(x)),
    lambda x, m: (np.float32(0.1) * x[0], np.int64(3) - x, x[0] * np.array(2.0), True * x[0], x * math.pi),
    lambda x, m: (np.arctan2(x[0], x[1]), np.hypot(x, 2), np.arccosh(x[2]), np.logaddexp(x, x[0] * 2)),
    lambda x, m: (scipy.special.erf(x), scipy.special.erfc(x[0]), scipy.special.expit(x), np.copysign(x, -1)),
    lambda x, m: (scipy.special.ndtr(x), scipy.special.logit(x[0]), scipy.special.xlogy(x, x[2])),
    lambda x, m: (
        np.minimum(x, 0.5),
        np.maximum(0, x),
        np.clip(x, -0.1, 1),
        x.clip(min=0),
        np.fmax(x, np.nan),
    ),
    lambda x, m: (x.max(), np.min(x * m, axis=0), np.max(x * m), x[0].clip(0, 1), np.heaviside(x, 0.5)),
    lambda x, m: (x > 0, (x > 0) * x, (x > 0) & (x < 1), ~(x[0] < 0) | (x[1] == 2), (x != 0) ^ (x >= 1)),
    lambda x, m: (np.any(x > 1), (x > 0).all(), np.sum(x > 0), (x <= 0).astype(float), np.isfinite(x)),
    lambda x, m: (where(x > 0, x, x**2), np.where(x[0] > 1, 0, x), np.where(MATRIX[0] > 0, x, 1)),
    lambda x, m: (np.select([x < 0, x < 1], [x, 2 * x], x**2), np.interp(x, [0, 1, 2], [1, 3, -1])),
    lambda x, m: (x @ x, m @ x, x @ MATRIX, MATRIX @ x, np.dot(x, x), x.dot(m), m.T @ x, np.vecdot(x, x)),
    lambda x, m: (np.cross(x, m[0]), np.cross([0, 0, 1], x), np.outer(x, x), np.trace(x * m), np.diag(x)),
    lambda x, m: (np.einsum("i,ij,j", x, m, x), np.einsum("ij,j->i", MATRIX, x), np.kron(x[:2], x[1:])),
    lambda x, m: (x.sum(), sum(x), np.mean(x), np.prod(x), (x * m).sum(axis=0, keepdims=True), x[0].sum()),
    lambda x, m: (
        (x * m).mean(1),
        np.cumsum(x),
        np.diff(x),
        np.var(x),
        np.std(x),
        np.average(x, weights=[1, 2, 3]),
    ),
    lambda x, m: (np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x * m), np.linalg.norm(x, np.inf)),
    lambda x, m: (np.linalg.norm(x * m, axis=1), np.linalg.norm(x, 3), np.linalg.norm([x[0], 2.0])),
    lambda x, m: (np.linalg.solve(m + np.diag(x), x), np.linalg.det(x * m), np.linalg.inv(x * m)),
    lambda x, m: (np.linalg.solve(MATRIX, x), np.linalg.cholesky(np.outer(x, x) + np.eye(3))),
    lambda x, m: np.linalg.inv(np.array([[0, x[0]], [x[1], 1]]) * x[2]),
    lambda x, m: np.linalg.det(np.eye(5)[::-1] * x[2] + np.diag(np.concatenate([x, [1, 2]]))),
    lambda x, m: (np.stack([x, m[0]], axis=1), np.hstack([x, x[0], 1]), np.vstack([x, m]), np.r_[x, 1, x[0]]),
    lambda x, m: (np.append(x, 1), np.concatenate((x, [x[0]])), np.block([[m, x[:, None]]]), np.roll(x, 1)),
    lambda x, m: (x.reshape(3, 1) * x, (x * m).T, (x * m).transpose(1, 0), x[[2, 0]], x[..., -1], x[0][None]),
    lambda x, m: (
        np.zeros_like(x) + x,
        np.ones_like(x),
        np.full_like(x, x[0]),
        np.tile(x, 2),
        np.repeat(x, 2),
    ),
    lambda x, m: (
        np.polyval([1, -2, 3], x),
        np.polyval(x, m[0, 0]),
        np.polynomial.polynomial.polyval(x[0], x),
    ),
    lambda x, m: (np.sin(np.array([x[0], x[1]])), np.linalg.norm(np.array([x[0], 1.0])), np.asarray(x) @ m),
    lambda x, m: (
        np.array([[np.cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), 1]]) @ x[1:] + np.array([x, x])[0, :2]
    ),
    lambda x, m: (np.sqrt(np.stack([x[0], 4.0])), np.exp(np.zeros_like(x)), np.atleast_1d(x[0]), len(x)),
    lambda x, m: (copy.deepcopy(x), copy.copy(x[0]), x.tolist(), np.isclose(x, 0.3), np.flip(x), x.size),
    lambda x, m: np.nan_to_num(x + np.array([0, np.nan, np.inf]), nan=2, posinf=3),
    assigned,
]
TORCH = [
    lambda x, m: (torch.sin(x), x.cos(), x[0].exp(), torch.atan2(x[0], x[1]), x.abs().sqrt(), x.pow(3)),
    lambda x, m: (torch.sigmoid(x), torch.erf(x), torch.special.erfc(x), torch.relu(x), x[0].rsqrt()),
    lambda x, m: (
        TENSOR @ x,
        x @ TENSOR,
        TENSOR[0] * x,
        x - TENSOR[0],
        TENSOR[0, 0] - x[0],
        TENSOR[0, 0] ** x,
    ),
    lambda x, m: (TENSOR[0] / x, x[0] / TENSOR[0], TENSOR[0] > x, x < TENSOR[0], x[0] * TENSOR[0, 0].float()),
    lambda x, m: (torch.stack([x[0], x[1]]), torch.cat([x, TENSOR[0]]), torch.stack([x, x * x], dim=1)),
    lambda x, m: (
        torch.where(x > 0, x, 0.0),
        torch.clamp(x, min=0),
        x.clamp(-0.1, 1),
        torch.maximum(x, m[0]),
    ),
    lambda x, m: (torch.max(x), torch.min(x, m[0]), torch.max(x * m, dim=0).values, (x * m).min(dim=1)[0]),
    lambda x, m: ((x * m).sum(dim=0), torch.mean(x * m, 1, keepdim=True), torch.prod(x), (x * m).amax(1)),
    lambda x, m: (
        torch.sum(x * m, 1, True) * x,
        (x * m).mean(0, True),
        torch.cumsum(x, 0),
        torch.flip(x, [0]),
    ),
    lambda x, m: (
        x.norm(),
        torch.norm(x),
        torch.linalg.norm(x * m, dim=1),
        torch.linalg.vector_norm(x, ord=1),
    ),
    lambda x, m: (torch.dot(x, x), torch.linalg.cross(x, m[0]), torch.outer(x, x), torch.trace(x * m)),
    lambda x, m: (torch.einsum("ij,j->i", m, x), torch.mv(m, x), torch.diag(x), torch.linalg.det(x * m)),
    lambda x, m: (torch.linalg.solve(m, x), torch.inverse(x * m), torch.nn.functional.normalize(x, dim=0)),
    lambda x, m: (x.unsqueeze(1) * x, x.view(3, 1), (x * m).t(), (x * m).transpose(0, 1), (x * m).mT),
    lambda x, m: (
        x[0].unsqueeze(0),
        x.unbind(),
        x.double(),
        x.to(torch.float64),
        torch.zeros_like(x),
        x.numel(),
    ),
    lambda x, m: (torch.nn.functional.softplus(x), x.expand(2, 3), (x * m).permute(1, 0), x[None].squeeze(0)),
    lambda x, m: (x.expand(2, -1), torch.softmax(x, 0), torch.logsumexp(x, 0), torch.lerp(x, m[0], 0.3)),
    lambda x, m: (torch.max(x * m, 0)[0], torch.linalg.cross(x * m, m), torch.cross(x * m, m, dim=0)),
    lambda x, m: torch.nn.functional.linear(x, TENSOR, m[0]),
    assigned_by_torch,
]
ARGUMENTS = [parameter(3), plain(3, 3)]
INPUTS = [np.array([[0.32, -0.71, 1.43], [0.83, 0.44, 2.27]]), np.array([MATRIX, MATRIX[::-1] * 0.9])]


@pytest.mark.parametrize(
    ("expressions", "convert"), [(NUMPY, np.asarray), (TORCH, torch.tensor)], ids=["numpy", "torch"]
)
def test_values_and_derivatives_match_the_library(device, expressions, convert):
    values, jacobians = run(lambda x, m: [each(x, m) for each in expressions], ARGUMENTS, INPUTS, device)
    start = 0
    for each in expressions:

        def on_numbers(x, m, each=each):
            return flat(each(convert(x), convert(m)))

        expected, slopes = by_differences(on_numbers, ARGUMENTS, INPUTS, step=1e-4)
        part, line = slice(start, start + expected.shape[1]), f"line {each.__code__.co_firstlineno}"
        np.testing.assert_allclose(
            values[:, part], expected, rtol=1e-12, atol=1e-13, err_msg=line, equal_nan=False
        )
        np.testing.assert_allclose(
            jacobians[:, part], slopes, rtol=1e-8, atol=1e-8, err_msg=line, equal_nan=False
        )
        start = part.stop
    assert start == values.shape[1]


def test_where_on_plain_numbers():
    np.testing.assert_array_equal(where([True, False], [1, 2], 0.1), [1, 0.1])
    chosen = where(TENSOR[0] > 0, TENSOR[0], 0.1)
    assert chosen.dtype == torch.float64
    assert chosen.tolist() == [2, 0.1, 0.5]
