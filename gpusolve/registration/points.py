"""A caller's points, normals and weights, checked but not yet prepared."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.runtime import Array, as_tensor

LEAST_POINTS = 3


def check_points(value: Array, name: str, *, may_be_batched: bool = False) -> torch.Tensor:
    points = as_tensor(value, name).detach()
    shape = tuple(points.shape)
    is_table = len(shape) == 2 or (may_be_batched and len(shape) == 3)
    if shape != (0,) and not (is_table and shape[-1] == 3):
        hint = ""
        if is_table and shape[-2] == 3:
            hint = " It looks transposed: each point is a row."
        elif is_table and shape[-1] > 3:
            hint = " Pass the x, y and z columns alone."
        raise ValueError(
            f"{name} must have shape (N, 3){' or (B, N, 3)' * may_be_batched}, not {shape}.{hint}"
        )
    count = shape[-2] if is_table else 0
    if not LEAST_POINTS <= count <= MOST_ROWS:
        raise ValueError(
            f"{name} has {count} points; a pose needs at least {LEAST_POINTS}, and at most {MOST_ROWS} fit."
        )
    return points


def check_weights(value: Array, *shapes: tuple[int, ...]) -> torch.Tensor:
    weights = as_tensor(value, "weights").detach()
    if weights.shape not in shapes:
        raise ValueError(
            f"weights must have shape {shapes[0]}, one for each point, not {tuple(weights.shape)}."
        )
    if (weights < 0).any():
        raise ValueError("weights must not be negative.")
    # Only their ratios matter, and FP32 must hold their products.
    largest = weights.nan_to_num(0, 0).amax(-1, keepdim=True)
    return weights / largest.where(largest > 0, 1)


class RawCloud(NamedTuple):
    points: torch.Tensor
    normals: torch.Tensor | None = None
    weights: torch.Tensor | None = None

    @classmethod
    def checked(cls, name: str, points: Array, normals: Array = None, weights: Array = None) -> "RawCloud":
        points = check_points(points, name)
        if normals is not None:
            normals = as_tensor(normals, "normals").detach()
            if normals.shape != points.shape:
                raise ValueError(
                    f"normals must have the points' shape, {tuple(points.shape)}, not {tuple(normals.shape)}."
                )
            if not (normals.abs() > 0).any():  # many files have the columns, and nothing in them
                normals = None
        return cls(points, normals, None if weights is None else check_weights(weights, (len(points),)))

    def mapped(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "RawCloud":
        normals, weights = (None if part is None else change(part) for part in (self.normals, self.weights))
        return RawCloud(change(self.points), normals, weights)
