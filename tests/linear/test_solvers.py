import numpy as np
import pytest
import torch

from gpusolve.linear import DampedSystem, make_dense_solver, refinement


def systems(device, conditions, size=20, scale=1.0):
    """A batch with one item for each condition number, and its exact solutions."""
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(rng.normal(size=(len(conditions), size, size)))[0]
    matrix = np.array(
        [q * np.geomspace(1, 1 / c, size) @ q.T for q, c in zip(bases, conditions, strict=True)]
    )
    damping = rng.random((len(conditions), size)) / np.sqrt(conditions)[:, None]
    expected = scale * rng.normal(size=damping.shape)
    right_side = np.einsum("bij,bj->bi", matrix, expected) + damping**2 * expected
    return DampedSystem(*(torch.tensor(x, device=device) for x in (matrix, damping, right_side))), expected


def solved(system, name, precision):
    solver = make_dense_solver(system, name, precision)
    solver.prepare()
    solver.solve(0)
    return solver.solution.cpu().numpy(), solver.outcomes.tolist()


@pytest.mark.parametrize("name", ["cholesky", "cg"])
@pytest.mark.parametrize("size", [1, 20, 300])
@pytest.mark.parametrize(("precision", "error"), [("single", 1e-3), ("mixed", 1e-7), ("double", 1e-9)])
def test_each_precision_reaches_its_accuracy(device, name, size, precision, error):
    system, expected = systems(device, [1, 10, 100], size)
    solution, outcomes = solved(system, name, precision)
    assert outcomes == [0, 0, 0]
    np.testing.assert_allclose(solution, expected, atol=error)


@pytest.mark.parametrize("name", ["cholesky", "cg"])
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_mixed_precision_stays_in_fp32_while_that_converges(device, name, scale, monkeypatch):
    monkeypatch.delattr(refinement.Refined, "_fallback")
    system, expected = systems(device, [100], scale=scale)
    np.testing.assert_allclose(solved(system, name, "mixed")[0], expected, atol=1e-7 * scale)


@pytest.mark.parametrize("name", ["cholesky", "cg"])
def test_mixed_precision_moves_to_fp64_where_fp32_stalls(device, name):
    system, expected = systems(device, [10, 1e10])
    solution, outcomes = solved(system, name, "mixed")
    assert outcomes == [0, 0]
    np.testing.assert_allclose(solution, expected, atol=0.05)
    np.testing.assert_array_equal(solution[1], solved(system, name, "double")[0][1])


@pytest.mark.parametrize("name", ["cholesky", "cg"])
def test_a_matrix_that_is_not_definite_is_reported_and_harms_no_other_item(device, name):
    system, expected = systems(device, [10, 10])
    system.matrix[0] = -2 * torch.eye(20)
    solution, outcomes = solved(system, name, "mixed")
    assert outcomes == [2, 0]
    np.testing.assert_allclose(solution[1], expected[1], atol=1e-8)
