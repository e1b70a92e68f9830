import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpusolve.optimize.autograd import Probe

pytestmark = pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")


def tensor(values, device="cpu"):
    return torch.tensor(values, dtype=torch.float64, device=device)


def autograd_jacobian(function, start, *bounds):
    probe = Probe(function, start.device, *(side.cpu().numpy() for side in bounds))
    if probe.is_whole(start.cpu().numpy()):
        return lambda x: tensor(probe.checked_jacobian(x.cpu().numpy()), x.device)


def times(p):
    return torch.linspace(0, 3, 20, dtype=p.dtype, device=p.device)


def decay(p):
    return p[0] * torch.exp(-p[1] * times(p)) + p[2]


def in_place(p):
    p *= 2
    return decay(p)


class OnceDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(context, p):
        return 2 * p

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        return 2 * gradient


WHOLE = {
    "tall": decay,
    "wide": lambda p: decay(p)[3:5],
    "branch": lambda p: decay(p) if p[0].item() > 0 else -decay(p),
    "kink": lambda p: decay(p.relu()) + p[2].abs(),
    "single": lambda p: decay(p.float()),
    "single inside": lambda p: decay(p.float()).double() - 100,
    "unused": lambda p: p[0] * times(p),
    "in place": in_place,
    "far peak": lambda p: p[0] * torch.exp(-((times(p) + 1e9 - 1e9 * p[1]) ** 2)) + p[2],
}
HIDDEN = {
    "float": lambda p: p[0] * torch.exp(-float(p[1]) * times(p)) + p[2],
    "math": lambda p: decay(p) + math.cos(p[1]),
    "item": lambda p: decay(p) + p[0].item() * p[1].item(),
    "detach": lambda p: decay(p) + 1e-3 * p[2].detach(),
    "numpy": lambda p: decay(p) + np.sin(p.cpu().numpy()).sum(),
    "rebuilt": lambda p: tensor([p[0], p[1] * p[2]], p.device),
    "beside a large term": lambda p: 1e8 * p[0] * times(p) + 1e-2 * p[1].detach(),
    "single": lambda p: decay(p.float()) + 0.1 * p[2].detach().float(),
    "once differentiable": lambda p: decay(OnceDifferentiable.apply(p)),
    "no derivative at a sample": lambda p: (p[0] * times(p)).sqrt(),
}
STARTS = [[2, 1, 0.5], [0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("start", STARTS)
def test_the_jacobian_is_autograds(device, name, start):
    function, x = WHOLE[name], tensor([1.5, 1, 0.3], device)
    with torch.no_grad():
        found = autograd_jacobian(function, tensor(start, device))(x)
    expected = torch.autograd.functional.jacobian(lambda p: function(p.clone()), x).double()
    torch.testing.assert_close(found, expected, rtol=1e-6 if "single" in name else 1e-13, atol=0)
    assert x.tolist() == [1.5, 1, 0.3]


@pytest.mark.parametrize("name", HIDDEN)
@pytest.mark.parametrize("start", STARTS)
def test_a_hidden_dependence_is_found(device, name, start):
    assert autograd_jacobian(HIDDEN[name], tensor(start, device)) is None


@given(st.lists(st.integers(-12, 12), min_size=3, max_size=3), st.sampled_from([None, 0, 1, 2]))
def test_the_verdict_does_not_depend_on_units(powers, hidden):
    units = 10 ** tensor(powers)

    def function(p):
        return decay(p / units) + (0 if hidden is None else float(p[hidden] / units[hidden]) / 50)

    assert (autograd_jacobian(function, tensor([2, 1, 0.5]) * units) is None) == (hidden is not None)


def test_a_hidden_penalty_that_wakes_later_is_differenced(device):
    jacobian = autograd_jacobian(lambda p: decay(p) + max(p[0].item() - 5, 0), tensor([2, 1, 0], device))
    x = tensor([6, 1, 0], device)
    expected = torch.autograd.functional.jacobian(lambda p: decay(p) + p[0], x)
    torch.testing.assert_close(jacobian(x), expected)


def test_one_hidden_parameter_among_many(device):
    x = torch.linspace(1, 2, 300, dtype=torch.float64, device=device)
    assert autograd_jacobian(lambda p: (p**2).sum()[None] + p[123].detach(), x) is None


def test_a_module_keeps_its_gradients_and_a_jacobian_takes_three_calls(device):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(50, 4), torch.nn.Tanh()).to(device, torch.float64)
    calls, x = [], torch.ones(50, dtype=torch.float64, device=device)
    network.register_forward_hook(lambda *_: calls.append(1))
    jacobian = autograd_jacobian(network, x)
    calls.clear()
    found = jacobian(x)
    assert len(calls) == 3 and not found.requires_grad and network[0].weight.grad is None
    torch.testing.assert_close(found, torch.autograd.functional.jacobian(network, x))


def test_the_function_is_only_called_inside_its_bounds(device):
    lower, upper = tensor([0, 1, -1], device), tensor([5, 1, 0], device)

    def guarded(p):
        assert ((lower <= p) & (p <= upper)).all()
        return decay(p)

    x = tensor([0, 1, 0], device)
    found = autograd_jacobian(guarded, x, lower, upper)(x)
    torch.testing.assert_close(found, torch.autograd.functional.jacobian(decay, x))
