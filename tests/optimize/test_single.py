"""One fit: SciPy's arguments, tensors, and the choice between calling and tracing."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from scipy.sparse.linalg import aslinearoperator

import gpusolve as gs
from gpusolve.optimize.called import systems
from gpusolve.runtime import load
from tests.bundles import project
from tests.optimize.curves import START, TIGHT, X, assert_same_fit, by_scipy, decay, decays

LONG = np.linspace(0, 4, 200_003)


def torch_decay(x, a, b, c):
    return a * torch.exp(-b * x) + c


def test_a_small_fit_compiles_nothing():
    y = decays()
    gs.curve_fit(decay, X, y, START)
    modules = load.cache_info().misses
    *_, details, _, _ = gs.curve_fit(lambda x, a, b: a / (1 + b * x), X[:50], y[:50], full_output=True)
    assert (details["derivatives"], details["device"]) == ("differences", "cpu")
    assert load.cache_info().misses == modules


@settings(max_examples=150)
@given(seed=st.integers(0, 10**6), n=st.sampled_from([1, 2, 5, 12, 40]), is_sparse=st.booleans())
def test_random_bounded_linear_problems_reach_the_minimum(seed, n, is_sparse):
    rng = np.random.default_rng(seed)
    matrix = (rng.normal(size=(2 * n + 3, n)) + rng.normal(size=(2 * n + 3, 1))) * 10.0 ** rng.uniform(
        -2, 2, n
    )
    side = 10 * rng.normal(size=len(matrix))
    lower, upper = np.where(
        rng.random((2, n)) < 0.3, [[-np.inf], [np.inf]], np.sort(rng.normal(size=(2, n)), 0)
    )
    jac = (lambda x: sparse.csr_array(matrix)) if is_sparse else "2-point"
    found = gs.least_squares(lambda x: matrix @ x - side, np.zeros(n).clip(lower, upper), jac, (lower, upper))
    expected = optimize.lsq_linear(matrix, side, (lower, upper), "bvls", tol=1e-14, max_iter=1000)
    assert found.success and found.cost == pytest.approx(expected.cost, rel=1e-9)
    assert found.active_mask.tolist() == expected.active_mask.tolist()


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "arctan"])
@pytest.mark.parametrize("x", [X, LONG], ids=["short", "long"])
def test_robust_fits_match_scipy(device, loss, x):
    y = decays(x=x)
    y[::7] += 1
    options = {"loss": loss, "f_scale": 0.05, "method": "trf"}
    found = gs.curve_fit(decay, x, y, by_scipy(decay, X, decays())[0], device=device, **options)
    del options["method"]
    assert_same_fit(found, by_scipy(decay, x, y, found[0] * (1 + 1e-4), **options), 1e-3)


def test_a_large_fit_is_traced_with_its_closure(device):
    y = decays(x=LONG)
    found = gs.least_squares(lambda p: decay(LONG, *p) - y, START, device=device)
    assert found.success and found.derivatives == "traced" and found.device.startswith(device)
    assert_same_fit((found.x, found.covariance), by_scipy(decay, LONG, y), 5e-3)
    a, b, _ = found.x
    np.testing.assert_allclose(found.fun, decay(LONG, *found.x) - y, atol=1e-14)
    np.testing.assert_allclose(
        found.jac, np.stack([np.exp(-b * LONG), -a * LONG * np.exp(-b * LONG), LONG**0], 1)
    )
    np.testing.assert_allclose(found.grad, found.jac.T @ found.fun, atol=1e-9)


def test_a_large_fit_with_sigma_bounds_and_a_lost_rank(device):
    y, sigma = decays(x=LONG), 1 + LONG
    bounds = ([0, 0, 0.5], [5, 5, 2])
    found = gs.curve_fit(decay, LONG, y, [1, 1, 1], sigma, True, bounds=bounds, device=device)
    assert_same_fit(
        found, by_scipy(decay, LONG, y, [1, 1, 1], sigma=sigma, absolute_sigma=True, bounds=bounds)
    )
    with pytest.warns(optimize.OptimizeWarning, match="rank 2"):
        x, _ = gs.curve_fit(lambda x, a, b, d: (a + b) * x + d, LONG, y, device=device)
    np.testing.assert_allclose([x[0] + x[1], x[2]], np.polyfit(LONG, y, 1))


def test_a_large_function_that_cannot_be_traced_is_called(device):
    seen = []

    def logged(x, a, b, c):
        seen.append(a)
        return decay(x, a, b, c)

    for f in (logged, lambda x, a, b, c: a * special.j0(b * x) + c):
        y = f(LONG, 2.0, 1.3, 0.5)
        x, _, details, *_ = gs.curve_fit(f, LONG, y, START, full_output=True, device=device)
        assert details["derivatives"] == "differences"
        np.testing.assert_allclose(x, [2, 1.3, 0.5])
    assert len(seen) > 10 and all(isinstance(a, float) for a in seen)


@pytest.mark.parametrize("x", [X, LONG], ids=["short", "long"])
@pytest.mark.parametrize("f", [decay, torch_decay])
def test_tensors_in_give_tensors_out(device, f, x):
    y = decays(x=x)
    *found, details, _, _ = gs.curve_fit(
        f, *(torch.tensor(a, device=device) for a in (x, y)), START, full_output=True
    )
    assert all(each.device.type == device for each in (*found, details["fvec"]))
    assert details["derivatives"] == ("traced" if x is LONG else "differences" if f is decay else "autograd")
    assert_same_fit([each.cpu().numpy() for each in found], by_scipy(decay, x, y), 5e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_formula_runs_in_numpy_only_if_it_means_the_same_there(device, dtype):
    x = torch.linspace(0, 1, 9, dtype=dtype, device=device)
    plain = gs.least_squares(lambda p, x: p[0] * x - 3 * x, [0.0], args=(x,))
    spread = gs.least_squares(lambda p, x: p[0] * x.std() * x - 3 * x, [0.0], args=(x,))
    assert (plain.derivatives, spread.derivatives) == ("differences", "autograd")
    assert plain.x.device == x.device and plain.x.item() == pytest.approx(3)
    assert spread.x.item() == pytest.approx(3 / x.std().item())
    bent = gs.least_squares(lambda p, x: (p[0] if p[0] < 1 else p[0].square()) * x - 4 * x, [0.0], args=(x,))
    assert bent.x.item() == pytest.approx(2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "f",
    [
        lambda p, x: p[0] * x / x.std() + p[1] - 20 * x - 10,
        lambda p, x: p[0] * x + p[1] + (p[0] - 1).clip(0, None) * x.std() - 2 * x - 1,
        lambda p, x: p[0] * x + p[1] - 2 * x - (1 if p[0] < 1 else x.max(0)[0]),
    ],
)
def test_a_formula_that_differs_from_numpy_only_later_keeps_its_meaning(f, dtype):
    x = torch.linspace(0, 1, 50, dtype=dtype)
    found = gs.least_squares(f, [0.0, 0.0], args=(x,))
    assert found.success and f(found.x, x).abs().max() < 1e-4


def test_a_tracked_tensor_in_a_later_branch_gets_its_gradient():
    x, goal = torch.linspace(0, 1, 9, dtype=torch.float64), torch.tensor(3.0, requires_grad=True)
    gs.least_squares(lambda p, x: (p[0] - (3 if p[0] < 1 else goal)) * x, [0.0], args=(x,)).x[0].backward()
    assert goal.grad == pytest.approx(1)


def test_a_function_that_keeps_its_arguments_is_only_given_tensors():
    seen = []

    def f(p, x):
        seen.append(p * 1)
        return p[0] * x - 3 * x

    gs.least_squares(f, [0.0], args=(torch.linspace(0, 1, 9),))
    assert {type(each) for each in seen} == {torch.Tensor}


def through_zero(p, x):
    return p[0] * x - 3 * x


def test_a_formula_of_tensors_takes_workers_that_pickle():
    def workers(f, points):
        return map(pickle.loads(pickle.dumps(f)), points)

    found = gs.least_squares(through_zero, [0.0], args=(torch.linspace(0, 1, 9),), workers=workers)
    assert found.x.item() == pytest.approx(3)


def broyden(x):
    return (3 - 2 * x) * x + 1 - np.pad(x[:-1], (1, 0)) - 2 * np.pad(x[1:], (0, 1))


def broyden_jacobian(x):
    return sparse.diags_array([-1, 3 - 4 * x, -2], offsets=[-1, 0, 1], shape=(len(x),) * 2)


@pytest.mark.parametrize(
    "options",
    [
        {"jac": broyden_jacobian},
        {"jac": lambda x: aslinearoperator(broyden_jacobian(x))},
        {"jac_sparsity": broyden_jacobian(np.zeros(20_000))},
    ],
    ids=["sparse", "operator", "pattern"],
)
def test_many_unknowns(options):
    calls = []
    found = gs.least_squares(lambda x: calls.append(0) or broyden(x), -np.ones(20_000), **options)
    assert found.success and found.cost < 1e-20 and len(calls) < 100


@pytest.mark.parametrize("weakness", [1, 1e-5])
def test_a_random_network_is_factorised_only_if_cg_is_slow(monkeypatch, weakness):
    rng, n, factorised = np.random.default_rng(0), 900, []
    places = np.arange(12 * n) // 3, rng.integers(n, size=12 * n)
    links = sparse.csr_array((rng.normal(size=12 * n), places), shape=(4 * n, n))
    links = links @ sparse.block_diag([[[1, 1], [0, w]] for w in weakness ** rng.random(n // 2)])
    truth, factorise = rng.normal(size=n), systems._factorise
    monkeypatch.setattr(systems, "_factorise", lambda *given: factorised.append(1) or factorise(*given))
    found = gs.least_squares(lambda x: links @ (x - truth), np.zeros(n), lambda x: links)
    assert found.success and bool(factorised) == (weakness < 1)
    np.testing.assert_allclose(found.x, truth, atol=1e-8)


def test_a_bundle_by_sparse_differences_survives_its_wild_trial_points(data):
    bundle = gs.io.read_bal(data / "bal" / "problem-49-7776-pre.txt.bz2")
    split, seen_by, seen = bundle.cameras.size, bundle.camera_index, bundle.point_index

    def errors(x):
        cameras, points = x[:split].reshape(-1, 9), x[split:].reshape(-1, 3)
        return (project(cameras, points, seen_by, seen) - bundle.pixels).ravel()

    columns = np.hstack(
        [9 * seen_by[:, None] + np.arange(9), split + 3 * seen[:, None] + np.arange(3)]
    ).repeat(2, 0)
    pattern = sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 12)))
    found = gs.least_squares(
        errors, np.append(bundle.cameras, bundle.points), jac_sparsity=pattern, ftol=1e-4
    )
    assert found.success and found.cost == pytest.approx(13344.3, rel=5e-3)


def test_more_parameters_than_the_triangle_holds():
    centres, x = np.linspace(0, 4, 40), np.linspace(0, 4, 300)

    def bumps(x, *heights):
        return np.exp(np.exp(-(((x[:, None] - centres) / 0.1) ** 2)) @ heights[:40]) + 0 * heights[40]

    y = bumps(x, *np.sin(centres), 0) + 0.01 * np.random.default_rng(0).normal(size=len(x))
    with pytest.warns(optimize.OptimizeWarning, match=r"rank 40.*\[40\]"):
        found, covariance = gs.curve_fit(bumps, x, y, np.zeros(41))
    expected = by_scipy(lambda x, *p: bumps(x, *p, 0), x, y, np.zeros(40))
    assert_same_fit((found[:40], covariance[:40, :40] * 259 / 260), expected)


@pytest.mark.parametrize(("name", "status"), [("gtol", 1), ("ftol", 2), ("xtol", 3)])
def test_a_loose_tolerance_stops_early_and_says_so(name, status):
    y = decays(noise=0.3)
    loose, full = (gs.least_squares(lambda p: decay(X, *p) - y, START, **o) for o in ({name: 0.05}, TIGHT))
    assert loose.status == status and name in loose.message and loose.nfev < full.nfev


def test_the_limit_on_evaluations_holds_for_every_descent():
    for limit in range(1, 30):
        calls = []
        found = gs.least_squares(
            lambda x, calls=calls: calls.append(0) or x[0] * x[1] - 2,
            [0, 0],
            lambda x: x[::-1],
            max_nfev=limit,
        )
        assert found.nfev <= limit and (found.cost < 1e-20 or not found.success)
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        gs.curve_fit(decay, X, decays(), START, maxfev=8)


def test_minpack_keywords_and_full_output():
    y = decays()

    def transposed(x, a, b, c):
        return [np.exp(-b * x), -a * x * np.exp(-b * x), x**0]

    expected = by_scipy(decay, X, y)
    for options in (
        {"epsfcn": 1e-16, "factor": 0.1, "diag": [1, 2, 3]},
        {"jac": transposed, "col_deriv": True},
    ):
        x, covariance, details, _, flag = gs.curve_fit(decay, X, y, START, full_output=True, **options)
        assert_same_fit((x, covariance), expected)
        triangle, jacobian = (
            np.triu(details["fjac"].T[:3]),
            np.transpose(transposed(X, *x))[:, details["ipvt"]],
        )
        np.testing.assert_allclose(triangle.T @ triangle, jacobian.T @ jacobian, rtol=1e-6)
        assert flag == 1 and abs(details["qtf"]).max() < 1e-5


def test_verbose_prints_each_step_and_the_end(capsys):
    found = gs.least_squares(lambda x: np.exp(x) - 2, 3.0, verbose=2)
    heading, *steps, message, _ = capsys.readouterr().out.splitlines()
    costs = [float(step.split()[2]) for step in steps]
    assert "Cost" in heading and message == found.message and len(costs) > 3 and costs == sorted(costs)[::-1]


def test_a_function_may_change_its_argument_reuse_its_result_and_fit_within_a_fit():
    y, result = decays(), np.empty(len(X))

    def fun(p):
        result[:] = decay(X, *p) - y + gs.least_squares(lambda q: decay(X, *q) - y, START).cost * 0
        p[:] = np.nan
        return result

    start = np.array(START)
    np.testing.assert_allclose(gs.least_squares(fun, start).x, by_scipy(decay, X, y)[0], rtol=1e-6)
    assert start.tolist() == START


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ydata": X[:-1]}, r"f returns shape \(64,\), but ydata has shape \(63,\)"),
        ({"ydata": X[:, None] * [1, 1]}, "ydata has shape"),
        ({"ydata": X + 1j}, "ydata must hold real numbers"),
        ({"ydata": X * np.nan}, "ydata holds NaN"),
        ({"sigma": X}, "sigma holds zero"),
        ({"sigma": np.ones(3)}, "sigma must be"),
        ({"sigma": -np.eye(64)}, "positive definite"),
        ({"p0": [1, np.nan, 1]}, "p0 is not finite at parameter 1"),
        ({"bounds": ([0, 2, 0], 1.5)}, "no room for parameter 1"),
        ({"bounds": (0.5, 2)}, "outside of provided bounds: see parameter 2"),
        ({"loss": "hubber"}, "Did you mean 'huber'"),
        ({"loss": "huber", "f_scale": 0}, "f_scale"),
        ({"precision": "half"}, "precision"),
        ({"device": "tpu"}, "device"),
        ({"f": lambda x, a, b, c: None}, "f must return real numbers, not None"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        gs.curve_fit(**{"f": decay, "xdata": X, "ydata": X, "p0": START, **options})
