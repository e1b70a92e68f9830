"""Inputs on which other solvers go wrong."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

import gpusolve as gs

EPSILON = np.finfo(float).eps


def fit(function, start, *data, device, bounds=None, **options):
    problem = gs.Problem()
    x = problem.add_parameters([start], bounds=bounds)
    problem.add_residuals(function, x[0], *data)
    return problem.solve(device=device, **options), x.value[0]


def linear(x, row, target):
    return row @ x - target


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "cg"])
@pytest.mark.parametrize("size", [6, 30])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(
    "condition", [1e2, *(pytest.param(c, marks=pytest.mark.long) for c in (1e4, 1e6, 3e6, 1e7, 1e8))]
)
def test_s1_ill_conditioned_linear_problems(device, solver, size, noise, condition):
    rng = np.random.default_rng(size)
    left, right = np.linalg.qr(rng.normal(size=(80, size)))[0], np.linalg.qr(rng.normal(size=(size, size)))[0]
    jacobian = left * np.geomspace(1, 1 / condition, size) @ right
    data = jacobian @ rng.normal(size=size) + noise * rng.normal(size=80)
    q, r = np.linalg.qr(jacobian)
    expected = np.linalg.solve(r, q.T @ data)
    summary, x = fit(
        linear, np.zeros(size), jacobian, data, device=device, linear_solver=solver, max_iterations=100
    )
    assert summary.success or (condition > 1e6 and solver in ("cholesky", "cg"))
    if summary.success:
        # The perturbation bound of least squares (Wedin), which QR itself is subject to.
        misfit = np.linalg.norm(jacobian @ expected - data)
        allowed = 20 * EPSILON * condition * (np.linalg.norm(expected) + condition * misfit)
        assert np.linalg.norm(x - expected) <= allowed


@pytest.mark.parametrize("solver", ["auto", "qr", "schur", "cg"])
@pytest.mark.parametrize(
    ("start", "bounds", "expected"), [(0, (0, 10), 3), (0, (0, 2), 2), (9, (4, None), 4), (1, (1, 1), 1)]
)
def test_s2_bounds(device, solver, start, bounds, expected):
    summary, x = fit(lambda x: x - 3, [start], bounds=bounds, device=device, linear_solver=solver)
    assert summary.success
    assert x == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("seed", range(8))
def test_s2_many_bounds_end_at_the_constrained_minimum(device, seed):
    rng = np.random.default_rng(seed)
    jacobian, data = rng.normal(size=(40, 30)) + seed / 4, rng.normal(size=40)
    summary, x = fit(linear, np.zeros(30), jacobian, data, bounds=(0, 0.2), device=device)
    assert summary.success
    np.testing.assert_allclose(x, lsq_linear(jacobian, data, (0, 0.2), "bvls", tol=1e-14).x, atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "qr", "cg"])
def test_s3_only_undetermined_parameters_have_infinite_variance(device, solver):
    t, problem = np.linspace(0, 1, 20), gs.Problem()
    y, x = 3 * t + 1 + np.sin(40 * t) / 100, problem.add_parameters([[1.0, 1, 1, 0]])
    problem.add_residuals(lambda p, t, y: (p[0] + p[1]) * t + p[3] - y, x[0], t, y)
    assert problem.solve(solver, device=device).success
    (slope, offset), expected = np.polyfit(t, y, 1, cov="unscaled")
    a, b, c, d = x.value[0]
    assert (a + b, c, d) == pytest.approx((slope, 1, offset)) and abs(a - b) < 10
    with pytest.warns(gs.RankWarning, match="rank 2 for 4"):
        variances = problem.covariance(x[0], device=device).diagonal()
    np.testing.assert_allclose(variances, [np.inf, np.inf, np.inf, expected[1, 1]])
    assert problem.rank(device) == 2


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_s4_parameters_of_very_different_sizes(device, dtype):
    t = np.linspace(0, 200, 50, dtype=dtype)
    y = (1e8 * np.exp(-1e-2 * t.astype(float))).astype(dtype)
    summary, x = fit(lambda p, t, y: p[0] * np.exp(-p[1] * t) - y, [1e7, 1e-1], t, y, device=device)
    assert summary.success
    np.testing.assert_allclose(x, [1e8, 1e-2], rtol=10 * np.finfo(dtype).eps)


def test_s4_a_residual_that_ignores_its_input_is_named(device):
    with pytest.raises(ValueError, match="does not depend on its parameters"):
        fit(lambda x, y: y - 1, [0.0], np.arange(3), device=device)
    summary, x = fit(lambda x, y: x * y - 1, [5.0], np.zeros(3), device=device)
    assert summary.status == "degenerate" and "do not change with any parameter" in summary.message
    assert x == 5


def decay(x, y):
    return np.log(x) - y


def test_s5_a_start_that_is_not_finite_names_the_block(device):
    problem = gs.Problem()
    x = problem.add_parameters([[1.0], [2], [-3], [4]])
    blocks = problem.add_residuals(decay, x[::-1], np.zeros(4), loss=gs.Tukey(1))
    with pytest.raises(
        ValueError, match=r"residual is not finite in block 1 of decay\(parameter block 2 = \[-3"
    ):
        problem.solve(device=device)
    x.value = abs(x.value)
    blocks.set_argument(1, [0, 0, 0, np.nan])
    with pytest.raises(ValueError, match="block 3 of decay"):
        problem.solve(device=device)


def test_s5_a_trial_that_is_not_finite_is_rejected(device):
    summary, x = fit(decay, [50.0], [0.0], device=device)
    assert summary.success and x == pytest.approx(1, abs=1e-14)
    assert not summary.steps[1].accepted


def test_a_wall_of_nan_is_no_minimum(device):
    summary, _ = fit(lambda x: x + 1 + 0 * np.sqrt(x) + 1e-30 * np.log(x), [1.0], device=device)
    assert summary.status == "numerical_failure"


def test_a_column_that_vanishes_at_the_minimum_does_not_freeze_the_others(device):
    summary, x = fit(
        lambda x: [x[0] ** 2 + 1, 10 * (x[2] - x[1] ** 2), 1 - x[1]], [0.3, -1.2, 1], device=device
    )
    assert not summary.success or x == pytest.approx([0, 1, 1], abs=1e-4)


def test_a_minimum_at_zero_with_a_singular_jacobian(device):
    def powell(x):
        a, b, c, d = x
        return [a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]

    summary, x = fit(powell, [3.0, -1, 0, 1], device=device)
    assert summary.success
    np.testing.assert_allclose(x, 0, atol=1e-7)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("angle", [0, 1e-8, np.pi - 1e-6, np.pi])
def test_s7_rotations_at_the_ends_of_their_range(device, angle, sign):
    goal, problem = Rotation.from_rotvec(angle * np.array([2, -1, 2]) / 3), gs.Problem()
    x = problem.add_parameters([[1.0, 0, 0, 0]], gs.SO3())
    problem.add_residuals(
        lambda x, goal: (goal.inverse() @ x).log(), x, gs.SO3().wrap(sign * goal.as_quat(scalar_first=True))
    )
    summary = problem.solve(device=device)
    assert summary.success and summary.initial_cost == pytest.approx(angle**2 / 2, rel=1e-12)
    assert (goal.inv() * Rotation.from_quat(x.value[0], scalar_first=True)).magnitude() < 1e-14


def test_s8_a_changed_closure_is_seen_by_the_next_solve(device):
    goal, problem = np.array([1.0]), gs.Problem()
    x = problem.add_parameters([[0.0]])
    problem.add_residuals(lambda x: x - goal, x)
    for value in 2.0, 5.0:
        goal[0] = value
        assert problem.solve(device=device).success
        assert x.value == pytest.approx(value)


def test_s8_a_branch_on_a_value_is_refused(device):
    with pytest.raises(ValueError, match="where"):
        fit(lambda x: x if x[0] > 0 else -2 * x, [1.0], device=device)


_LONG_SOLVE = """
import signal, sys, numpy as np, gpusolve as gs
signal.signal(signal.SIGINT, signal.default_int_handler)
problem = gs.Problem()
x = problem.add_parameters(np.zeros((300_000, 1)), constant=np.arange(300_000) == 0)
problem.add_residuals(lambda a, b: b - a - 1, x[:-1], x[1:])
problem.solve("cg", "double", device=sys.argv[1], max_iterations=1)
try:
    print(flush=True)
    problem.solve("cg", "double", device=sys.argv[1], max_iterations=10**9, initial_damping=0)
except KeyboardInterrupt:
    print(flush=True)
    summary = problem.solve(device=sys.argv[1])
    print(summary.status, round(x.value[-1, 0]))
"""


@pytest.mark.process
def test_d7_an_interrupt_stops_a_solve_and_the_next_one_works(device):
    command = [sys.executable, "-c", _LONG_SOLVE, device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        sent = time.monotonic()
        child.stdout.readline()
        waited = time.monotonic() - sent
        assert child.stdout.read().split() == ["converged", "299999"]
    assert waited < 5


@pytest.mark.parametrize("weight", [1e-8, 1e-10])
def test_creeping_along_a_faint_prior_is_no_convergence(device, weight):
    rng, n, level = np.random.default_rng(0), 2000, 1e-4 / weight
    i = np.arange(4 * n) % n
    j, problem = (i + rng.integers(1, 4, 4 * n)) % n, gs.Problem()
    heights = problem.add_parameters(np.zeros((n, 1)))
    problem.add_residuals(
        lambda a, b, rise: a - b - rise, heights[i], heights[j], rng.normal(0, 0.01, (4 * n, 1))
    )
    problem.add_residuals(lambda a, goal: a - goal, heights, np.full((n, 1), level), information=weight**2)
    summary = problem.solve(device=device)
    assert summary.success == (heights.value.mean() == pytest.approx(level, rel=1e-3))


def correlated_fits(seed, condition):
    rng = np.random.default_rng(seed)
    left, right = np.linalg.qr(rng.normal(size=(20, 8)))[0], np.linalg.qr(rng.normal(size=(8, 8)))[0]
    jacobian = left * np.geomspace(1, 1 / condition, 8) @ right
    return jacobian, jacobian @ rng.normal(size=8) + 1e-3 * rng.normal(size=20)


@pytest.mark.parametrize("copies", [1, 130])
@pytest.mark.parametrize("condition", [1e4, 1e6])
def test_bounds_on_correlated_parameters(device, copies, condition):
    for seed in range(10):
        (jacobian, data), problem = correlated_fits(seed, condition), gs.Problem()
        x = problem.add_parameters(np.zeros((copies, 8)), bounds=(-1, 1))
        problem.add_residuals(
            linear, x[np.arange(20 * copies) // 20], np.tile(jacobian, (copies, 1)), np.tile(data, copies)
        )
        summary = problem.solve(device=device)
        best = lsq_linear(jacobian, data, (-1, 1), "bvls", tol=1e-15, max_iter=1000).cost
        assert summary.success and summary.cost <= copies * best * (1 + 1e-8)


def test_a_large_offset_does_not_make_a_step_look_small(device):
    width, epoch = 1e-3, 1.7e9
    t = np.linspace(-5, 5, 101) * width
    pulse = np.exp(-((t / width) ** 2))
    summary, x = fit(
        lambda x, t, y: np.exp(-(((t - x) / width) ** 2)) - y,
        [epoch + 1.5 * width],
        t + epoch,
        pulse,
        device=device,
    )
    assert summary.success and x[0] - epoch == pytest.approx(0, abs=1e-6)


def test_a_trend_against_unix_time_moves_to_qr(device):
    t = np.linspace(0, 1, 20)
    summary, x = fit(lambda x, t, y: x[0] * t + x[1] - y, [0.0, 0], 1.7e9 + t, 3 * t + 1, device=device)
    assert summary.success and summary.linear_solver == "qr" and x[0] == pytest.approx(3, rel=1e-5)


def test_a_cost_that_no_step_can_change_does_not_loosen_the_tolerance(device):
    problem = gs.Problem()
    x = problem.add_parameters(np.tile([-1.2, 1], (600, 1)))
    problem.add_residuals(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], x)
    problem.add_residuals(lambda x: x, problem.add_parameters([1e12], constant=True))
    assert problem.solve(device=device).success
    np.testing.assert_allclose(x.value, 1)


@pytest.mark.parametrize("fill", [1e8, 1e20, 9.97e36])
def test_a_fill_value_under_a_loss_does_not_drown_the_fit(device, fill):
    t, problem = np.linspace(0, 4, 30), gs.Problem()
    x, y = (
        problem.add_parameters([1.0, 1, 0]),
        np.where(np.arange(30) == 12, fill, 3 * np.exp(-1.3 * t) + 0.5),
    )
    problem.add_residuals(lambda p, t, y: p[0] * np.exp(-p[1] * t) + p[2] - y, x, t, y, loss=gs.Huber(0.1))
    problem.solve(device=device)
    np.testing.assert_allclose(x.value, [3, 1.3, 0.5], atol=0.03)


def test_a_large_problem_does_not_stop_on_the_plateau_of_a_saddle(device):
    def wood(x):
        a, b, c, d = x
        return [
            10 * (b - a**2),
            1 - a,
            90**0.5 * (d - c**2),
            1 - c,
            10**0.5 * (b + d - 2),
            0.1**0.5 * (b - d),
        ]

    problem = gs.Problem()
    x = problem.add_parameters(np.tile([-3.0, -1, -3, -1], (400, 1)))
    problem.add_residuals(wood, x)
    assert problem.solve(device=device).success
    np.testing.assert_allclose(x.value, 1)


def test_a_start_at_which_parameters_have_no_effect_is_left(device):
    t = np.linspace(0, 4, 30)
    y = 3 * (1 - np.exp(-1.3 * t)) + 1
    summary, x = fit(
        lambda p, t, y: p[0] * (1 - np.exp(-p[1] * t)) + p[2] - y, [0.0, 0, 0], t, y, device=device
    )
    assert summary.success and x == pytest.approx([3, 1.3, 1])
    assert (np.diff(summary.history) <= 1e-25).all()
