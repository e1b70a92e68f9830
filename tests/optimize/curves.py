"""Models and data that the tests of fits share, so that they share compiled kernels too."""

import numpy as np
from scipy import optimize

X = np.linspace(0, 4, 64)
START = [1.0, 1.0, 0.0]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def redundant(x, a, b, c, d):
    return (a + b) * x + d


def decays(*shape, x=X, noise=0.02, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.uniform([1, 0.5, 0], [3, 2, 1], (*shape, 3))
    return decay(x, *np.moveaxis(truth, -1, 0)[..., None]) + noise * rng.normal(size=(*shape, x.shape[-1]))


def by_scipy(f, x, y, start=START, **options):
    """With exact derivatives, and run to the end."""
    return optimize.curve_fit(f, x, y, start, method="trf", jac="cs", x_scale="jac", **TIGHT, **options)


def assert_same_fit(found, expected, tolerance=1e-4):
    """The parameters agree to this share of their standard errors, and so do the covariances."""
    errors = np.sqrt(np.diag(expected[1]))
    np.testing.assert_allclose((found[0] - expected[0]) / errors, 0, atol=tolerance)
    np.testing.assert_allclose((found[1] - expected[1]) / np.outer(errors, errors), 0, atol=tolerance)
