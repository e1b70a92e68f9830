"""Rotates points by quaternions and translates them, in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpusolve.kernels.transform_launches import Batch, batch_of, move, point_gradient, pose_gradients
from gpusolve.runtime import FLOATS, Array, as_tensor, choose_device, home_of, if_out_of_memory, to_home


class _Transform(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, points: Tensor, quat: Tensor, trans: Tensor, batch: Batch, scalar_first: bool
    ) -> Tensor:
        context.save_for_backward(points, quat, trans)
        context.settings = (batch, scalar_first)
        return move(points, quat, trans, batch, scalar_first)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        points, quat, trans = context.saved_tensors
        upstream = upstream.contiguous()
        by_points = by_quat = by_trans = None
        if context.needs_input_grad[0]:
            by_points = point_gradient(upstream, points, quat, *context.settings)
        if any(context.needs_input_grad[1:]):
            by_quat, by_trans = pose_gradients(upstream, points, quat, trans, *context.settings)
        return by_points, by_quat, by_trans, None, None


def _apply(points: Tensor, quat: Tensor, trans: Tensor, batch: Batch, scalar_first: bool) -> Tensor:
    """Transform tensors that share a dtype and a device."""
    tracked = points.requires_grad or quat.requires_grad or trans.requires_grad
    run = _Transform.apply if tracked and torch.is_grad_enabled() else move
    return run(points.contiguous(), quat.contiguous(), trans.contiguous(), batch, bool(scalar_first))


def _check_rotations(quat: Tensor) -> None:
    rows = np.ascontiguousarray(quat.numpy(force=True)).reshape(-1, 4)
    # Four booleans are read as one integer, since NumPy reduces short rows slowly.
    valid = (np.isfinite(rows).view(np.int32) == 0x01010101) & ((rows != 0).view(np.int32) != 0)
    if not valid.all():
        row = valid.argmin()
        name = f"quat[{row}]" if quat.ndim > 1 else "quat"
        raise ValueError(f"{name} is {rows[row].tolist()}, but a rotation must be finite and not zero.")


def _apply_to_any(inputs: dict[str, Array], scalar_first: bool) -> Array:
    homes = {name: home for name, value in inputs.items() if (home := home_of(value))}
    if len(set(homes.values())) > 1:
        listed = ", ".join(f"{name} is on {home}" for name, home in homes.items())
        raise ValueError(f"The tensors must be on one device, but {listed}.")
    points, quat, trans = (as_tensor(value, name).resolve_neg() for name, value in inputs.items())
    batch = batch_of(points.shape, quat.shape, trans.shape)
    if quat.is_cpu:
        _check_rotations(quat)
    device = choose_device(None, homes.values(), gains_from_gpu=False)
    dtype = torch.float64 if torch.float64 in (points.dtype, quat.dtype, trans.dtype) else torch.float32
    points, quat, trans = (tensor.to(device, dtype) for tensor in (points, quat, trans))
    return to_home(_apply(points, quat, trans, batch, scalar_first), next(iter(homes.values()), None))


@if_out_of_memory("Transform fewer points or items at a time.")
def transform_points(points: Array, quat: Array, trans: Array, *, scalar_first: bool = True) -> Array:
    """R(quat / |quat|) p + trans for each point p, with gradients for all three inputs.

    `points` is (B, N, 3), `quat` is (B, 4) and `trans` is (B, 3). An input without the batch axis, or
    with B = 1, serves every item; the result is (N, 3) if none has that axis. `quat` is w x y z, or
    x y z w if `scalar_first` is false. The result is FP64 if any input is, and otherwise FP32.

    A quaternion that is zero or not finite raises ValueError if it is on the host. On the GPU, where
    a check would have to wait for the device, its item's points come out as NaN.
    """
    if (
        type(points) is type(quat) is type(trans) is Tensor
        and points.get_device() == quat.get_device() == trans.get_device() >= 0
        and points.dtype is quat.dtype is trans.dtype in FLOATS
    ):  # Small calls take less time on the GPU than the conversions below.
        return _apply(points, quat, trans, batch_of(points.shape, quat.shape, trans.shape), scalar_first)
    return _apply_to_any({"points": points, "quat": quat, "trans": trans}, scalar_first)
