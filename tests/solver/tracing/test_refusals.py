import contextlib
import functools
import inspect
import itertools
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import torch
from scipy.spatial.transform import Rotation

from gpusolve.solver.manifolds import SE2, SE3, SO3
from gpusolve.solver.tracing import TraceError, trace
from tests.solver.tracing.compiled import parameter, plain

VECTOR = (parameter(3),)
TABLE = np.arange(5.0)

LINES = [
    (lambda x: x if x[0] > 0 else -x, "gs.where"),
    (lambda x: x[0] > 0 and x[1], "&, |"),
    (lambda x: 0 < x[0] < 1, "&, |"),
    (lambda x: max(x[0], 0), "np.maximum"),
    (lambda x: sorted(x), "gs.where"),
    (lambda x: np.sort(x), "numpy.sort is not supported"),
    (lambda x: np.argmax(x), "numpy.argmax is not supported"),
    (lambda x: x if np.allclose(x, 0) else 2 * x, "allclose is not supported"),
    (lambda x: np.maximum(np.array([x[0], x[1]]), 0), "np.stack"),
    (lambda x: np.sin(np.array([x[0], 1.0])), "np.stack"),
    (lambda x: np.linalg.inv(np.array([[x[0], 1], [2, x[1]]])), "np.stack"),
    (lambda x: np.isnan(np.array([x[0], x[1]])), "np.stack"),
    (lambda x: math.sin(x[0]), "np.sin"),
    (lambda x: float(x[0]), "float()"),
    (lambda x: x[0].item(), ".item()"),
    (lambda x: np.array(x, dtype=float), "dtype=float"),
    (lambda x: np.array([x[0], x[1]], dtype=np.float64), "dtype=float"),
    (lambda x: int(x[0]), "np.floor"),
    (lambda x: TABLE[x[0]], "one row per block"),
    (lambda x: [1, 2][x[0]], "one row per block"),
    (lambda x: {1: 2}[x[0]], "one row per block"),
    (lambda x: x[x > 0], "mask"),
    (lambda x: torch.ones(3)[x[0]], "one row per block"),
    (lambda x: np.zeros(3).__setitem__(0, x[0]), "np.zeros"),
    (lambda x: np.zeros(3).__setitem__(slice(None), x), "np.zeros"),
    (lambda x: np.zeros(3).__iadd__(x), "a = a + b"),
    (lambda x: torch.zeros(3).__setitem__(0, x[0]), "torch.stack"),
    (lambda x: torch.zeros(3).__iadd__(x), "a = a + b"),
    (lambda x: torch.tensor([x[0], x[1]]), "torch.stack"),
    (lambda x: torch.as_tensor(x), "torch.stack"),
    (lambda x: torch.eye(3, dtype=x.dtype) @ x, "Leave out dtype"),
    (lambda x: Rotation.from_rotvec(x).as_matrix(), "gs.SO3()"),
    (lambda x: scipy.linalg.expm(np.diag(x)), "SciPy"),
    (lambda x: scipy.special.gamma(x), "gamma is not supported"),
    (lambda x: np.linalg.svd(np.diag(x))[1], "numpy.linalg.svd is not supported"),
    (lambda x: np.linalg.norm(np.diag(x), 2), "matrix norm"),
    (lambda x: torch.fft.fft(x), "fft is not supported"),
    (lambda x: x.detach(), "detach is not supported"),
    (lambda x: x.std(), "std() is not supported"),
    (lambda x: np.diag(x).max(0), "axis=... or dim="),
    (lambda x: x * 1j, "real number"),
    (lambda x: x[5], "IndexError"),
    (lambda x: x + np.ones(2), "broadcast"),
    (lambda x: SE3().exp(x), "tangent must have the shape (6,)"),
    (lambda x: SE2().exp(x) @ SO3().exp(x), "cannot be multiplied"),
    (lambda x: SO3().exp(np.eye(3)) @ x, "one element at a time"),
    (lambda x: SO3().exp(x), ".log()"),
    (lambda x: SE2().exp(x)[:2], ".translation"),
    (lambda x: None, "returns None"),
    (lambda x: [], "empty"),
    (lambda x: {"x": x}, "returns a dict"),
    (lambda x, y: x, "missing 1 required"),
]


@pytest.mark.parametrize(("function", "advice"), LINES, ids=lambda case: getattr(case, "__name__", case))
def test_s8_a_refusal_names_the_line_and_the_remedy(function, advice):
    with pytest.raises(TraceError) as caught:
        trace(function, VECTOR)
    place, text, said = str(caught.value).split("\n", 2)
    assert place.endswith(f"{__file__}, line {function.__code__.co_firstlineno}:")
    assert text.strip() == inspect.getsource(function).strip()
    assert advice in said


def test_the_line_is_the_innermost_of_the_users():
    def helper(value):
        while value > 1:
            value = value / 2
        return value

    with pytest.raises(TraceError, match="while value > 1:"):
        trace(lambda x: helper(x[0]), VECTOR)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: max(x),
        lambda x: math.exp(x[0]),
        lambda x: np.linalg.eigvalsh(np.diag(x)),
        lambda x: np.linalg.inv(np.array([[x[0], 1], [2, x[1]]])),
        lambda x: torch.tensor([x[0]]),
        lambda x: x.detach(),
        lambda x: scipy.linalg.inv(np.diag(x)),
    ],
)
def test_s8_a_swallowed_refusal_still_stands(attempt):
    def residual(x):
        with contextlib.suppress(Exception):
            return attempt(x)
        return x

    with pytest.raises(TraceError):
        trace(residual, VECTOR)


@pytest.mark.parametrize("use", [lambda old, x: old, lambda old, x: old + x, lambda old, x: np.sin(old)])
def test_s8_a_value_from_an_earlier_trace_is_refused(use):
    kept = []
    trace(lambda x: kept.append(x) or x, VECTOR)
    with pytest.raises(TraceError, match="earlier call"):
        trace(lambda x: use(kept[0], x), VECTOR)
    with pytest.raises(TraceError, match="earlier call"):
        kept[0] * 2


def test_s8_an_element_from_an_earlier_trace_is_refused():
    kept = []
    trace(lambda pose: kept.append(pose) or pose.log(), (parameter(SE3()),))
    with pytest.raises(TraceError, match="earlier call"):
        trace(lambda pose: (pose @ kept[0]).log(), (parameter(SE3()),))


def test_s8_random_numbers_and_counters_are_refused():
    rng, counter = np.random.default_rng(0), itertools.count()
    noisy = functools.partial(lambda x, scale: x + scale * rng.normal(), scale=2)
    for residual in (noisy, lambda x: x[next(counter) % 3] * 1.75):
        for _ in range(3):
            with pytest.raises(TraceError, match="random numbers or a counter"):
                trace(residual, VECTOR)


def test_a_residual_that_is_too_large_is_refused():
    def endless(x):
        while True:
            x = np.sin(x)

    times = np.linspace(0, 1, 10_000)
    for residual, arguments in [
        (lambda x: x[0] * np.exp(x[1] * times), VECTOR),
        (lambda x, data: x[0] - data, (parameter(3), plain(10**7))),
        (lambda x: x, (parameter(1000),)),
        (endless, VECTOR),
    ]:
        with pytest.raises(TraceError, match="Split it into blocks"):
            trace(residual, arguments)
