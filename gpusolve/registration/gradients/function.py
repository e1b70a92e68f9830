"""Joins a result to autograd."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from gpusolve.registration.result import Registration
from gpusolve.runtime import Array, as_tensor, home_of, send

Tensors = Sequence[torch.Tensor | None]
# From a Pull record for each item, the inputs, and whether each needs a gradient, to their gradients.
PullBack = Callable[[torch.Tensor, Tensors, Sequence[bool]], Tensors]


def needs_gradient(*values: Array) -> bool:
    return torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in values)


def tracked(value: Array) -> torch.Tensor:
    """A tensor as it is. Anything else is copied, since autograd would not notice a change to it."""
    tensor = as_tensor(value, "a cloud")
    return tensor if isinstance(value, torch.Tensor) else tensor.clone()


def _pulls(by_pose: torch.Tensor, by_scale: torch.Tensor) -> torch.Tensor:
    size = by_pose.shape[-1] - 1
    rows = by_pose.reshape(-1, size + 1, size + 1)[:, :size]
    pulls = rows.new_zeros((len(rows), 13))
    pose = pulls[:, :12].view(-1, 3, 4)
    pose[:, :size, :size], pose[:, :size, 3], pulls[:, 12] = rows[..., :size], rows[..., size], by_scale
    return pulls


class _Pose(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        pull_back: PullBack,
        device: torch.device,
        watched: Tensors,
        pose: torch.Tensor,
        scale: torch.Tensor,
        *inputs: torch.Tensor | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        context.pull_back, context.device, context.count = pull_back, device, len(inputs)
        context.save_for_backward(*inputs, *watched)
        return pose.clone(), scale.clone()

    @staticmethod
    def backward(context: Any, *slopes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        # torch's once_differentiable lets a wrong second derivative through under a linear loss.
        if torch.is_grad_enabled():
            raise RuntimeError(
                "A registration has first derivatives only, so it cannot take create_graph=True."
            )
        inputs, device = context.saved_tensors[: context.count], context.device
        sent = [None if each is None else send(each.detach(), device) for each in inputs]
        found = context.pull_back(_pulls(*slopes).to(device), sent, context.needs_input_grad[-len(inputs) :])
        return (None,) * 5 + tuple(
            None if slope is None else slope.to(like) for slope, like in zip(found, inputs, strict=True)
        )


def attach(result: Registration, pull_back: PullBack, inputs: Tensors, watched: Tensors = ()) -> Registration:
    """The same result, with a history. A change to `inputs` or `watched` makes the backward pass raise."""
    shown = result.T_target_source
    home = home_of(shown) or home_of(next(filter(needs_gradient, inputs)))
    values = (torch.as_tensor(each, dtype=torch.float64, device=home) for each in (shown, result.scale))
    pose, scale = _Pose.apply(pull_back, torch.device(result.device), watched, *values, *inputs)
    return replace(result, T_target_source=pose, scale=scale if result.settings["scale"] else result.scale)
