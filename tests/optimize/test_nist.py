import numpy as np
import pytest

import gpusolve as gs
from tests.optimize import nist


def check(name, problem, x, covariance):
    assert nist.digits(x, problem.values) >= 4
    # Lanczos1's residuals are 1e-13 of its data, so FP64 leaves their sum of squares three digits.
    assert nist.digits(np.sqrt(np.diag(covariance)), problem.errors) >= (2 if name == "Lanczos1" else 4)


@pytest.mark.parametrize("name", nist.MODELS)
def test_certified_values_from_both_starts_and_from_starts_beside_them(data, name):
    problem = nist.read(data, name)
    shifts = 1 + 1e-9 * np.random.default_rng(0).normal(size=(4, len(problem.values)))
    for start in problem.starts:
        for shift in (1, *shifts):
            check(name, problem, *gs.curve_fit(problem.model, problem.x, problem.y, start * shift))
        found = gs.least_squares(lambda p: problem.model(problem.x, *p) - problem.y, start)
        assert found.success
        check(name, problem, found.x, found.covariance)


@pytest.mark.parametrize("name", nist.MODELS)
def test_certified_values_in_a_batch(data, device, name):
    problem = nist.read(data, name)
    found = gs.curve_fit_batch(
        problem.model, problem.x, np.stack([problem.y] * 2), problem.starts, device=device
    )
    assert found.derivatives == "traced" and found.success.all()
    for x, covariance in zip(found.x, found.covariance, strict=True):
        is_swapped = name == "MGH17" and x[1] < 0  # its two exponentials may trade places
        order = [0, 2, 1, 4, 3] if is_swapped else slice(None)
        check(name, problem, x[order], covariance[order][:, order])
