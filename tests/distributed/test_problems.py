"""Ranks agree with each other to the bit, and with one process to rounding."""

import numpy as np
import pytest
import torch.distributed as dist

import gpusolve as gs
from tests.bundles import bundle
from tests.graphs import ring, sphere

pytestmark = pytest.mark.process


def _compare(world, function, *arguments, tolerance=1e-7, **keywords):
    """`function` returns a summary, and values."""
    ranks, device = world
    summary, values = function(*arguments, device=device, **keywords)
    results = ranks.run(function, *arguments, device=device, distributed=True, **keywords)
    for own_summary, own_values in results:
        np.testing.assert_array_equal(own_values, results[0][1])
        np.testing.assert_array_equal(own_summary.history, results[0][0].history)
        np.testing.assert_allclose(own_values, values, rtol=0, atol=tolerance)
        np.testing.assert_allclose(own_summary.history[[0, -1]], summary.history[[0, -1]], tolerance, 1e-20)
        for name in ("status", "linear_solver", "unknowns", "residuals"):
            assert getattr(own_summary, name) == getattr(summary, name)
    return summary


def _graph(arrays, **options):
    result = gs.solve_pose_graph(*arrays, **options)
    return result.summary, np.r_[result.poses.ravel(), result.rejected]


def _bundle(**options):
    result = gs.bundle_adjust(*bundle().arrays, **options)
    return result.summary, result.points


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg", "multilevel"])
def test_a_pose_graph(world, solver):
    summary = _compare(world, _graph, sphere(144).arrays, linear_solver=solver, tolerance=1e-5)
    assert summary.success


def test_a_robust_pose_graph(world):
    assert _compare(world, _graph, ring(poses=60, closures=10, false_closures=3).arrays, robust=True).success


@pytest.mark.parametrize(
    ("solver", "precision"), [("auto", "mixed"), ("schur_cg", "mixed"), ("sparse", "double")]
)
def test_the_steps_of_a_bundle(world, solver, precision):
    """The gauge is free, so only damped steps are comparable."""
    options = {
        "linear_solver": solver,
        "precision": precision,
        "max_iterations": 3,
        "linear_tolerance": 1e-10,
    }
    summary = _compare(world, _bundle, **options, tolerance=1e-6)
    assert summary.cost < summary.initial_cost / 20


def _offset(level, own, measured):
    return level + own - measured


def _prior(block, mean):
    return block - mean


def _levels(count=41):
    """Weights, losses, bounds and constants, and a kind with one block, which leaves a rank without any."""
    rng, problem = np.random.default_rng(0), gs.Problem()
    levels = problem.add_parameters(np.zeros((3, 2)), bounds=(-0.1, np.inf))
    owns = problem.add_parameters(np.zeros((count, 2)), bounds=(-1, 1), constant=np.arange(count) % 10 == 0)
    measured = problem.add_residuals(
        _offset,
        levels[rng.integers(3, size=4 * count)],
        owns[rng.integers(count, size=4 * count)],
        2 * rng.normal(size=(4 * count, 2)),
        loss=[gs.Huber(3.0), None] * 2 * count,
        information=rng.uniform(1, 2, 4 * count),
    )
    problem.add_residuals(_prior, owns, np.zeros((1, 2)), information=rng.random((count, 1, 1)) * np.eye(2))
    problem.add_residuals(_prior, levels[1], np.ones((1, 2)))
    return problem, measured, (levels, owns)


def _solve_twice(**options):
    problem, measured, groups = _levels()
    problem.solve(**options)
    measured.set_argument(2, 2 * np.random.default_rng(1).normal(size=(len(measured), 2)))
    summary = problem.solve(**options)
    return summary, np.concatenate([*(group.value for group in groups), problem.covariance(groups[0][0])])


@pytest.mark.parametrize("solver", ["auto", "qr", "schur", "schur_cg"])
def test_bounds_weights_and_new_data(world, solver):
    assert _compare(world, _solve_twice, linear_solver=solver, tolerance=1e-6).success


def _one_block(**options):
    problem = gs.Problem()
    block = problem.add_parameters(np.zeros((1, 2)))
    problem.add_residuals(_prior, block, np.ones((1, 2)))
    return problem.solve(**options), block.value


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "cg"])
def test_a_rank_with_no_blocks(world, solver):
    assert _compare(world, _one_block, linear_solver=solver).success


def _own_rows():
    problem, _, _ = _levels(1000)
    summary = problem.solve(max_iterations=0, device="cpu", distributed=True)
    return len(problem._plan.normal.residuals), summary.residuals


def test_each_rank_holds_its_part_of_the_jacobian(pair):
    (first, whole), (second, _) = pair.run(_own_rows)
    assert first + second == whole and abs(first - second) < whole / 10


def _halted(on_second_rank):
    summary, _ = _bundle(device="cpu", distributed=True, **on_second_rank if dist.get_rank() else {})
    return summary.status, summary.iterations


def _after_one_step(step):
    return step.iteration == 1


def test_one_rank_stops_all(pair):
    assert pair.run(_halted, {"callback": _after_one_step}) == [("stopped", 1)] * 2
    assert pair.run(_halted, {"max_time": 0}) == [("max_time", 0)] * 2


def _with_a_bad_block():
    problem, means = gs.Problem(), np.ones((8, 2))
    means[5] = np.nan
    problem.add_residuals(_prior, problem.add_parameters(np.zeros((8, 2))), means)
    problem.solve(distributed=True)


def test_a_bad_block_is_named_by_its_number_in_the_whole(pair):
    assert all("not finite in block 5 of _prior" in str(error) for error in pair.errors(_with_a_bad_block))
