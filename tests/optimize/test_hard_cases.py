"""Inputs on which other solvers go wrong, through a called fit and through the fused kernels."""

import math
import warnings

import numpy as np
import pytest
from scipy.optimize import OptimizeWarning

import gpusolve as gs
from gpusolve.optimize import fit_curve
from tests.optimize.curves import START, X, assert_same_fit, by_scipy, decay, decays, redundant


@pytest.fixture(params=["called", "cpu", "cuda"])
def way(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else request.param


def fit(way, f, x, y, start, **options):
    if way == "called":
        return fit_curve(f, x, y, start, **options)
    found = gs.curve_fit_batch(f, x, y, start, device=way, **options)
    assert found.derivatives == "traced"
    return found


def minimize(way, fun, start, **options):
    if way == "called":
        return gs.least_squares(fun, start, **options)
    return gs.least_squares_batch(fun, np.array(start, float), device=way, **options)


@pytest.mark.parametrize("start", [0.0, 1e-300, 1e-10, 10.0])
def test_s2_a_start_on_or_beside_a_bound_leaves_it(way, start):
    found = minimize(way, lambda x: x - 3, [start], bounds=(0, 10))
    assert found.success and found.x[0] == pytest.approx(3, abs=1e-12)


def test_a_loose_tolerance_does_not_end_a_fit_at_a_tiny_start(way):
    assert minimize(way, lambda x: x - 3, [1e-10], ftol=1e-2, xtol=1e-2).x[0] == pytest.approx(3, rel=1e-2)


def test_s2_equal_bounds_fix_a_parameter(way):
    y = decays()
    found = fit(way, decay, X, y, [1, 1, 0.25], bounds=([-np.inf, -np.inf, 0.25], [np.inf, np.inf, 0.25]))
    assert found.success and found.x[2] == 0.25 and found.rank == 2
    assert not found.covariance[2].any() and not found.covariance[:, 2].any()
    assert_same_fit(
        (found.x[:2], found.covariance[:2, :2]), by_scipy(lambda x, a, b: decay(x, a, b, 0.25), X, y, [1, 1])
    )
    assert fit(way, decay, X, y, START, bounds=(START, START)).success


def test_s3_only_undetermined_parameters_have_infinite_variance(way):
    y = 2 * X + 1 + 0.1 * np.random.default_rng(0).normal(size=len(X))
    found = fit(way, redundant, X, y, [1, 3, 1, 1])
    line, covariance = np.polyfit(X, y, 1, cov=True)
    assert found.success and found.rank == 2
    np.testing.assert_allclose([found.x[0] + found.x[1], found.x[3]], line, rtol=1e-7)
    assert abs(found.x).max() < 10
    assert np.isinf(np.diag(found.covariance)).tolist() == [True, True, True, False]
    assert found.covariance[3, 3] == pytest.approx(covariance[1, 1] * (len(X) - 2) / (len(X) - 4), rel=1e-6)


def test_s3_curve_fit_reports_a_lost_rank():
    with pytest.warns(OptimizeWarning, match=r"rank 2.*parameters \[0, 1, 2\]"):
        *_, details, message, _ = gs.curve_fit(redundant, X, np.sin(X), full_output=True)
    assert details["rank"] == 2 and "rank 2" in message


@pytest.mark.parametrize(("height", "span"), [(1e8, 1e2), (1e-20, 1e-9), (1e30, 1e12), (1.0, 1e-12)])
def test_s4_units_do_not_matter(way, height, span):
    units, y = np.array([height, 1 / span, height]), decays()
    found = fit(way, decay, X * span, y * height, np.array(START) * units)
    assert_same_fit((found.x / units, found.covariance / np.outer(units, units)), by_scipy(decay, X, y))


def test_s4_float32_data(way):
    x, y = X.astype(np.float32), decays().astype(np.float32)
    found = fit(way, decay, x, y, START)
    assert_same_fit((found.x, found.covariance), by_scipy(decay, x.astype(float), y.astype(float)))


@pytest.mark.parametrize("result", [np.float32, np.float64])
def test_a_function_that_computes_in_float32(result):
    y = decays()
    found = gs.curve_fit(lambda x, *p: decay(np.float32(x), *np.float32(p)).astype(result), X, y, START)
    assert_same_fit(found, by_scipy(decay, X, y), 1e-2)


@pytest.mark.parametrize("width", [100, 1, 1e-2])
def test_a_narrow_peak_at_a_time_stamp(way, width):
    def peak(t, a, centre, sigma):
        return a * np.exp(-0.5 * ((t - centre) / sigma) ** 2)

    origin, t = 1.7e9, (1.7e9 + width * (X - 2)) - 1.7e9
    y = peak(t, 3, 0.2 * width, 0.5 * width) + 0.05 * np.random.default_rng(0).normal(size=len(t))
    found = fit(way, peak, t + origin, y, [2, origin, 0.7 * width])
    assert found.success
    assert_same_fit(
        (found.x - [0, origin, 0], found.covariance), by_scipy(peak, t, y, [2, 0, 0.7 * width]), 1e-2
    )


def test_s4_a_residual_that_ignores_its_input_is_told_so(way):
    found = minimize(way, lambda x: 0 * x + 1, [1.0, 2.0])
    assert not found.success and "do not change with any parameter" in found.message


def test_a_large_constant_residual_hides_nothing(way):
    found = minimize(way, lambda x: np.stack([np.exp(x[0]) - 2, x[1] - x[0], 0 * x[0] + 1e9]), [3.0, 1.0])
    np.testing.assert_allclose(found.x, math.log(2), rtol=1e-6)


def test_s5_nan_at_the_start_names_the_residual():
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(ValueError, match=r"not finite in the initial point.*index 1"):
            gs.least_squares(np.sqrt, [1, -1])
        with pytest.raises(ValueError, match=r"not finite in the initial point.*index 0"):
            gs.curve_fit(lambda x, a: a * np.log(x), X, X)


def test_s5_nan_at_a_trial_point_is_only_a_rejected_step(way):
    found = minimize(way, lambda x: np.log(x - 99) + 3, [110.0])
    assert found.success and found.x[0] == pytest.approx(99 + math.exp(-3), rel=1e-12)


def test_a_cost_that_falls_until_the_domain_ends_is_no_success(way):
    assert not minimize(way, lambda x: x + 1 + 0.5 * gs.where(x > 1, 0.0, np.nan), [3.0]).success


def test_a_function_need_not_be_defined_on_its_bounds():
    for start in (0.0, 5.0):
        found = gs.least_squares(lambda x: math.log(x[0]) + 6, start, bounds=(0, 10))
        assert found.success and found.x[0] == pytest.approx(math.exp(-6))


def test_a_saddle_is_no_minimum(way):
    product = minimize(way, lambda x: x[0] * x[1] - 2, [0.0, 0.0])
    assert product.success and product.cost < 1e-20

    def two_decays(x, a, b, c, d):
        return a * np.exp(-b * x) + c * np.exp(-d * x)

    found = fit(way, two_decays, X, two_decays(X, 1, 0.5, 2, 4), [1, 1, 1, 1])
    assert found.success and found.cost < 1e-20


def test_a_parameter_that_runs_off_is_brought_back(way):
    x = np.arange(1.0, 11)
    found = fit(way, lambda x, a, b: a * (1 - np.exp(-b * x)), x, 2000 * (1 - np.exp(-0.4 * x)), [1, 1])
    np.testing.assert_allclose(found.x, [2000, 0.4])


@pytest.mark.parametrize("rate", [5, 20, 60])
def test_a_start_whose_values_are_astronomical(way, rate):
    found = fit(way, decay, X, decay(X, 2, -0.5, 1), [2, -rate, 1])
    has_run_off = (np.sqrt(np.diag(found.covariance)) > 100 * abs(found.x)).any()
    assert found.cost < 1e-20 or not found.success or has_run_off


def test_a_kink_does_not_stop_the_other_parameters(way):
    def fun(x):
        return np.stack([1 + 10 * abs(x[0] - 1), x[1] - 5, np.exp(x[2] / 10) - 3])

    found = minimize(way, fun, [1.3, 1.0, 1.0])
    np.testing.assert_allclose(found.x, [1, 5, 10 * math.log(3)], rtol=1e-6)


@pytest.mark.parametrize("degree", [5, 8, 11])
def test_s1_an_ill_conditioned_linear_fit_matches_qr(way, degree):
    x = np.linspace(0, 1, 64)
    y = np.sin(3 * x) + 1e-3 * np.random.default_rng(0).normal(size=len(x))
    design = np.vander(x, degree + 1)
    expected, (squares,), *_ = np.linalg.lstsq(design, y)
    found = fit(way, lambda x, *p: np.polyval(p, x), x, y, np.ones(degree + 1))
    assert found.success and 2 * found.cost == pytest.approx(squares, rel=1e-8)
    np.testing.assert_allclose((found.x - expected) / np.sqrt(np.diag(found.covariance)), 0, atol=1e-3)


def test_a_wrong_jacobian_gives_no_wrong_answer():
    y = decays()
    with pytest.warns(OptimizeWarning, match="jac does not match"):
        found = gs.curve_fit(
            decay,
            X,
            y,
            START,
            jac=lambda x, a, b, c: -np.stack([np.exp(-b * x), -a * x * np.exp(-b * x), x**0], 1),
        )
    assert_same_fit(found, by_scipy(decay, X, y))


def test_s8_changed_globals_and_branches_give_the_right_answer_each_time(way):
    settings = {"target": 1.0}

    def fun(x):
        return x - settings["target"]

    for settings["target"] in (1.0, 2.5, -7.25):
        assert minimize(way, fun, [0.5]).x[0] == pytest.approx(settings["target"])
    found = minimize(way, lambda x: x - 4 if x[0] > 2 else 2 * x - 6, [0.5])
    assert found.x[0] == pytest.approx(4) and found.derivatives == "differences"


@pytest.mark.parametrize("count", [1024, 4096])
def test_a_narrow_peak_whose_tails_underflow(way, count):
    def peak(x, a, centre, width):
        return a * np.exp(-((x - centre) ** 2) / (2 * width**2))

    x = np.linspace(0, 100, count)
    for width in np.linspace(0.5, 2, 12):
        found = fit(way, peak, x, peak(x, 3, 60, width), [2.5, 60.1, 1.1 * width])
        np.testing.assert_allclose(found.x, [3, 60, width])


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a, k, m: a / (1 + np.exp(-k * (x - m))) + k,
        lambda x, a, k, m: a / np.cosh(k * (x - m)),
        lambda x, a, k, m: a * np.exp(-m * np.exp(-k * x)),
    ],
    ids=["logistic", "sech", "gompertz"],
)
def test_an_overflow_inside_a_finite_value(way, f):
    x = np.linspace(-1000, 1000, 4001)
    with np.errstate(over="ignore"):
        found = fit(way, f, x, f(x, 3, 1, 2), [2.5, 1.2, 1.5])
    assert found.success
    np.testing.assert_allclose(found.x, [3, 1, 2])


def test_a_cost_that_overflows_at_the_start():
    with pytest.raises(ValueError, match=r"initial point the residuals reach 5.2e\+173"):
        gs.curve_fit(lambda x, a, b: a * np.exp(b * x), np.linspace(0, 400, 50), np.ones(50))


@pytest.mark.parametrize("n", [10, 40])
def test_columns_that_shrink_by_many_orders(n):
    def almost_linear(x):
        return np.append(x[:-1] + x.sum() - n - 1, x.prod() - 1)

    found = gs.least_squares(almost_linear, np.full(n, 5.0))
    assert found.success and found.optimality < 1e-7


@pytest.mark.parametrize("fun", [lambda x: x**2 + 1, lambda x: abs(x) + 1], ids=["smooth", "kinked"])
def test_a_minimum_where_the_jacobian_is_singular(way, fun):
    found = minimize(way, fun, [10.0, 20.0])
    assert found.success and found.cost == pytest.approx(1)


def test_an_error_at_a_trial_point_rejects_the_step_unless_it_ends_the_fit():
    assert gs.least_squares(lambda x: math.log(x[0] - 99) + 3, 110).x[0] == pytest.approx(99 + math.exp(-3))

    def refusing(x):
        if x[0] < 1:
            raise ValueError("outside my table")
        return x + 1

    with pytest.raises(ValueError, match="outside my table"):
        gs.least_squares(refusing, 3.0)


def test_an_infinite_sigma_counts_as_in_scipy(way):
    y, sigma = decays(), np.where(np.arange(64) % 2, np.inf, 1)
    found = fit(way, decay, X, y, START, sigma=sigma)
    assert_same_fit((found.x, found.covariance), by_scipy(decay, X, y, sigma=sigma))
