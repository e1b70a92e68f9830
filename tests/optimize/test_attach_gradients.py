"""Implicit gradients on their own, with SciPy as the solver and differences of its solves as the truth."""

import math

import numpy as np
import pytest
import scipy.optimize
import torch

from gpusolve.optimize import gradients
from gpusolve.optimize.gradients import attach_gradients, check_differentiable

INFLUENCES = {
    "linear": None,
    "cauchy": lambda r: (r / (1 + r**2), (1 - r**2) / (1 + r**2) ** 2),
    "huber": lambda r: (r.clamp(-1, 1), (r.abs() <= 1).to(r)),
}


def decay(p, t):
    return p[:, :1] * torch.exp(-p[:, 1:2] * t) + p[:, 2:]


def tensor(values, device="cpu"):
    return torch.tensor(np.array(values), dtype=torch.float64, device=device)


def decay_data(items=2, samples=12):
    random = np.random.default_rng(0)
    t = tensor([np.linspace(0, 4, samples)])
    y = decay(tensor([[2, 1.3, 0.5]]), t) + tensor(random.normal(0, 0.1, (items, samples)))
    y[:, 5] += 0.6
    return {
        "t": t,
        "y": y,
        "sigma": tensor(random.uniform(0.1, 0.2, (1, samples))),
        "lower": tensor([[-np.inf] * 3]),
        "upper": tensor([[np.inf] * 3]),
    }


def solve(model, start, data, loss="linear"):
    """Each item's parameters and cost. SciPy finds the minimum, and a root of the gradient polishes it."""
    t, lower, upper, sigma = data["t"], data["lower"][0].numpy(), data["upper"][0].numpy(), data["sigma"][0]
    results = []
    for y in data["y"]:

        def residuals(p, y=y):
            return ((model(p[None], t)[0] - y) / sigma)[y.isfinite() & sigma.isfinite()]

        def fit(p, **options):
            return scipy.optimize.least_squares(lambda p: residuals(tensor(p)), p, loss=loss, **options)

        rough = fit(np.clip(start, lower, upper), bounds=(lower, upper), method="dogbox", x_scale="jac")
        x, is_free = rough.x, rough.active_mask == 0

        def gradient(free, x=x, is_free=is_free):
            x[is_free] = free
            p = tensor(x).requires_grad_()
            r = residuals(p)
            psi = r if loss == "linear" else INFLUENCES[loss](r)[0]
            return torch.autograd.grad(r, p, psi)[0].numpy()[is_free]

        x[is_free] = scipy.optimize.root(gradient, x[is_free], tol=1e-14).x
        results.append([*x, fit(x, max_nfev=1).cost])
    return tensor(results)


def attach(model, solution, data, device, loss="linear", is_solved=None):
    """The joined parameters and cost with their gradients, and the leaves that these reach."""
    leaves = {name: value.to(device, copy=True).requires_grad_() for name, value in data.items()}
    solution = solution.to(device)
    x, cost = attach_gradients(
        lambda p, rows: model(p, leaves["t"]),
        solution[:, :-1],
        solution[:, -1],
        torch.tensor([True] * len(solution) if is_solved is None else is_solved, device=device),
        observed=leaves["y"],
        sigma=leaves["sigma"],
        lower=leaves["lower"],
        upper=leaves["upper"],
        influence=INFLUENCES[loss],
    )
    joined = torch.cat([x, cost[:, None]], dim=1)
    assert torch.equal(joined.view(torch.int64), solution.view(torch.int64))
    return joined, leaves


def pull_back(joined, leaves, weights):
    found = torch.autograd.grad(joined, list(leaves.values()), weights.to(joined), materialize_grads=True)
    return {name: gradient.cpu() for name, gradient in zip(leaves, found, strict=True)}


def assert_matches_differences(model, start, data, device, loss="linear", names=None):
    solution = solve(model, start, data, loss)
    random = np.random.default_rng(1)
    weights = tensor(random.normal(size=solution.shape)) / torch.where(solution == 0, 1, solution)
    found = pull_back(*attach(model, solution, data, device, loss), weights)
    for name in names or data:
        step = 1e-5 * tensor(random.normal(size=data[name].shape)) * data[name].nan_to_num(0, 0, 0)
        ahead, behind = (solve(model, start, data | {name: data[name] + s}, loss) for s in (step, -step))
        expected = (weights * (ahead - behind)).sum() / 2
        assert float((found[name] * step).sum()) == pytest.approx(float(expected), rel=1e-5, abs=1e-13), name
    return solution, found


@pytest.mark.parametrize("loss", INFLUENCES)
@pytest.mark.parametrize("bounded", [False, True])
def test_gradients_are_those_of_the_solve(device, loss, bounded):
    data = decay_data()
    if bounded:
        data["lower"][0, 1], data["upper"][0, 0] = 1.7, 10
    solution, found = assert_matches_differences(decay, [2, 1, 0.5], data, device, loss)
    assert bool((solution[:, 1] == 1.7).all()) == bounded == bool(found["lower"].any())


@pytest.mark.parametrize(("value", "pressed", "idle"), [(0.5, "upper", "lower"), (2.5, "lower", "upper")])
def test_equal_bounds_pass_the_gradient_once(device, value, pressed, idle):
    data = decay_data()
    data[pressed][0, 1] = value
    solution, expected = assert_matches_differences(decay, [2, 1, 0.5], data, device, names=[pressed])
    data[idle][0, 1] = value
    weights = tensor(np.random.default_rng(1).normal(size=solution.shape)) / solution
    torch.testing.assert_close(pull_back(*attach(decay, solution, data, device), weights), expected)


def test_parameters_of_very_different_sizes(device):
    data, units = decay_data(), tensor([1e12, 1e-9, 1])
    solution = solve(decay, [2, 1, 0.5], data)
    scale, weights = torch.cat([units, tensor([1])]), torch.ones_like(solution)
    expected = pull_back(*attach(decay, solution, data, device), weights)
    joined, leaves = attach(lambda p, t: decay(p / units.to(p), t), solution * scale, data, device)
    torch.testing.assert_close(pull_back(joined, leaves, weights / scale), expected)


def test_missing_samples_get_zero(device):
    data = decay_data()
    data["y"][0, 3], data["sigma"][0, 7] = math.nan, math.inf
    solution = solve(decay, [2, 1, 0.5], decay_data())
    found = pull_back(*attach(decay, solution, data, device), torch.ones_like(solution))
    assert all(gradient.isfinite().all() for gradient in found.values())
    assert found["y"][0, 3] == found["y"][1, 7] == found["sigma"][0, 7] == found["t"][0, 7] == 0
    alone = {name: value[:1] for name, value in data.items()}
    is_present = torch.tensor([k not in (3, 7) for k in range(12)])
    alone |= {name: alone[name][:, is_present] for name in ("t", "y", "sigma")}
    expected = pull_back(*attach(decay, solution[:1], alone, device), torch.ones(1, 4))
    torch.testing.assert_close(found["y"][:1, is_present], expected["y"])


@pytest.mark.parametrize("is_solved", [[False, True], [False, False]])
def test_a_failed_item_gets_zero_and_spoils_nothing(device, is_solved):
    data = decay_data()
    solution, weights = solve(decay, [2, 1, 0.5], data), torch.ones(2, 4)
    expected = pull_back(*attach(decay, solution, data, device), weights * torch.tensor(is_solved)[:, None])
    solution[0], weights[0], data["y"][0] = math.nan, math.nan, math.inf
    joined, leaves = attach(decay, solution, data, device, is_solved=is_solved)
    joined.backward(weights.to(joined))
    torch.testing.assert_close({name: leaf.grad.cpu() for name, leaf in leaves.items()}, expected)


@pytest.mark.parametrize("combine", [torch.add, torch.mul])
def test_open_directions_get_zero_and_the_rest_is_right(device, combine):
    def redundant(p, t):
        return combine(p[:, :1], p[:, 1:2]) * t + p[:, 3:]

    data = decay_data(items=1) | {"lower": tensor([[-np.inf]]), "upper": tensor([[np.inf]])}
    design = torch.stack([data["t"][0], torch.ones(12)], dim=1) / data["sigma"].T
    by_y = torch.linalg.pinv(design) / data["sigma"]
    slope, offset = by_y @ data["y"][0]
    # As a solver leaves it: not quite at the minimum.
    second = (slope - 2 if combine is torch.add else slope / 2) * (1 + 1e-9)
    joined, leaves = attach(redundant, tensor([[2, second, 7, offset, 1]]), data, device)

    def gradient(value):
        return torch.autograd.grad(value, leaves["y"], retain_graph=True)[0][0].cpu()

    a, b, unused, d, _ = joined[0]
    torch.testing.assert_close(gradient(combine(a, b)), by_y[0])
    torch.testing.assert_close(gradient(d), by_y[1])
    assert not gradient(unused).any()
    assert gradient(a - b if combine is torch.add else (a / b).abs().log()).abs().max() < 1e-7


def test_a_rate_without_an_amplitude_gets_zero(device):
    data = decay_data(items=1) | {"y": torch.full((1, 12), 3.0, dtype=torch.float64)}
    found = pull_back(*attach(decay, tensor([[1e-18, 1, 3, 0]]), data, device), tensor([[0, 1, 0, 0]]))
    assert not found["y"].any()


def test_an_ill_conditioned_fit_keeps_its_weak_directions(device):
    design = tensor(np.vander(np.linspace(1, 2, 40), 9), device)
    y = torch.sin(3 * design[:, -2])[None].requires_grad_()
    q, r = torch.linalg.qr(design)
    by_y = torch.linalg.solve_triangular(r, q.T, upper=True)
    is_solved = torch.ones(1, dtype=torch.bool)
    x, _ = attach_gradients(lambda p, _: p @ design.T, y.detach() @ by_y.T, q[0, :1], is_solved, observed=y)
    assert torch.linalg.cond(design / design.norm(dim=0)) > 1e8
    for value, expected in ((x[0, 0], by_y[0]), (x[0] @ design[3], q @ q[3])):
        found = torch.autograd.grad(value, y, retain_graph=True)[0][0]
        assert (found - expected).norm() < 1e-5 * expected.norm()


def test_a_minimum_that_only_the_second_order_term_determines(device):
    centre = tensor([[1, 2]], device).requires_grad_()

    def bowl(p, rows):
        return 1 + (p - centre).square().sum(1, keepdim=True)

    x, _ = attach_gradients(bowl, centre.detach(), tensor([0.5], device), torch.tensor([True]))
    (x * tensor([3, 4], device)).sum().backward()
    torch.testing.assert_close(centre.grad, tensor([[3, 4]], device))


def test_a_power_law_with_a_sample_at_zero(device):
    def power(p, t):
        return p[:, :1] * t ** p[:, 1:2] + p[:, 2:]

    assert_matches_differences(power, [-1, 0.5, 2.5], decay_data(), device, names=["y", "sigma"])


def test_a_root_at_its_bound(device):
    def root(p, t):
        return p[:, :1].sqrt() * t + p[:, 1:]

    data = decay_data(items=1) | {"lower": tensor([[0, -np.inf]]), "upper": tensor([[np.inf] * 2])}
    shares = data["sigma"] ** -2 / (data["sigma"] ** -2).sum()
    solution = tensor([[0, (shares * data["y"]).sum(), 1]])
    found = pull_back(*attach(root, solution, data, device), tensor([[1, 1, 0]]))
    torch.testing.assert_close(found["y"], shares)


def test_an_item_without_a_derivative_is_named_and_spoils_nothing(device):
    def root(p, t):
        return (p * t[:, 1:2]).sqrt() + 0 * t

    data = decay_data() | {"lower": tensor([[-np.inf]]), "upper": tensor([[np.inf]])}
    with pytest.warns(RuntimeWarning, match="no finite derivative .* 1 fits"):
        found = pull_back(*attach(root, tensor([[0, 1], [2, 1]]), data, device), torch.ones(2, 2))
    assert found["t"].isfinite().all() and found["y"][1].all() and not found["y"][0].any()


def test_chunks_give_the_same_gradient_and_keep_no_graph(device, monkeypatch):
    data = decay_data(items=7, samples=200)
    data["lower"][0, 1] = 1.3
    solution, is_solved = solve(decay, [2, 1, 0.5], data), [True, True, False, False, True, False, True]
    weights = torch.ones_like(solution)
    expected = pull_back(*attach(decay, solution, data, device, "cauchy", is_solved), weights)
    monkeypatch.setattr(gradients, "_CHUNK_ENTRIES", 1300)
    calls = []

    def counted(p, t):
        calls.append(len(p))
        return decay(p, t)

    joined, leaves = attach(counted, solution, data, device, "cauchy", is_solved)
    assert max(calls) == 2
    calls.clear()
    torch.testing.assert_close(pull_back(joined, leaves, weights), expected)
    assert sum(calls) == sum(is_solved)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_model_that_changes_before_backward_is_right_or_refused(device, monkeypatch, chunked):
    data, factor = decay_data(), 1.0
    solution, weights = solve(decay, [2, 1, 0.5], data), torch.ones(2, 4)
    expected = pull_back(*attach(decay, solution, data, device), weights)
    if chunked:
        monkeypatch.setattr(gradients, "_CHUNK_ENTRIES", 1)
    joined, leaves = attach(lambda p, t: decay(p, factor * t), solution, data, device)
    factor = 1.001
    if chunked:
        with pytest.raises(RuntimeError, match="changed since the fit"):
            pull_back(joined, leaves, weights)
    else:
        torch.testing.assert_close(pull_back(joined, leaves, weights), expected)


def test_a_second_derivative_is_refused(device):
    data = decay_data()
    joined, leaves = attach(decay, solve(decay, [2, 1, 0.5], data), data, device)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(joined.sum(), leaves["t"], create_graph=True)


def test_nothing_is_attached_where_nothing_needs_it(device):
    x, cost, t = tensor([[2, 1, 0]], device), tensor([1], device), tensor([[0, 1, 2]], device)
    assert attach_gradients(lambda p, _: decay(p, t), x, cost, torch.tensor([True]))[0] is x


def test_a_half_detached_model_is_refused(device):
    x, t = tensor([[2, 1, 1e-17], [math.nan] * 3], device), tensor([[0, 1, 2, 3]], device)
    is_solved = torch.tensor([True, False])
    check_differentiable(lambda p, _: decay(p, t), x, is_solved, lower=x[:1])
    check_differentiable(lambda p, _: decay(p.float(), t.float()), x, is_solved)
    with pytest.raises(ValueError, match="depends on parameter 1"):
        check_differentiable(lambda p, _: decay(p, t) + 0.01 * p[:, 1:2].detach(), x, is_solved)
