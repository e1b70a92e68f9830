"""What the tests of gradients share."""

from functools import partial

import numpy as np
import torch
from torch.autograd.gradcheck import GradcheckError

import gpusolve as gs

_STEP, _MOVED_ENTRIES = 1e-5, 150


def leaves(device, *arrays, dtype=torch.float64):
    return [torch.tensor(array, dtype=dtype, device=device, requires_grad=True) for array in arrays]


def weights_for(*clouds):
    rng = np.random.default_rng(5)
    return [rng.uniform(0.5, 3, cloud.shape[:-1]) for cloud in clouds]


def register(source, target, source_weights=None, target_weights=None, **options):
    return gs.register(
        source, target, source_weights=source_weights, target_weights=target_weights, **options
    )


def outputs(result):
    assert torch.as_tensor(result.success).all(), result.message
    return (result.T_target_source, result.scale) if result.settings["scale"] else (result.T_target_source,)


def slopes(result, inputs):
    """The gradients of a function that depends on every entry of every pose, in the same way for each."""
    pose = result.T_target_source
    mixture = torch.arange(pose.shape[-1] ** 2).cos().view(pose.shape[-2:]).to(pose)
    return torch.autograd.grad((pose * mixture).sum(), inputs)


def _direction(rng, array, is_weight):
    """Of unit length for points. A weight moves the pose far less than a point does."""
    direction = rng.normal(size=array.shape) * (rng.random(array.shape) < _MOVED_ENTRIES / array.size)
    return direction / np.linalg.norm(direction) * (300 if is_weight else 1)


def _jumps(moved, steps):
    """Whether a step carries some point into another voxel, neighbourhood or match."""
    bends = (
        moved(step)[0] + moved(-step)[0] - 2 * moved(0 * step)[0]
        for step in _STEP * torch.eye(len(steps)).to(steps)
    )
    return any(bend.abs().max() > 1e-5 * _STEP for bend in bends)


def gradcheck_along_directions(solve, arrays, device):
    """gradcheck along a random direction in each array, which is far tighter than its fast mode.

    Two arrays of points come first, and then weights. Directions in which the pose jumps are drawn again.
    """
    rng, (steps,) = np.random.default_rng(1), leaves(device, np.zeros(len(arrays)))
    points = [torch.tensor(array, device=device) for array in arrays]

    def moved(directions, steps):
        return outputs(solve(*(p + step * d for p, step, d in zip(points, steps, directions, strict=True))))

    for is_last in (False, False, False, True):
        along = partial(
            moved, [torch.tensor(_direction(rng, a, at >= 2), device=device) for at, a in enumerate(arrays)]
        )
        try:
            assert torch.autograd.gradcheck(along, steps, eps=_STEP, atol=3e-7, rtol=1e-4)
            return
        except GradcheckError:
            if is_last or not _jumps(along, steps):
                raise


def assert_alike(found, expected, share):
    for a, b in zip(found, expected, strict=True):
        assert b.norm() > 0 and (a.to(b) - b).norm() <= share * b.norm()
