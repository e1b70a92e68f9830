"""Real arrays and numbers that meet a traced value."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from gpusolve import TraceError
from gpusolve.optimize.tracing import Data, trace_model
from tests.optimize.tracing.held import check, compiled, evaluated, shared

RATE = 0.3


def test_s8_arrays_and_numbers_are_read_at_every_trace_without_a_new_source(device, monkeypatch):
    def decay(p, gain):
        return gain * p[0] * np.exp(-(p[1] + RATE) * t) * scale - y

    rng, sources = np.random.default_rng(0), set()
    for samples, scale in [(1, 3.0), (2, 0.25), (40, 2.0), (41, np.float32(7.5))]:  # noqa: B007
        t, y = rng.random((2, samples))
        monkeypatch.setitem(globals(), "RATE", rng.random())
        sources.add(check(decay, [1.5, 0.5], [rng.random()], device).source)
    assert len(sources) == 1


@dataclasses.dataclass(frozen=True)
class Experiment:
    t: Any

    def __call__(self, p, gain=1.5):
        return gain * np.sin(p[0] * self.t)


class Record(NamedTuple):
    t: Any


def test_arrays_are_found_in_objects():
    t = np.linspace(0, 1, 500)
    experiment, record = Experiment(t), Record(t)
    for function in (experiment, functools.partial(experiment.__call__, gain=2.5), lambda p: p[0] * record.t):
        assert t.ctypes.data in [read.data_ptr() for read in check(function, [1.5], compiles=False).inputs]


def test_tensors_stay_where_they_are_and_keep_their_history(device):
    t = torch.rand(50, device=device)
    y = torch.rand(50, 2, dtype=torch.float64, device=device, requires_grad=True)
    model = trace_model(lambda p: p[0] * torch.exp(-p[1] * t) - 2 * y[:, 1], 2, [])
    assert (model.inputs[0].data_ptr(), model.inputs[0].dtype) == (t.data_ptr(), t.dtype)
    model.evaluate(torch.ones(1, 2, device=device), model.inputs).sum().backward()
    assert y.grad.tolist() == [[0, -2]] * 50


def test_gradients_reach_the_data_through_its_statistics_and_unrolled_calls():
    x = torch.rand(2, 4, dtype=torch.float64, requires_grad=True)
    matrix = torch.eye(4, dtype=torch.float64).add(0.1).requires_grad_()

    def function(p, x):
        return torch.linalg.solve(matrix, p[0] * (x - x.mean()) / x.max())

    model, parameters = trace_model(function, 1, [Data(x, True)]), torch.tensor([[2.0], [3.0]]).double()
    found = torch.autograd.grad(model.evaluate(parameters, model.inputs).square().sum(), (x, matrix))
    total = sum(function(p, row).square().sum() for p, row in zip(parameters, x, strict=True))
    torch.testing.assert_close(found, torch.autograd.grad(total, (x, matrix)))


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12),
        np.arange(12, dtype=">i2"),
        np.arange(12) % 2 == 0,
        np.arange(24.0)[::-2],
        np.broadcast_to(2.5, 12),
        np.asfortranarray(np.arange(12.0).reshape(3, 4)),
        np.array(2.5),
        list(range(12)),
    ],
)
def test_an_array_may_have_any_type_and_layout(array):
    check(lambda p: p[:1] * array, [1.5])


def test_an_array_that_the_function_reuses_is_read_as_it_was():
    t = np.linspace(1, 2, 300)

    def series(p):
        power, total = np.ones_like(t), np.ones_like(t)
        for coefficient in p:
            total -= coefficient * power
            power *= t
        return total

    assert check(series, [1, 2, 3]).samples == 300


@pytest.mark.parametrize("library", [np, torch])
def test_a_real_array_of_the_functions_own_takes_an_operator_in_place(library):
    t = library.linspace(1, 2, 300, dtype=library.float64)

    def total(p):
        y = t * 2
        y -= p[0] * t
        z = t + 1
        z /= p[1]
        y *= z
        return y

    assert check(total, [1, 2], is_tensor=library is torch).samples == 300


def test_the_functions_zeros_may_be_meant_for_plain_numbers():
    def weighted(p):
        weights = np.zeros(1000)
        weights[10:900] = 2
        return p[0] * np.sort(weights)

    assert check(weighted, [1.5]).samples == 1000


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_each_sample_may_pick_its_parameter(convert, device):
    groups = convert(np.random.default_rng(0).integers(-3, 3, 1000))
    assert check(lambda p: p[1:][groups] ** 2 + p[0], [1, 2, 3, 4], (), device).samples == 1000
    with pytest.raises(TraceError, match="out of bounds"):
        trace_model(lambda p: p[groups], 2, [])


def test_written_numbers_are_literals_and_divisions_by_parameters_are_hoisted():
    model = trace_model(lambda p, x: np.exp(-0.37 * (x - p[0]) ** 2 / p[1]) / 3, 2, [shared(np.ones(9))])
    assert len(model.inputs) == 1
    assert "T(0.37)" in model.source
    divisions = [line for line in model.source.splitlines() if " / " in line]
    assert len(divisions) == 2  # one in each function
    assert all("= T(1.0) /" in line for line in divisions)


def test_a_division_before_a_jump_is_rounded_as_in_the_function(device):
    model = trace_model(lambda p, x: np.floor(x / p[0]) + (x / p[1] >= 1), 2, [shared([49.0, 98.0])])
    assert compiled(model, np.array([[49.0, 49.0]]), device)[0].tolist() == [[2, 3]]


def test_hoisting_keeps_slopes_within_single_precision(device):
    x = np.array([1e-11, 2e-11])
    model = trace_model(lambda p, x: np.exp(-(x**2) / (2 * p[0] ** 2)), 1, [shared(x)])
    single, double = (
        compiled(model, np.array([[1e-11]]), device, t)[1] for t in (torch.float32, torch.float64)
    )
    np.testing.assert_allclose(single, double, rtol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: np.where(x > 0, np.log(p[0] * x) * p[1], p[1] ** 2),
        lambda p, x: np.where(
            x > 0, np.where(x > 1, np.sqrt(p[0] * (x - 1)), p[1] / x), np.arccosh(2 - p[0] * x)
        ),
        lambda p, x: np.exp(-((abs(x) / p[0]) ** (p[1] / 4))),
        lambda p, x: (
            np.sqrt((p[0] * x) ** 2) + np.hypot(p[0] * x, p[1] * x) + np.arctan2(p[0] * x, p[1] * x**2)
        ),
    ],
)
def test_evaluate_has_the_kernels_slopes_at_untaken_branches_and_singular_points(function, device):
    model, parameters = trace_model(function, 2, [shared([-1.0, 0.0, 0.5, 2.0])]), np.array([[1.5, 2.0]])
    for found, expected in zip(
        *(run(model, parameters, device) for run in (evaluated, compiled)), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12, equal_nan=False)
    point = torch.tensor(parameters, device=device, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda p: model.evaluate(p, model.inputs), point)


def test_masked_arrays_and_complex_numbers_are_refused():
    for array in (np.ma.masked_less(np.arange(3.0), 1), np.ones(3, complex), torch.ones(3) * 1j, 1j):
        with pytest.raises(TraceError):
            trace_model(lambda p, array: p[0] * array, 1, [array])
