"""A function is traced rightly or not at all."""

import contextlib
import inspect
import math

import numpy as np
import pytest
import scipy.stats
import torch

import gpusolve as gs
from gpusolve.optimize.tracing import Data, trace_model
from tests.optimize.tracing.held import check, shared


def catches(p, x):
    try:
        return math.exp(p[0]) * x
    except TypeError:
        return x


def suppresses(p, x):
    with contextlib.suppress(Exception):
        return float(p[0]) * x
    return x


def shifts_data(p, x):
    x -= 1
    return p[0] * x


def shifts_view_of_data(p, x):
    view = x[::2]
    view -= p[0]
    return x


def clamps_parameters(p, x):
    p[0] = abs(p[0])
    return p[0] * x


def aliases_ones(p, x):
    y = alias = np.ones(len(x))
    y += p[0] * x
    return alias


def views_ones(p, x):
    y = np.ones(len(x))
    view = y[:]
    y += p[0] * x
    return view


def views_torch_ones(p, x):
    y = torch.ones(len(x))
    view = y[:]
    y += p[0] * x
    return view


def writes_to_out(p, x):
    y = np.ones(len(x))
    np.add(y, p[0] * x, out=y)
    return y


def writes_under_a_view(p, x):
    y = p[0] * x
    view = y.reshape(-1, 1)
    y += 1
    return view


def writes_through_a_view(p, x):
    y = p[0] * x
    view = np.flip(y)
    view += 1
    return y


def fills(p, x):
    y = p[0] * x
    y.fill(1)
    return y


def copies_to(p, x):
    y = p[0] * x
    np.copyto(y, x)
    return y


def aliases_a_tensors_element(p, x):
    total = first = torch.exp(p[0])
    total += 1
    return first * x


def truncates(p, x):
    y = np.zeros_like(np.arange(len(x)) * (x > 0))
    y[:] = p[0] * x
    return y


@pytest.mark.parametrize(
    "function",
    [
        *(catches, suppresses, shifts_data, shifts_view_of_data, clamps_parameters, aliases_ones, views_ones),
        *(views_torch_ones, writes_to_out, writes_under_a_view, writes_through_a_view, fills, copies_to),
        *(aliases_a_tensors_element, truncates),
        lambda p, x: p[0] * x if isinstance(x, np.ndarray) else x,
        lambda p, x: p[0] * x if type(p) is np.ndarray else x,
        lambda p, x: p[0] * x if np.isscalar(p[0]) else x,
        lambda p, x: p[0] * x if hasattr(x, "flags") else x,
        lambda p, x: p[0] * x + np.random.normal(size=len(x)),
        lambda p, x: p[0] * x + torch.randn(len(x)),
        lambda p, x: p[0] * x if p[0] > 0 else x,
        lambda p, x: math.gamma(p[0]) * x,
        lambda p, x: abs(np.sqrt((p[0] - x).astype(complex))),
        lambda p, x: np.sort(p[0] * x),
        lambda p, x: x[x > p[0]],
        lambda p, x: scipy.stats.norm.pdf(x, p[0]),
        lambda p, x: gs.SO2().exp(p[0]).log() * x,
        lambda p, x: (p[0] * x).detach(),
        lambda p, x: (p[:, None] * x).transpose(0, 1),
        lambda p, x: p[0] * x + np.ones(4),
        lambda p, x: p[2] * x,
        lambda p, x: None,
        lambda p, x: x[:0],
    ],
)
@pytest.mark.parametrize("items", [1, 2])
def test_s8_what_a_kernel_would_get_wrong_is_refused(function, items):
    values = torch.ones(items, 6, dtype=torch.float64)
    with pytest.raises(gs.TraceError) as caught:
        trace_model(function, 2, [Data(values)])
    assert f"{__file__}, line" in str(caught.value)
    assert str(caught.value).split("\n")[1].strip() in inspect.getsource(function)
    assert (values == 1).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: np.cumsum(p[0] * x),
        lambda p, x: x ** p[0] / np.sum(x ** p[0]),
        lambda p, x: np.convolve(p[0] * x, [1, 1]),
        lambda p, x: [p[0] * value for value in x],
        lambda p, x: [p[0] * x[at] for at in range(len(x))],
        lambda p, x: np.concatenate([p[0] * x, p[:1]]),
    ],
)
def test_what_mixes_many_samples_is_refused_without_reading_them(function):
    with pytest.raises(gs.TraceError, match="mixes the samples"):
        trace_model(function, 2, [Data(torch.empty(2, 10**10, device="meta"))])


def test_a_function_too_long_to_compile_is_refused():
    def long(p, x, steps):
        for _ in range(steps):
            x = np.sin(p[0] * x + p[1])
        return x

    for samples, steps in [(1000, 400), (1000, 10**9), (200, 10)]:
        with pytest.raises(gs.TraceError):
            trace_model(
                lambda p, x, steps: np.cumsum(long(p, x, steps)), 2, [shared(np.ones(samples)), steps]
            )


def test_short_integers_wrap_as_they_do_in_numpy():
    counts = np.array([[1, 200, 3]], np.uint8)
    check(lambda p, x: p[0] * (x - 2), [1.5], [Data(torch.tensor(counts))], compiles=False)
    with pytest.raises(gs.TraceError, match="integer"):
        trace_model(lambda p, x: p[0] * (x - 2), 1, [Data(torch.tensor(counts).expand(2, 3))])
