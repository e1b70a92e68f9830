"""Gradients against differences of the real solve."""

from functools import partial

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.choices import LOSSES, METHODS
from tests.registration.gradient_checks import (
    assert_alike,
    gradcheck_along_directions,
    leaves,
    outputs,
    register,
    slopes,
    weights_for,
)
from tests.scenes import MOTION, make_pose, move, room, room_pair

NEAR = MOTION @ make_pose([0.002, -0.003, 0.001], [0.004, 0.002, -0.003])
TURN = make_pose([0.9, -1.4, 2.0], [1, 2, 3])
NEAR_TURN = TURN @ make_pose([0.05, -0.03, 0.04], [0.02, -0.03, 0.01])
PLANAR = np.ix_([0, 1, 3], [0, 1, 3])
SLIDE = make_pose([0, 0, 0.03], [0.05, -0.04, 0])[PLANAR]
NEAR_SLIDE = make_pose([0, 0, 0.031], [0.052, -0.041, 0])[PLANAR]


def rooms(count=1500):
    clouds = room_pair(0, count, 0.005)
    return [*clouds, *weights_for(*clouds)]


def floor_plans():
    rng = np.random.default_rng(0)
    corners = np.array([(0, 0), (6, 0), (6, 2.5), (4.5, 2.5), (3.5, 4), (0, 4.5), (0.5, 2), (0, 0)])
    places = rng.uniform(0, len(corners) - 1, (2, 900))
    clouds = np.stack([np.interp(places, range(len(corners)), axis) for axis in corners.T], axis=-1)
    source, target = clouds + 0.004 * rng.normal(size=clouds.shape)
    source = (source - SLIDE[:2, 2]) @ SLIDE[:2, :2]
    return [source, target, *weights_for(source, target)]


def landmarks(*shape, pose=TURN):
    rng, size = np.random.default_rng(2), len(pose) - 1
    source = rng.normal(size=(*shape, size)) + 2
    target = source @ pose[:size, :size].T + pose[:size, size] + 0.02 * rng.normal(size=source.shape)
    return [source, target, *weights_for(source)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("voxel_size", [None, 0.25])
def test_each_method(device, method, voxel_size):
    solve = partial(register, method=method, voxel_size=voxel_size, precision="double")
    gradcheck_along_directions(solve, rooms(), device)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "linear"},
        {"loss": "cauchy", "loss_scale": 0.01},
        {"voxel_size": 0},
        {"init": NEAR, "lock": ("roll", "pitch")},
        {"init": NEAR, "lock": ("x", "yaw")},
        {"prior": (NEAR, np.full(6, 1e-6))},
        {"scale": True},
        {"scale": True, "lock": "y", "prior": (NEAR, 1e-6 * (np.eye(6) + 0.5))},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_of_register(device, options):
    gradcheck_along_directions(partial(register, precision="double", **options), rooms(), device)


@pytest.mark.parametrize(
    "options",
    [{}, {"lock": "x"}, {"scale": True, "prior": (NEAR_SLIDE, np.full(3, 1e-7))}],
    ids=["free", "lock", "prior"],
)
def test_planar_scans(device, options):
    solve = partial(register, init=NEAR_SLIDE, precision="double", **options)
    gradcheck_along_directions(solve, floor_plans(), device)


def test_a_pose_that_the_search_found(device):
    source, *others = rooms()
    solve = partial(register, precision="double")
    gradcheck_along_directions(solve, [move(TURN, source), *others], device)


def test_clouds_with_given_normals(device):
    rng = np.random.default_rng(0)
    (source, source_normals), (target, target_normals) = room(rng, 1500, 0.005), room(rng, 1500, 0.005)

    def solve(source, target, weights):
        clouds = gs.Cloud(source, source_normals, weights, 0.2), gs.Cloud(target, target_normals)
        return gs.register(*clouds, precision="double")

    gradcheck_along_directions(solve, [source, target, *weights_for(source)], device)


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in LOSSES),
        {"loss": "geman_mcclure", "loss_scale": 0.05, "scale": True},
        {"init": NEAR_TURN, "lock": ("x", "roll")},
        {"prior": (NEAR_TURN, 1e-4 * (np.eye(6) + 0.5))},
        {"prior": (NEAR_TURN, np.full(6, 1e-3)), "init": TURN, "lock": "z", "loss": "cauchy", "scale": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_align_in_every_entry(device, options):
    def solve(*arrays):
        return outputs(gs.align(*arrays, precision="double", **options))

    assert torch.autograd.gradcheck(solve, leaves(device, *landmarks(12)), eps=1e-5, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "scale": True, "lock": "y", "init": NEAR_SLIDE}])
@pytest.mark.parametrize("is_shared", [False, True])
def test_align_of_planar_batches(device, is_shared, options):
    source, target, weights = landmarks(3, 20, pose=SLIDE)
    if is_shared:
        source, target, weights = source[0], target[0] + 0.01 * np.sin(target), weights[0]
    solve = partial(gs.align, precision="double", **options)
    gradcheck_along_directions(solve, [source, target, weights], device)


@pytest.mark.parametrize("solver", ["register", "align"])
@pytest.mark.parametrize("has_prior", [False, True])
def test_the_default_precision_agrees(device, solver, has_prior):
    solve, arrays, pose = (
        (register, rooms(), NEAR) if solver == "register" else (gs.align, landmarks(50), TURN)
    )
    options = {"loss": "geman_mcclure", "prior": (pose, np.full(6, 1e-6)) if has_prior else None}
    errors = []
    for first in range(3):
        single = leaves(device, *(array[first:] for array in arrays), dtype=torch.float32)
        double = [each.detach().double().requires_grad_() for each in single]
        found = slopes(solve(*single, **options), single)
        assert all(each.dtype == torch.float32 for each in found)
        expected = slopes(solve(*double, precision="double", **options), double)
        errors.append(max(float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)))
    # Now and then a point lies midway between two others, and each precision matches it to another.
    assert np.median(errors) < 1e-3 and max(errors) < 0.02


@pytest.mark.parametrize("solver", ["register", "align"])
@pytest.mark.parametrize(("offset", "unit"), [((5e5, 5.4e6, 300), 1), (0, 2.0**-20), (0, 2.0**20)])
def test_map_coordinates_and_units(device, solver, offset, unit):
    solve, (source, target, *weights) = (
        (register, rooms()) if solver == "register" else (gs.align, landmarks(50))
    )

    def gradients(offset, unit):
        inputs, offset = leaves(device, source, target, *weights), torch.tensor(offset, device=device)
        moving, fixed = (unit * points + offset for points in inputs[:2])
        moved = solve(moving, fixed, *inputs[2:], loss="geman_mcclure").apply(moving.detach()[:10])
        return torch.autograd.grad(((moved - offset) / unit).sin().sum(), inputs)

    assert_alike(gradients(offset, unit), gradients(0, 1), 1e-3)


def test_a_prior_holds_the_length_of_a_corridor(device):
    """Shifting the target shifts the pose across the corridor, and not along it."""
    rng = np.random.default_rng(0)
    clouds = rng.uniform(0, (12, 2, 2), (2, 4000, 3))
    for wall in range(4):
        clouds[:, wall::4, 1 + wall // 2] = 2 * (wall % 2)
    inputs = leaves(device, *clouds + 0.003 * rng.normal(size=clouds.shape))
    result = gs.register(*inputs, prior=(np.eye(4), np.full(6, 1e-2)))
    assert result.success
    centroid = result.apply(inputs[0].detach().mean(0))
    shifts = [torch.autograd.grad(each, inputs[1], retain_graph=True)[0].sum(0) for each in centroid]
    np.testing.assert_allclose(torch.stack(shifts).cpu(), np.diag([0, 1, 1]), atol=0.02)
