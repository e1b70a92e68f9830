import numpy as np
import pytest

import gpusolve as gs


def link(a, b, first, second):
    return first @ a - second @ b


def network(count, size, constant, is_relative=False):
    """A ring with chords, and its dense Jacobian. Relative links do not see a shift of all blocks."""
    rng, problem = np.random.default_rng(0), gs.Problem()
    i = np.r_[np.arange(count), rng.integers(count, size=count // 3)]
    j = np.r_[np.roll(np.arange(count), 1), rng.integers(count, size=count // 3)]
    first, second = np.eye(size) + rng.normal(0, 0.1, (2, len(i), size, size))
    second = first if is_relative else second
    x = problem.add_parameters(np.zeros((count, size)), constant=constant)
    problem.add_residuals(link, x[i], x[j], first, second)
    jacobian = np.zeros((len(i), size, count, size))
    jacobian[np.arange(len(i)), :, i] += first
    jacobian[np.arange(len(i)), :, j] -= second
    return problem, x, jacobian.reshape(-1, count * size)


@pytest.mark.parametrize(("count", "size"), [(20, 3), (500, 3), (70, 14)])
def test_marginals_are_the_blocks_of_the_inverse(device, count, size):
    held = np.zeros((count, size), bool)
    held[2], held[5, 1] = True, True
    problem, x, jacobian = network(count, size, held)
    free, inverse = np.flatnonzero(~held), np.zeros((count * size,) * 2)
    inverse[np.ix_(free, free)] = np.linalg.inv(jacobian[:, free].T @ jacobian[:, free])
    expected = inverse.reshape(count, size, count, size)[np.arange(count), :, np.arange(count)]
    np.testing.assert_allclose(problem.covariance(x, device=device), expected, atol=1e-9)
    np.testing.assert_allclose(problem.covariance(x[7], device=device), expected[7], atol=1e-9)
    assert problem.rank(device) == len(free)


@pytest.mark.parametrize("count", [20, 500])
def test_a_free_gauge_is_reported_and_harms_no_other_block(device, count):
    problem, x, _ = network(count, 3, False, is_relative=True)
    other = problem.add_parameters(np.zeros((2, 3)))
    problem.add_residuals(lambda x: 2 * x, other[0])
    with pytest.warns(gs.RankWarning, match=f"rank {3 * count} for {3 * count + 6}"):
        floating, (known, unused) = (
            problem.covariance(x, device=device),
            problem.covariance(other, device=device),
        )
    assert np.isposinf(floating.diagonal(axis1=1, axis2=2)).all() and np.isposinf(unused.diagonal()).all()
    np.testing.assert_allclose(known, np.eye(3) / 4, atol=1e-12)


def test_the_covariance_follows_changes_to_the_problem(device):
    problem = gs.Problem()
    x = problem.add_parameters([[1.0]])
    blocks = problem.add_residuals(lambda x, factor: factor * x**2, x, 1.0)
    assert problem.covariance(x[0], device=device) == pytest.approx(1 / 4)
    x.value = [[2.0]]
    assert problem.covariance(x[0], device=device) == pytest.approx(1 / 16)
    blocks.set_argument(1, 2.0)
    assert problem.covariance(x[0], device=device) == pytest.approx(1 / 64)
    blocks.information = 2
    assert problem.covariance(x[0], device=device) == pytest.approx(1 / 128)


def test_a_long_anchored_chain_has_full_rank(device):
    count, problem = 10_000, gs.Problem()
    poses = problem.add_parameters(
        np.arange(count)[:, None] * [1.0, 0, 0], gs.SE2(), constant=np.arange(count) == 0
    )
    step, information = gs.SE2().wrap([1.0, 0, 0]), np.diag([1e2, 1e2, 1e4])
    problem.add_residuals(
        lambda a, b, z: (z.inverse() @ a.inverse() @ b).log(),
        poses[:-1],
        poses[1:],
        step,
        information=information,
    )
    assert problem.rank(device) == 3 * (count - 1)
    expected = [
        (count - 1) / 1e2,
        (count - 1) / 1e2 + np.sum(np.arange(count - 1.0) ** 2) / 1e4,
        (count - 1) / 1e4,
    ]
    np.testing.assert_allclose(problem.covariance(poses[-1], device=device).diagonal(), expected, rtol=0.05)


def test_the_rank_is_exact_with_thousands_of_free_directions(device):
    rng, problem = np.random.default_rng(0), gs.Problem()
    x = problem.add_parameters(np.zeros((2000, 3)))
    problem.add_residuals(lambda x, row: row @ x, x[np.arange(4000) // 2], rng.normal(size=(4000, 3)))
    assert problem.rank(device) == 4000
