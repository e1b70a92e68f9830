"""Sparse fits in which some directions are held far more weakly than the rest."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsqr

import gpusolve as gs
from gpusolve.optimize.called import refinement


def chain(n, rng):
    """Is factorised."""
    return sparse.vstack([sparse.eye_array(n - 1, n) - sparse.eye_array(n - 1, n, k=1), sparse.eye_array(n)])


def network(n, rng):
    """Goes to CG."""
    places = np.arange(12 * n) // 3, rng.integers(n, size=12 * n)
    links = sparse.csr_array((rng.normal(size=12 * n), places), shape=(4 * n, n))
    return sparse.vstack([links, sparse.eye_array(n)])


def weakened(pattern, n, weakness, count=3):
    """A matrix that hardly sees the differences of some pairs, a minimum, and the residuals there."""
    rng = np.random.default_rng(0)
    firm, weights = pattern(n, rng).tocsr(), np.ones(n // 2)
    weights[rng.choice(n // 2, count, replace=False)] = weakness ** np.linspace(1, 0.7, count)
    noise = 0.01 * rng.normal(size=firm.shape[0])
    for _ in range(2):
        noise -= firm @ lsqr(firm, noise, atol=0, btol=0)[0]
    return (firm @ sparse.block_diag([[[1, 1], [0, w]] for w in weights])).tocsr(), rng.normal(size=n), noise


def options_for(kind, jacobian):
    return {"jac": jacobian if kind == "sparse" else lambda x: aslinearoperator(jacobian(x))}


@pytest.mark.parametrize("kind", ["sparse", "operator"])
@pytest.mark.parametrize(("pattern", "n"), [(chain, 50), (chain, 20_000), (network, 1000)])
@pytest.mark.parametrize(("weakness", "distance"), [(1e-6, 1), (1e-8, 1e6), (1e-10, 1e8)])
def test_weak_directions_reach_their_minimum(kind, pattern, n, weakness, distance):
    matrix, truth, noise = weakened(pattern, n, weakness)
    is_weak = abs(matrix[:, 1::2] - matrix[:, ::2]).sum(axis=0) < 0.01
    truth += distance * np.kron(is_weak, [1, -1])
    measured = matrix @ truth + noise
    found = gs.least_squares(
        lambda x: matrix @ x - measured, np.zeros(n), **options_for(kind, lambda x: matrix)
    )
    assert found.success
    np.testing.assert_allclose(found.x, truth, atol=1e-3 * distance)


@pytest.mark.parametrize("kind", ["sparse", "operator"])
@pytest.mark.parametrize("loss", ["linear", "huber"])
@pytest.mark.parametrize("weight", [0, 1e-7])
def test_a_level_follows_a_faint_prior_and_stays_without_one(kind, loss, weight):
    rng, n = np.random.default_rng(0), 1000
    rows, prior = sparse.eye_array(n, format="csr"), rng.normal(5, 1, n)
    links = rows[np.arange(4 * n) % n] - rows[rng.integers(n, size=4 * n)]
    measured = np.sinh(links @ rng.normal(0, 0.3, n)) + rng.normal(0, 0.01, 4 * n)
    found = gs.least_squares(
        lambda x: np.r_[np.sinh(links @ x) - measured, weight * (x - prior)],
        np.zeros(n),
        loss=loss,
        f_scale=0.01,
        **options_for(kind, lambda x: sparse.vstack([links * np.cosh(links @ x)[:, None], weight * rows])),
    )
    assert found.success
    assert found.x.mean() == (pytest.approx(prior.mean(), abs=1e-3) if weight else pytest.approx(0, abs=0.1))


def test_differences_reach_a_direction_that_the_normal_equations_lose():
    matrix, truth, noise = weakened(chain, 50, 1e-8)
    measured = matrix @ truth + noise + np.random.default_rng(1).normal(0, 0.01, len(noise))
    expected = np.linalg.lstsq(matrix.toarray(), measured)[0]
    found = gs.least_squares(lambda x: matrix @ x - measured, np.zeros(50), jac_sparsity=matrix)
    assert found.success
    np.testing.assert_allclose(found.x, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize(("n", "order"), [(20_000, 2), (2000, 3)])
def test_a_curve_is_recovered_from_its_differences(n, order):
    steps = sparse.linalg.matrix_power((sparse.eye_array(n) - sparse.eye_array(n, k=-1)).tocsr(), order)
    matrix, truth = sparse.vstack([steps, steps]), np.sin(np.linspace(0, 5, n))
    measured = matrix @ truth + np.kron([1, -1], np.random.default_rng(0).normal(0, 1e-9, n))
    found = gs.least_squares(lambda x: matrix @ x - measured, np.zeros(n), lambda x: matrix)
    assert found.success
    np.testing.assert_allclose(found.x, truth, atol=1e-5)


def test_many_directions_that_are_not_seen_are_not_followed():
    rng = np.random.default_rng(0)
    matrix = (chain(200, rng) @ sparse.random_array((200, 400), density=0.02, rng=rng)).tocsr()
    measured = rng.normal(size=matrix.shape[0])
    expected = np.linalg.lstsq(matrix.toarray(), measured)[0]
    found = gs.least_squares(lambda x: matrix @ x - measured, np.zeros(400), lambda x: matrix)
    assert found.success and np.linalg.norm(found.x) < 10 * np.linalg.norm(expected)
    np.testing.assert_allclose(matrix @ found.x, matrix @ expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["sparse", "operator"])
def test_a_solver_that_gives_up_is_no_success(monkeypatch, kind):
    monkeypatch.setattr(refinement, "_MOST_STEPS", 0)
    matrix, truth, noise = weakened(chain, 50, 1e-10, count=1)
    measured = matrix @ truth + noise
    options = options_for(kind, lambda x: matrix) | {"tr_options": {"maxiter": 3}}
    found = gs.least_squares(lambda x: matrix @ x - measured, np.zeros(50), **options)
    assert not found.success and found.reason is gs.Status.DEGENERATE and "gave up" in found.message
