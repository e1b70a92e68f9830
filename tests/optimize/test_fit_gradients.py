"""Gradients through the public functions, against differences of their own solves."""

import math

import numpy as np
import pytest
import torch

import gpusolve as gs

pytestmark = pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")

START = [2.0, 1.8, 0.5]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "precision": "double"}


def decay(t, a, b, c):
    return a * torch.exp(-b * t) + c


def branching(t, a, b, c):
    return decay(t, a, b, c) if a > 0 else c + 0 * t


@pytest.fixture
def data(device):
    random = np.random.default_rng(0)
    t = np.linspace(0, 4, 16)
    y = 2 * np.exp(-1.3 * t) + 0.5 + random.normal(0, 0.1, (3, 16))
    y[:, 5] += 0.6
    arrays = {"t": t, "y": y, "sigma": random.uniform(0.1, 0.2, 16), "lower": np.array([-9, 1.7, -9])}
    return {name: torch.tensor(array, device=device, requires_grad=True) for name, array in arrays.items()}


def assert_matches_differences(solve, data):
    random = np.random.default_rng(1)

    def like(value):
        return torch.tensor(random.normal(size=value.shape)).to(value)

    result = solve(**data)
    weights = like(result)
    found = torch.autograd.grad(result, list(data.values()), weights, materialize_grads=True)
    assert any(gradient.any() for gradient in found)
    with torch.no_grad():
        torch.testing.assert_close(result, solve(**data), rtol=1e-7, atol=0)
        for (name, value), gradient in zip(data.items(), found, strict=True):
            step = 1e-4 * like(value) * value.nan_to_num()
            ahead, behind = (solve(**data | {name: value + each}) for each in (step, -step))
            expected = float((weights * (ahead - behind)).sum() / 2)
            assert float((gradient * step).sum()) == pytest.approx(expected, rel=2e-3, abs=2e-8), name


def joined(result):
    return torch.cat([result.x, result.cost[..., None]], dim=-1)


@pytest.mark.parametrize("model", [decay, branching])
@pytest.mark.parametrize("loss", ["linear", "huber", "soft_l1", "cauchy", "arctan"])
def test_one_curve(data, model, loss):
    def solve(t, y, sigma, lower):
        return gs.curve_fit(model, t, y[0], START, sigma, bounds=(lower, 9), loss=loss, f_scale=2, **TIGHT)[0]

    assert_matches_differences(solve, data)


def test_a_model_in_numpy_with_correlated_errors(data):
    def solve(t, y, sigma, lower):
        covariance = sigma * sigma[:, None] * torch.exp(-3 * (t - t[:, None]).abs())
        return gs.curve_fit(lambda t, a, b, c: a * np.exp(-b * t) + c, t, y[0], START, covariance, **TIGHT)[0]

    assert_matches_differences(solve, data)


@pytest.mark.parametrize("model", [decay, branching])
def test_tensors_in_a_closure_and_a_callable_loss(data, model):
    def cauchy(z):
        return np.stack([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])

    def solve(t, y, sigma, lower):
        start = t.new_tensor(START)
        return joined(
            gs.least_squares(lambda p: (model(t, *p) - y[0]) / sigma, start, loss=cauchy, f_scale=2, **TIGHT)
        )

    assert_matches_differences(solve, data)


@pytest.mark.parametrize("model", [decay, branching])
def test_a_batch_of_curves_with_a_missing_sample(data, model):
    data["y"].detach()[1, 3] = math.nan

    def solve(t, y, sigma, lower):
        return joined(
            gs.curve_fit_batch(model, t, y, START, sigma, bounds=(lower, 9), loss="cauchy", **TIGHT)
        )

    assert_matches_differences(solve, data)


@pytest.mark.parametrize("model", [decay, branching])
def test_a_batch_of_residuals(data, model):
    def solve(t, y, sigma, lower):
        starts = t.new_tensor([START] * 3)
        return joined(
            gs.least_squares_batch(lambda p, y: (model(t, *p) - y) / sigma, starts, args=(y,), **TIGHT)
        )

    assert_matches_differences(solve, data)


@pytest.mark.parametrize("model", [decay, branching])
def test_a_failed_item_spoils_nothing(data, model):
    t, y = data["t"], data["y"]
    expected = torch.autograd.grad(gs.curve_fit_batch(model, t, y[1:], START).x.square().sum(), [t, y])
    y.detach()[0] = math.nan
    result = gs.curve_fit_batch(model, t, y, START)
    assert result.success.tolist() == [False, True, True]
    torch.testing.assert_close(torch.autograd.grad(result.x.square().sum(), [t, y]), expected)


def test_a_half_detached_model_is_refused(data):
    with pytest.raises(ValueError, match="Autograd misses"):
        gs.curve_fit(lambda t, a, b, c: decay(t, a, float(b), c), data["t"], data["y"][0], START)


@pytest.mark.parametrize("fit", [gs.curve_fit, gs.curve_fit_batch])
@pytest.mark.parametrize("library", [np, torch])
def test_torchs_gradcheck_passes_under_the_defaults(device, fit, library):
    x = torch.linspace(0, 4, 12, dtype=torch.float64, device=device)
    y = 2 * torch.exp(-1.3 * x) + 0.5 + 0.2 * torch.sin(40 * x)

    def solution(x, y):
        found = fit(lambda x, a, b, c: a * library.exp(-b * x) + c, x, y)
        return found[0] if fit is gs.curve_fit else found.x

    assert torch.autograd.gradcheck(solution, (x.requires_grad_(), y.requires_grad_()))
