"""Gradients reach every form of input, and nothing that had no part in the pose."""

import gc

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.registration import chunks, row_fits
from tests.registration.gradient_checks import assert_alike, leaves, register, slopes, weights_for
from tests.scenes import MOTION, make_pose, move, room_pair

PAIRS = [room_pair(seed, 1500, 0.005) for seed in range(3)]
SOURCES, TARGETS = map(np.stack, zip(*PAIRS, strict=True))
WEIGHTS, TARGET_WEIGHTS = weights_for(SOURCES, TARGETS)
PARTNERS = move(MOTION, SOURCES) + 0.01 * np.sin(100 * TARGETS)
OPTIONS = {"voxel_size": 0.2, "init": MOTION, "lock": "x"}
OFFSETS = 1500 * np.arange(4)


def register_batch(sources, targets, weights=None, target_weights=None, **options):
    return gs.register_batch(
        sources, targets, source_weights=weights, target_weights=target_weights, **options
    )


SOLVERS = {
    "register": (register, (SOURCES[0], TARGETS[0], WEIGHTS[0])),
    "batch": (register_batch, (SOURCES, TARGETS, WEIGHTS)),
    "lists": (lambda *arrays: register_batch(*map(list, arrays)), (SOURCES, TARGETS, WEIGHTS)),
    "align": (gs.align, (SOURCES, PARTNERS, WEIGHTS)),
}
each_solver = pytest.mark.parametrize(("solve", "arrays"), SOLVERS.values(), ids=SOLVERS)


def solo_slopes(items, inputs):
    return [
        sum(each)
        for each in zip(*(slopes(register(*item, **OPTIONS), inputs) for item in items), strict=True)
    ]


@pytest.mark.parametrize("form", ["stacked", "lists", "packed", "clouds", "mixed", "chunks"])
def test_each_form_of_batch_has_the_gradients_of_its_solo_runs(device, form, monkeypatch):
    s, t, w, v = inputs = leaves(device, SOURCES, TARGETS, WEIGHTS, TARGET_WEIGHTS)
    if form == "chunks":
        monkeypatch.setattr(chunks, "MOST_ITEMS", 2)
    given = {
        "lists": lambda: map(list, inputs),
        "packed": lambda: [(each.flatten(0, 1), OFFSETS) for each in inputs],
        "clouds": lambda: [
            [gs.Cloud(p, None, q) for p, q in zip(*side, strict=True)] for side in ((s, w), (t, v))
        ],
        "mixed": lambda: ([gs.Cloud(s[0], None, w[0]), s[1].cpu(), s[2]], list(t), [None, *w[1:]], v),
    }.get(form, lambda: inputs)()
    found = slopes(register_batch(*given, **OPTIONS, device=device), inputs)
    assert_alike(found, solo_slopes(zip(*inputs, strict=True), inputs), 1e-12)


@pytest.mark.parametrize("form", ["source", "target", "cloud", "repeated"])
def test_a_shared_cloud_gets_the_sum(device, form):
    one, many = inputs = leaves(
        device, *((SOURCES[0], TARGETS) if form == "source" else (TARGETS[0], SOURCES))
    )
    shared = gs.Cloud(one) if form == "cloud" else [one] * 3 if form == "repeated" else one
    order = slice(None, None, 1 if form == "source" else -1)
    found = slopes(register_batch(*(shared, many)[order], **OPTIONS), inputs)
    assert_alike(found, solo_slopes([(one, each)[order] for each in many], inputs), 1e-5)


@each_solver
def test_bits_do_not_depend_on_gradients_or_on_later_calls(device, solve, arrays):
    inputs = leaves(device, *arrays)
    first, expected = solve(*inputs), slopes(solve(*inputs), inputs)
    with torch.no_grad():
        plain = solve(*inputs)
        solve(*(each.flip(0) for each in inputs))
    gc.collect()
    assert first.T_target_source.equal(plain.T_target_source) and not plain.T_target_source.requires_grad
    assert first.covariance.equal(plain.covariance)
    assert all(map(torch.equal, slopes(first, inputs), expected))


@each_solver
@pytest.mark.parametrize("at", range(3))
def test_one_tensor_among_arrays(device, solve, arrays, at):
    inputs, given = leaves(device, *arrays), [array.copy() for array in arrays]
    result = solve(*given[:at], inputs[at], *given[at + 1 :])
    for array in given:
        array[:] = 0
    assert_alike(slopes(result, inputs[at]), slopes(solve(*inputs), inputs[at]), 1e-12)
    assert isinstance(result.apply(SOURCES[0]), np.ndarray)


@each_solver
@pytest.mark.parametrize("at", range(3))
def test_a_change_in_place_is_refused(device, solve, arrays, at):
    inputs = leaves(device, *arrays)
    result = solve(*inputs)
    inputs[at].detach().mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        slopes(result, inputs)


def test_a_cloud_is_a_copy(device):
    points, weights = inputs = leaves(device, SOURCES[0], WEIGHTS[0])
    expected = slopes(register(points, TARGETS[0], weights), inputs)
    cloud = gs.Cloud(points, weights=weights)
    with torch.no_grad():
        assert not register(gs.Cloud(points), TARGETS[0]).T_target_source.requires_grad
        points *= 2
        weights += 1
    for _ in range(2):
        assert all(map(torch.equal, slopes(register(cloud, TARGETS[0]), inputs), expected))


@each_solver
def test_second_derivatives_are_refused(device, solve, arrays):
    inputs = leaves(device, *arrays)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(solve(*inputs).T_target_source.sum(), inputs, create_graph=True)


@pytest.mark.parametrize("solve", [register, gs.align])
def test_dropped_and_unmatched_rows_get_zero(device, solve):
    source, weights = SOURCES[0].copy(), WEIGHTS[0].copy()
    target = (TARGETS if solve is register else PARTNERS)[0].copy()
    source[0], source[1, 1], weights[2], weights[3], target[4] = np.nan, np.inf, 0, np.nan, np.nan
    source[5:8] += 30
    inputs = leaves(device, source, target, weights)
    result = solve(*inputs, loss="cauchy")
    by_source, by_target, by_weights = torch.autograd.grad(result.apply(inputs[0])[8:].square().sum(), inputs)
    assert result.success and all(each.isfinite().all() for each in (by_source, by_target, by_weights))
    assert not (by_source[:4].any() or by_weights[:4].any() or by_target[4].any())
    assert by_weights.any() and (solve is gs.align or not (by_source[5:8].any() or by_weights[5:8].any()))


def test_failed_pairs_get_zero_and_change_no_other(device):
    flat = SOURCES[0] * (1, 1, 0)
    sources = leaves(device, flat, SOURCES[0], SOURCES[1] * np.nan, SOURCES[1][:2], SOURCES[1], SOURCES[2])
    targets = leaves(device, flat, TARGETS[0], TARGETS[1], TARGETS[1], TARGETS[1] + 100, TARGETS[2])
    result = gs.register_batch(sources, targets, init=MOTION)
    assert result.success.tolist() == [False, True, False, False, False, True]
    found = slopes(result, sources + targets)
    for item, pair in enumerate(zip(sources, targets, strict=True)):
        if result.success[item]:
            assert all(map(torch.equal, found[item::6], slopes(gs.register(*pair, init=MOTION), pair)))
        else:
            assert not any(each.any() for each in found[item::6])


@pytest.mark.parametrize("solve", [register, gs.align])
def test_an_unfinished_solve_gets_zero(device, solve):
    inputs = leaves(device, SOURCES[0], (TARGETS if solve is register else PARTNERS)[0])
    result = solve(*inputs, init=np.eye(4), loss="cauchy", max_iterations=1)
    assert not result.success and not any(each.any() for each in slopes(result, inputs))


def test_failed_fits_get_zero_and_change_no_other(device, monkeypatch):
    monkeypatch.setattr(row_fits, "_MOST_ITEMS", 3)
    source = np.stack([SOURCES[0] * (1, 0, 0), SOURCES[0], SOURCES[1] * np.nan, SOURCES[2]])[:, :40]
    inputs = leaves(device, source, move(make_pose([1, 2, 0], 1), source) + 1e-3 * np.sin(100 * source))
    result = gs.align(*inputs)
    assert result.success.tolist() == [False, True, False, True]
    solo = slopes(gs.align(*(each[1::2] for each in inputs)), inputs)
    assert all(map(torch.equal, slopes(result, inputs), solo)) and solo[0][3].all()


def test_a_cloud_without_usable_points_is_refused(device):
    with pytest.raises(ValueError, match="0 usable points"):
        gs.register(*leaves(device, SOURCES[0] * np.nan, TARGETS[0]))
