"""Every linear solver, in every precision, on problems whose minimum is known."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve

import gpusolve as gs
from gpusolve.choices import PRECISIONS, PROBLEM_SOLVERS
from gpusolve.linear import multilevel, ordering, segments, selection
from tests import bundles, graphs


def edge(a, b, measured):
    return (measured.inverse() @ a.inverse() @ b).log()


def sighting(pose, landmark, seen):
    return pose.inverse() @ landmark - seen


def survey(poses=60, landmarks=150, seed=0):
    """Exact odometry and sightings, from a disturbed start. Each group of blocks comes with its truth."""
    rng, plane = np.random.default_rng(seed), gs.SE2()
    true_poses, true_marks = graphs.ring(2, poses, 2).truth, rng.normal(0, 10, (landmarks, 2))
    is_first = np.arange(poses) == 0
    problem = gs.Problem()
    start = true_poses + rng.normal(0, 0.1, true_poses.shape) * ~is_first[:, None]
    x = problem.add_parameters(start, plane, constant=is_first)
    marks = problem.add_parameters(true_marks + rng.normal(0, 0.5, true_marks.shape))
    steps = plane.wrap(true_poses[:-1]).inverse() @ plane.wrap(true_poses[1:])
    problem.add_residuals(edge, x[:-1], x[1:], steps)
    i, j = rng.integers(poses, size=3 * landmarks), np.arange(3 * landmarks) % landmarks
    problem.add_residuals(sighting, x[i], marks[j], plane.wrap(true_poses[i]).inverse() @ true_marks[j])
    return problem, (x, true_poses), (marks, true_marks)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("solver", PROBLEM_SOLVERS)
def test_every_solver_finds_a_survey_exactly(device, solver, precision):
    problem, (poses, true_poses), (marks, true_marks) = survey()
    summary = problem.solve(solver, precision, device=device)
    assert summary.success, summary.message
    assert summary.linear_solver == ("schur" if solver == "auto" else solver)
    assert summary.device.startswith(device)
    np.testing.assert_allclose(marks.value, true_marks, atol=1e-9)
    np.testing.assert_allclose(poses.value[:, :2], true_poses[:, :2], atol=1e-9)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("solver", PROBLEM_SOLVERS)
def test_every_solver_finds_the_minimum_of_rosenbrock(device, solver, precision):
    problem = gs.Problem()
    x = problem.add_parameters([[-1.2, 1], [3, -2], [0, 0]])
    problem.add_residuals(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], x)
    assert problem.solve(solver, precision, device=device).success
    np.testing.assert_allclose(x.value, 1, atol=1e-10)


def link(a, b, first, second, target):
    return first @ a + second @ b - target


def linear_network(rng, sizes, counts, links, has_hub=False):
    """Random linear residuals within and between two groups, and the minimum by SciPy.

    Some blocks and components are constant, and some residuals take one block twice.
    """
    problem, firsts = gs.Problem(), [0, counts[0] * sizes[0]]
    starts = [rng.normal(size=shape) for shape in zip(counts, sizes, strict=True)]
    held = [(rng.random(x.shape) < 0.05) | (rng.random((len(x), 1)) < 0.1) for x in starts]
    groups = [problem.add_parameters(x, constant=mask) for x, mask in zip(starts, held, strict=True)]
    start = np.concatenate([x.ravel() for x in starts])
    rows, targets = [0.3 * sparse.eye(len(start))], [np.zeros(len(start))]
    for group in groups:
        problem.add_residuals(lambda x: 0.3 * x, group)
    for pair in (0, 0), (0, 1):
        ends = [rng.integers(counts[side], size=links) for side in pair]
        ends[0][:: 2 if has_hub else links] = 0
        factors, target = (
            [rng.normal(size=(links, 2, sizes[side])) for side in pair],
            rng.normal(size=(links, 2)),
        )
        problem.add_residuals(
            link, *(groups[s][end] for s, end in zip(pair, ends, strict=True)), *factors, target
        )
        matrix = sparse.csr_array((2 * links, len(start)))
        for side, end, factor in zip(pair, ends, factors, strict=True):
            block, row, column = np.indices(factor.shape).reshape(3, -1)
            at = (2 * block + row, firsts[side] + end[block] * sizes[side] + column)
            matrix += sparse.coo_array((factor.ravel(), at), matrix.shape)
        rows.append(matrix), targets.append(target.ravel())
    whole, free = sparse.vstack(rows).tocsc(), ~np.concatenate([mask.ravel() for mask in held])
    jacobian, expected = whole[:, free], start.copy()
    if free.any():
        expected[free] += spsolve(
            (jacobian.T @ jacobian).tocsc(), jacobian.T @ (np.concatenate(targets) - whole @ start)
        )
    return problem, groups, expected


def check_one_step(problem, groups, expected, solver, device):
    """One undamped step solves a linear problem, so any fault in the linear algebra shows."""
    problem.solve(
        solver, "double", device=device, initial_damping=0, max_iterations=1, linear_tolerance=1e-12
    )
    np.testing.assert_allclose(np.concatenate([group.value.ravel() for group in groups]), expected, atol=1e-8)


@pytest.mark.parametrize("solver", ["cholesky", "sparse", "schur", "schur_cg", "cg", "multilevel"])
@settings(max_examples=12)
@given(
    counts=st.tuples(st.integers(1, 400), st.integers(1, 600)),
    links=st.integers(1, 700),
    seed=st.integers(0, 99),
)
def test_one_step_solves_any_linear_network(device, solver, counts, links, seed):
    check_one_step(*linear_network(np.random.default_rng(seed), (3, 2), counts, links), solver, device)


@pytest.mark.parametrize("solver", ["sparse", "schur", "qr"])
def test_a_block_wider_than_a_tile_is_split(device, solver):
    check_one_step(*linear_network(np.random.default_rng(0), (14, 2), (20, 90), 150), solver, device)


@pytest.mark.parametrize("solver", ["auto", "sparse", "multilevel"])
def test_a_block_that_is_linked_to_thousands(device, solver):
    network = linear_network(np.random.default_rng(0), (3, 2), (500, 30_000), 10_000, has_hub=True)
    check_one_step(*network, solver, device)


@pytest.fixture
def in_rounds(monkeypatch):
    """The GPU's factorisation on either device, with as many rounds as there can be."""
    monkeypatch.setattr(selection, "_factors_in_rounds", lambda structure: True)
    monkeypatch.setattr(selection, "_LARGEST_DENSE", 100)
    monkeypatch.setattr(ordering, "_SMALL_TAIL", 0)


@pytest.mark.parametrize("solver", ["cholesky", "sparse", "schur"])
@pytest.mark.parametrize(("counts", "links"), [((3, 5), 9), ((300, 200), 150), ((200, 500), 700)])
def test_rounds_of_elimination_solve_linear_networks(device, in_rounds, solver, counts, links):
    check_one_step(*linear_network(np.random.default_rng(0), (3, 2), counts, links), solver, device)


def test_both_factorisations_give_one_covariance(device, request):
    def covariances(device):
        problem, groups, _ = linear_network(np.random.default_rng(0), (3, 2), (400, 600), 900)
        return np.concatenate([problem.covariance(group, device=device).ravel() for group in groups])

    by_panels = covariances("cpu")
    request.getfixturevalue("in_rounds")
    np.testing.assert_allclose(covariances(device), by_panels, atol=1e-10)


def test_the_ordering_finds_more_room_when_it_needs_it(device, in_rounds, monkeypatch):
    monkeypatch.setattr(ordering, "_POOL_PER_TILE", 1)
    check_one_step(*linear_network(np.random.default_rng(0), (3, 2), (400, 600), 700), "sparse", device)


def solved_sphere(device, *options, poses=900, **keywords):
    graph, problem = graphs.sphere(poses), gs.Problem()
    x = problem.add_parameters(graph.truth, gs.SE3(), constant=np.arange(poses) == 0)
    problem.add_residuals(edge, *(x[end] for end in graph.edges.T), gs.SE3().wrap(graph.measurements))
    return problem.solve(*options, device=device, **keywords), x.value


def test_several_levels_reach_the_direct_solver_s_cost(device, monkeypatch):
    monkeypatch.setattr(multilevel, "_LARGEST_COARSEST", 30)
    monkeypatch.setattr(selection, "_budget", lambda structure: 0)
    (found, _), (exact, _) = solved_sphere(device), solved_sphere(device, "sparse")
    assert found.success and found.linear_solver == "multilevel"
    assert found.cost == pytest.approx(exact.cost, rel=1e-6)


@pytest.mark.parametrize(("window", "solver"), [(40, "schur_cg"), (4, "schur")])
def test_a_costly_schur_complement_is_formed_only_if_cg_takes_longer(monkeypatch, window, solver):
    monkeypatch.setattr(selection, "_worth_in_steps", lambda structure, panels: 60)
    arrays = bundles.bundle(120, 1000, 3500, window=window).arrays
    found, exact = (gs.bundle_adjust(*arrays, device="cpu", linear_solver=name) for name in ("auto", "schur"))
    assert found.success and found.summary.linear_solver == solver
    assert found.cost == pytest.approx(exact.cost, rel=1e-5)


@pytest.mark.parametrize("solver", ["schur", "schur_cg"])
def test_long_sums_may_be_taken_in_turns(monkeypatch, solver):
    arrays = bundles.bundle(6, 2000, 9000).arrays
    solve = partial(gs.bundle_adjust, *arrays, device="cpu", linear_solver=solver, max_iterations=1)
    plain = solve()
    monkeypatch.setattr(segments, "_LEAST_TERMS_TO_INTERLEAVE", 0)
    np.testing.assert_allclose(solve().points, plain.points, atol=1e-8)


def test_a_large_factorisation_is_refined_from_fp32(device, monkeypatch):
    exact, _ = solved_sphere(device, "sparse", "double")
    monkeypatch.setattr(selection, "_LEAST_FLOPS_FOR_FP32", 0)
    found, _ = solved_sphere(device, "sparse", "mixed")
    assert found.success
    assert found.cost == pytest.approx(exact.cost, rel=1e-6)


@pytest.mark.parametrize("solver", ["sparse", "multilevel"])
def test_the_same_input_gives_the_same_bits(device, solver):
    first, *others = (solved_sphere(device, solver, max_iterations=3)[1] for _ in range(3))
    np.testing.assert_array_equal(others, [first, first])


@pytest.mark.parametrize("solver", ["cg", "sparse"])
def test_kernels_give_the_same_bits_on_any_number_of_threads(solver):
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results.append(solved_sphere("cpu", solver, "double", max_iterations=2)[1])
    finally:
        torch.set_num_threads(before)
    np.testing.assert_array_equal(*results)
