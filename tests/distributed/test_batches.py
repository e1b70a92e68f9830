"""Every rank gets the bits that one process gets."""

import numpy as np
import pytest
import torch

import gpusolve as gs
from tests.scenes import MOTION, disturbed, move, room_pair, sliding_shape

pytestmark = pytest.mark.process

REGISTRATION = ["T_target_source", "status", "message", "iterations", "rmse", "overlap", "covariance"]
REGISTRATION += ["weak_directions", "runners_up", "dropped", "settings", "residuals", "inliers"]
FIT = ["x", "covariance", "cost", "success", "iterations", "rank", "status", "derivatives"]


def _plain(value):
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return (value.device.type, value.numpy(force=True)) if torch.is_tensor(value) else value


def _fields(function, arguments, keywords, tensors_on=None, **more):
    if tensors_on:
        arguments = [each if callable(each) else torch.tensor(each, device=tensors_on) for each in arguments]
    result = function(*arguments, **keywords, **more)
    names = REGISTRATION if isinstance(result, gs.Registration) else FIT
    return {name: _plain(getattr(result, name)) for name in names}


def _compare(world, function, *arguments, as_tensors=False, **keywords):
    ranks, device = world
    call = function, arguments, keywords | {"device": device}, device if as_tensors else None
    expected = _fields(*call)
    for found in ranks.run(_fields, *call, distributed=True):
        np.testing.assert_equal(found, expected)
    return expected


def test_pairs_with_a_weak_one_and_a_faulty_one(world):
    rng, pairs = np.random.default_rng(0), [room_pair(seed, 2000 + 300 * seed) for seed in range(3)]
    pairs.insert(1, [sliding_shape(rng, "corridor", 2000) for _ in range(2)])
    pairs.insert(3, (np.zeros((1, 3)), pairs[0][1]))
    starts = np.array([MOTION, np.eye(4), MOTION, MOTION, MOTION])
    result = _compare(world, gs.register_batch, *zip(*pairs, strict=True), init=starts, residuals=True)
    assert list(result["status"]) == [
        "converged",
        "degenerate",
        "converged",
        "no_correspondences",
        "converged",
    ]


@pytest.mark.parametrize("items", [1, 3])
def test_starts_on_shared_clouds(world, items):
    rng, (source, target) = np.random.default_rng(0), room_pair(0, 2000)
    starts = np.array([disturbed(MOTION, source, rng) for _ in range(items)])
    result = _compare(world, gs.register_batch, source, target, init=starts, as_tensors=True)
    assert list(result["status"]) == ["converged"] * items


@pytest.mark.parametrize("as_tensors", [False, True])
def test_align_with_a_weak_item(world, as_tensors):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(5, 40, 3))
    source[3, :, 1:] = 0
    target = move(MOTION, source) + 1e-3 * rng.normal(size=source.shape)
    starts = np.array([disturbed(MOTION, each, rng) for each in source])
    result = _compare(
        world, gs.align, source, target, rng.random((5, 40)), init=starts, as_tensors=as_tensors
    )
    assert [status == "degenerate" for status in result["status"]] == [False, False, False, True, False]


def test_align_of_one_pair(world):
    source = np.random.default_rng(0).normal(size=(40, 3))
    assert _compare(world, gs.align, source, move(MOTION, source))["status"] == "converged"


def _decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def _untraceable_decay(x, a, b, c):
    return np.interp(x, x, _decay(x, *map(float, (a, b, c))))


def _curves(*batch):
    rng, x = np.random.default_rng(0), np.linspace(0, 4, 32)
    return x, _decay(x, *rng.uniform(1, 2, (3, *batch, 1))) + 0.01 * rng.normal(size=(*batch, 32))


@pytest.mark.parametrize("batch", [(), (0,), (1,), (3, 5)])
@pytest.mark.parametrize("model", [_decay, _untraceable_decay])
def test_curve_fits(world, model, batch):
    starts = np.random.default_rng(1).uniform(1, 2, (*batch, 3))
    result = _compare(world, gs.curve_fit_batch, model, *_curves(*batch), starts, chunk_size=3)
    assert result["success"].all() and result["x"].shape == (*batch, 3)
    assert (result["derivatives"] == "traced") == (model is _decay and batch != (0,))


def _gaps(parameters, x, y):
    return parameters[0] * x + parameters[1] - y


def _fit_lines(starts, x, y, **options):
    return gs.least_squares_batch(_gaps, starts, args=(x, y), nan_policy="omit", **options)


def test_least_squares_on_tensors_with_missing_samples(world):
    x, y = _curves(7)
    y[3, :5] = y[4] = np.nan
    result = _compare(world, _fit_lines, np.ones((7, 2)), x, y, as_tensors=True)
    assert np.flatnonzero(~result["success"][1]).tolist() == [4]


def _outside_its_domain(x, a):
    raise ValueError("math domain error")


def test_a_function_that_raises_for_every_item_raises_on_every_rank(pair):
    errors = pair.errors(gs.curve_fit_batch, _outside_its_domain, *_curves(1), distributed=True)
    assert all("math domain error" in str(error) for error in errors)


def _torch_line(x, a):
    return a * x


def _untraceable_torch_line(x, a):
    return a * x if a.item() > 0 else -a * x


def _with_gradients(call):
    tracked = torch.rand(2, 30, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()
    if call in (gs.align, gs.register_batch):
        call(tracked, tracked, distributed=True)
    else:
        gs.curve_fit_batch(call, torch.arange(30.0), tracked[..., 0], distributed=True)


@pytest.mark.parametrize("call", [gs.align, gs.register_batch, _torch_line, _untraceable_torch_line])
def test_gradients_are_refused(pair, call):
    for error in pair.errors(_with_gradients, call):
        assert isinstance(error, ValueError) and "requires gradients" in str(error)
