import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import gpusolve as gs
from gpusolve.runtime import load
from tests.optimize.curves import START, TIGHT, X, assert_same_fit, by_scipy, decay, decays


def branching(x, a, b, c):
    return decay(x, a, b, c) if b > -100 else x


def item(found, index):
    return found.x[index], found.covariance[index]


@settings(max_examples=40)
@given(
    batch=st.lists(st.integers(1, 3), max_size=2).map(tuple),
    count=st.sampled_from([9, 15, 16, 33, 64, 130, 700]),
    owns=st.tuples(*[st.booleans()] * 4),
    f=st.sampled_from([decay, branching]),
    seed=st.integers(0, 1000),
)
def test_each_item_matches_scipy_whatever_is_shared(device, batch, count, owns, f, seed):
    rng = np.random.default_rng(seed)
    x, start, sigma, upper = (
        rng.uniform(low, high, (*batch * own, size))
        for own, (low, high, size) in zip(
            owns, [(0, 0.05, count), (0.8, 1, 3), (1, 2, count), (1.2, 3, 3)], strict=True
        )
    )
    x = x + np.linspace(0, 4, count)
    y = decays(*batch, x=x, seed=seed)
    y[rng.random(y.shape) < 0.1 * (count > 9)] = np.nan
    found = gs.curve_fit_batch(f, x, y, start, sigma, bounds=(-1, upper), device=device)
    assert found.x.shape == (*batch, 3) and found.covariance.shape == (*batch, 3, 3)
    assert found.cost.shape == found.success.shape == np.shape(found.status) == batch and found.success.all()
    assert found.derivatives == ("traced" if f is decay else "differences")
    for index in np.ndindex(batch):
        own_x, own_start, own_sigma, own_upper = (
            a[index] if a.ndim > 1 else a for a in (x, start, sigma, upper)
        )
        kept = ~np.isnan(y[index])
        expected = by_scipy(
            decay, own_x[kept], y[index][kept], own_start, sigma=own_sigma[kept], bounds=(-1, own_upper)
        )
        assert_same_fit(item(found, index), expected, 1e-3)


@pytest.mark.parametrize("f", [decay, branching])
def test_s6_bad_items_change_no_other(device, f):
    y = decays(1000 if f is decay else 20)
    clean = gs.curve_fit_batch(f, X, y, START, device=device)
    y[3], y[4], y[5], y[6, 0], y[7, 2:] = np.nan, 1.0, 1e200, np.inf, np.nan
    found = gs.curve_fit_batch(f, X, y, START, device=device)
    assert found.status[3:8].tolist() == [
        "degenerate",
        "converged",
        "numerical_failure",
        "numerical_failure",
        "degenerate",
    ]
    assert "missing" in found.message[3] and np.isnan(found.covariance[[3, 5, 6, 7]]).all()
    np.testing.assert_allclose(decay(X, *found.x[4]), 1)
    others = np.r_[:3, 8 : len(y)]
    for name in ("x", "covariance", "cost", "iterations"):
        assert np.array_equal(getattr(found, name)[others], getattr(clean, name)[others])
    for index in (0, 2, 8, 19):
        assert np.array_equal(gs.curve_fit_batch(f, X, y[index], START, device=device).x, found.x[index])
        assert_same_fit(item(found, index), gs.curve_fit(decay, X, y[index], START))


def test_every_way_to_mark_a_missing_sample(device):
    y, is_missing = decays(4), np.random.default_rng(0).random((4, 64)) < 0.2
    expected = gs.curve_fit_batch(decay, X, np.where(is_missing, np.nan, y), START, device=device)
    for x, marked, sigma in [
        (X, np.ma.array(y, mask=is_missing), None),
        (np.where(is_missing, np.nan, X), y, None),
        (X, y, np.where(is_missing, np.nan, 1)),
    ]:
        found = gs.curve_fit_batch(decay, x, marked, START, sigma, device=device)
        np.testing.assert_allclose(found.covariance, expected.covariance, rtol=1e-9)
    marked = np.where(is_missing, np.nan, y)
    starts = np.tile(START, (4, 1))
    for f in (decay, branching):
        arguments = (lambda p, y, f=f: f(X, *p) - y, starts, (marked,))
        assert not gs.least_squares_batch(*arguments, device=device).success.any()
        found = gs.least_squares_batch(*arguments, nan_policy="omit", device=device)
        np.testing.assert_allclose(found.covariance, expected.covariance, rtol=1e-4)


def test_chunks_give_the_same_bits_and_report_progress(device, capsys):
    y, reports = decays(50), []
    y[17] = 1
    whole = gs.curve_fit_batch(decay, X, y, START, device=device)
    for values in (y, torch.tensor(y, device=device)):
        reports.clear()
        found = gs.curve_fit_batch(
            decay, X, values, START, device=device, chunk_size=16, progress=lambda *r: reports.append(r)
        )
        assert np.array_equal(torch.as_tensor(found.x).cpu(), whole.x) and reports == [
            (16, 50),
            (32, 50),
            (48, 50),
            (50, 50),
        ]
    gs.curve_fit_batch(decay, X, y, START, device=device, progress=True)
    assert "100%" in capsys.readouterr().err


def test_d6_a_batch_larger_than_the_memory_it_may_use(cuda):
    y, reports = np.tile(decays(1000), (400, 1)), []
    expected = gs.curve_fit_batch(decay, X, y[:1000], START, device=cuda)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + y.nbytes // 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        found = gs.curve_fit_batch(decay, X, y, START, device=cuda, progress=lambda *r: reports.append(r))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(reports) > 2 and np.array_equal(found.x, np.tile(expected.x, (400, 1)))


@pytest.mark.long
def test_d6_calls_of_varying_size_neither_compile_nor_keep_memory(device):
    rng = np.random.default_rng(0)

    def call_many(count):
        for items, samples in rng.integers([1, 20], [9, 300], (count, 2)):
            x = np.linspace(0, 4, samples)
            y = decays(items, x=x)
            assert gs.curve_fit_batch(decay, x, y, START, device=device).success.all()
            gs.curve_fit(decay, x, y[0], START)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + (torch.cuda.memory_allocated() if device == "cuda" else 0)

    tracemalloc.start()
    try:
        memory, modules = call_many(100), load.cache_info().misses
        assert call_many(1000) < memory + 1_000_000 and load.cache_info().misses == modules
    finally:
        tracemalloc.stop()


def test_long_curves_in_a_batch(device):
    x = np.linspace(0, 4, 20_001)
    y = decays(3, x=x)
    y[1] = np.nan
    found = gs.curve_fit_batch(decay, x, y, START, device=device)
    assert found.success.tolist() == [True, False, True]
    assert_same_fit(item(found, 2), by_scipy(decay, x, y[2]), 1e-3)


@pytest.mark.parametrize("unit", [1.0, 1e-25, 1e25])
def test_single_precision(device, unit):
    y, units = decays(20), np.array([unit, 1, unit])
    found = gs.curve_fit_batch(
        decay, X, np.float32(y * unit), START * units, precision="single", device=device
    )
    assert found.success.all()
    for index in range(20):
        scaled = found.x[index] / units, found.covariance[index] / np.outer(units, units)
        assert_same_fit(scaled, by_scipy(decay, X, y[index]), 1e-2)


def test_spots_in_integer_images(device):
    def spot(grid, height, x, y, width, floor):
        return (height * np.exp(-((grid[0] - x) ** 2 + (grid[1] - y) ** 2) / (2 * width**2)) + floor).ravel()

    grid, start = np.indices((9, 9)), [100, 4, 4, 1.5, 10]
    images = np.random.default_rng(0).poisson(spot(grid, 300, 4.3, 3.6, 1.2, 20), (5, 81)).astype(np.uint16)
    found = gs.curve_fit_batch(spot, grid, images, start, device=device)
    assert found.derivatives == "traced"
    assert_same_fit(item(found, 4), by_scipy(spot, grid, images[4], start))


def test_a_robust_loss(device):
    y = decays(6)
    y[:, ::9] += 2
    found = gs.curve_fit_batch(decay, X, y, START, loss="soft_l1", f_scale=0.03, device=device)
    for index in range(6):
        assert_same_fit(item(found, index), by_scipy(decay, X, y[index], loss="soft_l1", f_scale=0.03), 1e-3)


def test_least_squares_with_shared_and_own_arguments(device):
    def ranges(position, anchors, measured, bias):
        return np.linalg.norm(anchors - position, axis=1) - measured + bias

    rng = np.random.default_rng(0)
    anchors, truth, bias = 10 * rng.normal(size=(6, 3)), rng.normal(size=(2, 4, 3)), rng.normal(size=(2, 4))
    measured = (
        np.linalg.norm(anchors - truth[..., None, :], axis=-1)
        + bias[..., None]
        + 0.01 * rng.normal(size=(2, 4, 6))
    )
    found = gs.least_squares_batch(ranges, np.zeros((2, 4, 3)), (anchors, measured, bias), device=device)
    assert found.derivatives == "traced" and found.success.all()
    expected = optimize.least_squares(
        ranges, np.zeros(3), "3-point", args=(anchors, measured[1, 2], bias[1, 2]), **TIGHT
    )
    np.testing.assert_allclose(found.x[1, 2], expected.x, atol=1e-7)
    assert found.cost[1, 2] == pytest.approx(expected.cost)


def test_an_argument_that_could_be_shared_or_not_is_refused(device):
    y, starts = decays(64), np.tile(START, (64, 1))

    def fun(p, x, y):
        return decay(x, *p) - y

    with pytest.raises(ValueError, match=r"array\[None\]"):
        gs.least_squares_batch(fun, starts, (X, y), device=device)
    with pytest.raises(ValueError, match=r"array\[None\]"):
        gs.least_squares_batch(fun, starts, (X, y[0]), device=device)
    found = gs.least_squares_batch(fun, starts, (X[None], y), device=device)
    np.testing.assert_allclose(found.x, gs.curve_fit_batch(decay, X, y, START, device=device).x, rtol=1e-9)


def test_as_many_predictors_as_items(device):
    x, y = np.stack([X, X**2]), np.stack([X + 2 * X**2, 3 * X - X**2])
    for f in (lambda x, a, b: a * x[0] + b * x[1], lambda x, *p: np.array(p) @ x):
        np.testing.assert_allclose(gs.curve_fit_batch(f, x, y, [1, 1], device=device).x, [[1, 2], [3, -1]])
    found = gs.curve_fit_batch(lambda x, a, b: a * (x - x[0]) + b, x, 2 * x + 1, device=device)
    np.testing.assert_allclose(found.x, [[2, 1], [2, 1]])


def test_a_limit_on_evaluations_holds_for_each_item_alone(device):
    y = np.vstack([decays(3, seed=1), np.ones(64), X, -(X**2)])
    for limit in (3, 12, 40):
        found = gs.curve_fit_batch(decay, X, y, [0, 1, 0], max_nfev=limit, device=device)
        alone = [gs.curve_fit_batch(decay, X, row, [0, 1, 0], max_nfev=limit, device=device).x for row in y]
        assert found.iterations.max() < limit and np.array_equal(found.x, alone)


def test_a_function_that_calls_scipy(device):
    y = np.stack([a * special.j0(1.2 * X) for a in (1, 2)])
    found = gs.curve_fit_batch(lambda x, a, b: a * special.j0(b * x), X, torch.tensor(y, device=device))
    assert found.x.device.type == device
    np.testing.assert_allclose(found.x.cpu(), [[1, 1.2], [2, 1.2]])


def test_an_error_in_one_items_function_fails_that_item_alone(device):
    def checked(x, target):
        if target < 0:
            raise ValueError("negative")
        return x**2 - target

    targets = torch.tensor([-1.0, 4, 9], dtype=torch.float64, device=device, requires_grad=True)
    found = gs.least_squares_batch(checked, np.ones((3, 1)), (targets,))
    found.x.sum().backward()
    assert found.success.tolist() == [False, True, True]
    np.testing.assert_allclose(targets.grad.cpu(), [0, 1 / 4, 1 / 6])
    with pytest.raises(ValueError, match="negative"):
        gs.least_squares_batch(checked, np.ones((3, 1)), (-targets.abs(),))


def test_any_strides_and_an_empty_batch(device):
    y = decays(6)
    expected, before = gs.curve_fit_batch(decay, X, y, START, device=device).x, y.copy()
    for view in (
        np.asfortranarray(y),
        np.repeat(y, 2, 1)[:, ::2],
        y[::-1].copy()[::-1],
        y.tolist(),
        np.pad(y, 3)[3:-3, 3:-3],
    ):
        assert np.array_equal(gs.curve_fit_batch(decay, X, view, START, device=device).x, expected)
    for x in ([X] * 6, X.tolist(), memoryview(X)):
        found = gs.curve_fit_batch(decay, x, y, START, device=device)
        assert np.array_equal(found.x, expected) and found.derivatives == "traced"
    assert np.array_equal(y, before)
    assert gs.curve_fit_batch(decay, X, y[:0], START, device=device).covariance.shape == (0, 3, 3)


@pytest.mark.threads
def test_d4_threads_share_nothing(device):
    def work(seed):
        y = decays(30, seed=seed)
        return np.vstack(
            [
                gs.curve_fit_batch(decay, X, y, START, device=device).x,
                *(gs.curve_fit(decay, X, row, START)[0] for row in y),
            ]
        )

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(work, range(8))), list(map(work, range(8))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ydata": np.ones((5, 2))}, "too few for 3 parameters"),
        ({"xdata": X[:-1]}, r"returns shape \(63,\), but ydata has shape \(64,\)"),
        ({"p0": np.ones((4, 3))}, r"p0 must broadcast to shape \(5, 3\)"),
        ({"sigma": np.ones(5)}, r"sigma must broadcast to shape \(5, 64\)"),
        ({"bounds": (np.eye(5, 3)[::-1] * 2, 3)}, "parameter 2 of item 2"),
        ({"ydata": np.full((5, 64), np.nan), "nan_policy": "raise"}, "holds NaN"),
        ({"sigma": X}, "sigma holds zero"),
        ({"chunk_size": 0}, "chunk_size"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        gs.curve_fit_batch(**{"f": decay, "xdata": X, "ydata": decays(5), "p0": START, **options})
