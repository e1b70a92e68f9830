"""The model and the options, as a user sees them."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from scipy.optimize import least_squares

import gpusolve as gs
from gpusolve.linear.structure import Structure
from gpusolve.runtime import load


def offset(x, goal):
    return x - goal


def gap(a, b, measured):
    return b - a - measured


def rosenbrock():
    problem = gs.Problem()
    x = problem.add_parameters([[-1.2, 1]])
    problem.add_residuals(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], x)
    return problem, x


def chain(count=500, like=None, size=2, ends=None):
    problem, steps = gs.Problem(like=like), np.ones((count - 1, size))
    x = problem.add_parameters(np.zeros((count, size)), constant=np.arange(count) == 0)
    return problem, x, problem.add_residuals(gap, x[:-1] if ends is None else x[ends], x[1:], steps)


@pytest.mark.parametrize("manifold", [gs.SO2(), gs.SO3(), gs.SE2(), gs.SE3(), gs.Sim3()], ids=str)
def test_each_group_is_found_from_the_identity(device, manifold):
    goals, problem = (
        manifold.exp(np.random.default_rng(0).normal(0, 0.8, (5, manifold.tangent_size))),
        gs.Problem(),
    )
    x = problem.add_parameters(np.tile(manifold.identity().values, (5, 1)), manifold)
    problem.add_residuals(lambda x, goal: (goal.inverse() @ x).log(), x, goals)
    assert problem.check_derivatives(device=device)
    assert problem.solve(device=device).success
    np.testing.assert_allclose(manifold.wrap(x.value).matrix(), goals.matrix(), atol=1e-12)


def test_a_product_of_a_direction_and_a_bounded_length(device):
    problem, manifold = gs.Problem(), gs.Product(gs.Sphere(), gs.Euclidean(1))
    x = problem.add_parameters(
        [[1.0, 0, 0, 1]] * 2, manifold, bounds=([-np.inf, -np.inf, -np.inf, 0.5], [np.inf, np.inf, np.inf, 4])
    )
    problem.add_residuals(lambda x, goal: x[0] * x[1] - goal, x, [[0, 3, 4], [2, -1, 2]])
    assert problem.solve(device=device).success
    np.testing.assert_allclose(x.value, [[0, 0.6, 0.8, 4], [2 / 3, -1 / 3, 2 / 3, 3]], atol=1e-7)


@pytest.mark.parametrize(
    "constant",
    [False, True, [True, False, False], [False, True], [[True, True], [True, False], [False, False]]],
)
def test_constant_blocks_and_components_stay(device, constant):
    problem = gs.Problem()
    x = problem.add_parameters(np.zeros((3, 2)), constant=constant)
    problem.add_residuals(offset, x, np.ones((3, 2)))
    assert problem.solve(device=device).success
    held = np.reshape(constant, (3, 1)) if np.shape(constant) == (3,) else np.asarray(constant)
    np.testing.assert_allclose(x.value, np.broadcast_to(~held, (3, 2)), atol=1e-15)
    x.constant = False
    problem.solve(device=device)
    np.testing.assert_allclose(x.value, 1)


@pytest.mark.parametrize("shape", [(), (6,), (2, 2), (6, 2, 2)])
def test_information_gives_the_weighted_mean(device, shape):
    rng, problem = np.random.default_rng(0), gs.Problem()
    goals, roots = rng.normal(size=(6, 2)), rng.normal(size=shape)
    information = roots @ roots.swapaxes(-1, -2) if len(shape) > 1 else roots**2
    if shape == (6, 2, 2):
        information[0], information[1] = [[1, 2], [2, 4]], [[0, 0], [0, 3]]
    x = problem.add_parameters([[0.0, 0]])
    blocks = problem.add_residuals(offset, x, goals, information=information)
    summary = problem.solve(device=device)
    matrices = np.broadcast_to(
        information if len(shape) > 1 else information[..., None, None] * np.eye(2), (6, 2, 2)
    )
    mean = np.linalg.solve(matrices.sum(0), np.einsum("kij,kj->i", matrices, goals))
    squares = np.einsum("ki,kij,kj->k", mean - goals, matrices, mean - goals)
    np.testing.assert_allclose(x.value[0], mean)
    np.testing.assert_allclose(blocks.evaluate(device), mean - goals)
    np.testing.assert_allclose(blocks.chi_squared(device), squares)
    np.testing.assert_allclose([summary.cost, problem.cost(device)], squares.sum() / 2)
    np.testing.assert_allclose(problem.covariance(x[0], device=device), np.linalg.inv(matrices.sum(0)))


@pytest.mark.parametrize("loss", [gs.Huber(0.5), gs.SoftL1(0.5), gs.Cauchy(0.5), gs.Arctan(0.5)], ids=str)
def test_a_loss_has_scipy_s_minimum(device, loss):
    goals, problem = np.r_[np.linspace(0, 1, 9) ** 2, 30], gs.Problem()
    x = problem.add_parameters([0.0])
    problem.add_residuals(offset, x, goals, loss=loss)
    summary = problem.solve(device=device)
    expected = least_squares(
        offset, [0.0], args=(goals,), loss=loss.name, f_scale=0.5, ftol=1e-15, gtol=1e-15
    )
    assert summary.success and summary.cost == pytest.approx(expected.cost, rel=1e-12)
    assert x.value == pytest.approx(expected.x, rel=1e-6)


def test_each_block_can_have_its_own_loss_which_takes_the_whole_block(device):
    problem = gs.Problem()
    x = problem.add_parameters(np.zeros((3, 2)))
    problem.add_residuals(offset, x, [[3.0, 4]], loss=[None, gs.Huber(2), gs.Cauchy()])
    assert problem.cost(device) == pytest.approx((25 + 16 + np.log(26)) / 2)


def test_solving_again_analyses_and_compiles_nothing(device, monkeypatch):
    problem, x, blocks = chain()
    problem.solve(device=device)
    modules = load.cache_info().misses
    monkeypatch.setattr(Structure, "__init__", None)
    x.value, blocks.loss, blocks.information = np.ones((500, 2)), gs.Huber(100), 3.0
    blocks.set_argument(2, np.full((499, 2), 2))
    assert problem.solve(device=device).success
    np.testing.assert_allclose(x.value[:, 0], 1 + 2 * np.arange(500))
    assert load.cache_info().misses == modules


def test_a_problem_shares_the_analysis_of_another_only_if_it_is_linked_alike(device, monkeypatch):
    first, _, _ = chain()
    first.solve("sparse", device=device)
    star, x, _ = chain(like=first, ends=0)
    star.solve("sparse", device=device)
    np.testing.assert_allclose(x.value[1:], 1)
    monkeypatch.setattr(Structure, "_pattern", None)
    wider, x, _ = chain(like=first, size=3)
    wider.solve("sparse", device=device)
    np.testing.assert_allclose(x.value[:, 2], np.arange(500))


def test_inputs_are_copied_and_tensors_come_back_as_tensors(device):
    start, goals, problem = torch.zeros(4, 2, device=device), torch.ones(2, 4, device=device).T, gs.Problem()
    x = problem.add_parameters(start)
    blocks = problem.add_residuals(offset, x[torch.arange(4, device=device)], goals)
    goals += 5
    assert problem.solve().device.startswith(device)
    assert not start.any()
    torch.testing.assert_close(x.value, torch.ones(4, 2, dtype=torch.float64, device=device))
    assert blocks.evaluate().device == problem.covariance(x[1]).device == x[2].value.device == start.device


def test_a_solved_problem_frees_its_memory_without_the_collector(device):
    gc.collect(), gc.disable()
    try:
        for solver in "sparse", "multilevel":
            problem, *_ = chain()
            problem.solve(solver, device=device)
            memory = weakref.ref(problem._plan.normal.kept)
            del problem, _
            assert memory() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "status", "iterations"),
    [
        ({"max_iterations": 0}, "max_iterations", 0),
        ({"max_iterations": 3}, "max_iterations", 3),
        ({"max_time": 0}, "max_time", 0),
        ({"callback": lambda step: step.iteration == 2}, "stopped", 2),
    ],
)
def test_a_limit_is_no_success_and_keeps_the_best_point(device, options, status, iterations):
    problem, _ = rosenbrock()
    summary = problem.solve(device=device, **options)
    assert (summary.success, summary.status, summary.iterations) == (False, status, iterations)
    assert problem.cost(device) == pytest.approx(summary.cost) and summary.cost <= summary.initial_cost


@pytest.mark.parametrize("option", ["function_tolerance", "step_tolerance", "gradient_tolerance"])
def test_a_looser_tolerance_stops_sooner(device, option):
    def iterations(**options):
        problem = gs.Problem()
        problem.add_residuals(
            lambda x: [x[0] - 1, -0.5 * (x[0] - 2) ** 2 + x[0] - 3], problem.add_parameters([4.0])
        )
        summary = problem.solve(device=device, **options)
        assert summary.success and summary.cost == pytest.approx(1, rel=1e-2)
        return summary.iterations

    assert iterations(**{option: 1e-2}) < iterations()


def test_the_callback_progress_and_report_tell_the_same_story(device, capsys):
    problem, _ = rosenbrock()
    seen = []
    summary = problem.solve(
        device=device, progress=True, callback=lambda step: seen.append((step, problem.cost(device)))
    )
    assert [step for step, _ in seen] == list(summary.steps)
    np.testing.assert_allclose([cost for _, cost in seen], summary.history, atol=1e-25)
    assert (np.diff(summary.history) <= 0).all() and not all(step.accepted for step in summary.steps)
    printed = capsys.readouterr()
    assert (
        not printed.out
        and printed.err.count("\n") == summary.iterations + 2
        and printed.err in summary.report()
    )
    assert sum(summary.times.values()) == pytest.approx(2 * summary.times["total"], rel=0.01)
    assert all(task in summary.report() for task in ("compiling", "setup", "residuals", "linear solver"))


def test_the_derivative_check_names_a_block_at_a_jump(device):
    def sawtooth(x):
        return x % 1

    problem = gs.Problem()
    problem.add_residuals(sawtooth, problem.add_parameters([[0.5], [3.0]]))
    check = problem.check_derivatives(device=device)
    assert not check and "block 1 of sawtooth" in check.message


def test_singular_information_that_was_printed_to_six_digits_is_accepted(device):
    rng, problem = np.random.default_rng(0), gs.Problem()
    roots = rng.normal(size=(500, 6, 4)) * 10 ** rng.uniform(-2, 2, (500, 6, 1))
    information, goals = (
        np.strings.mod("%.5e", roots @ roots.mT).astype(float),
        1 / np.linalg.norm(roots, axis=2),
    )
    blocks = problem.add_residuals(
        offset, problem.add_parameters(np.zeros(6)), goals, information=information
    )
    expected = np.einsum("ki,kij,kj->k", goals, information, goals)
    np.testing.assert_allclose(blocks.chi_squared(device), expected, atol=1e-3)


def test_a_callback_cannot_change_the_problem_under_the_solver(device):
    problem, _, blocks = chain(5)
    with pytest.raises(ValueError, match="callback changed the problem"):
        problem.solve(device=device, callback=lambda _: blocks.set_argument(2, np.zeros((4, 2))))


def test_a_copy_of_a_solved_problem_is_independent(device):
    problem, x, _ = chain(5)
    problem.solve(device=device)
    other, y = copy.deepcopy((problem, x))
    y.value = np.ones((5, 2))
    assert other.solve(device=device).success
    np.testing.assert_allclose(y.value, x.value + 1)
