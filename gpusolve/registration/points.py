"""A caller's points, normals and weights, checked but not yet prepared."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.runtime import Array, as_tensor

LEAST_POINTS = 3


def check_columns(shape: tuple[int, ...], name: str, *, may_be_batched: bool = False) -> None:
    is_table = len(shape) == 2 or (may_be_batched and len(shape) == 3)
    if is_table and shape[-1] in (2, 3):
        return
    hint = ""
    if is_table and shape[-2] in (2, 3):
        hint = " It looks transposed: each point is a row."
    elif is_table and shape[-1] > 3:
        hint = " Pass the x, y and z columns alone."
    spatial = "(N, 3) or (B, N, 3)" if may_be_batched else "(N, 3)"
    raise ValueError(f"{name} must have shape {spatial}, or two columns in 2D, not {shape}.{hint}")


def check_points(value: Array, name: str, *, may_be_batched: bool = False) -> torch.Tensor:
    """The points as they lie, in two or three columns."""
    points = as_tensor(value, name)
    points, shape = points.detach() if points.requires_grad else points, tuple(points.shape)
    if shape != (0,):
        check_columns(shape, name, may_be_batched=may_be_batched)
    count = shape[-2] if len(shape) > 1 else 0
    if not LEAST_POINTS <= count <= MOST_ROWS:
        raise ValueError(
            f"{name} has {count} points; a pose needs at least {LEAST_POINTS}, and at most {MOST_ROWS} fit."
        )
    return points


def check_weights(value: Array, *shapes: tuple[int, ...], name: str = "weights") -> torch.Tensor:
    weights = as_tensor(value, name).detach()
    if weights.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {shapes[0]}, one for each point, not {tuple(weights.shape)}."
        )
    return relative_weights(weights, name)


def relative_weights(weights: torch.Tensor, name: str, lengths: torch.Tensor | None = None) -> torch.Tensor:
    """The weights over the largest of their row, or of their run if `lengths` cuts one row into runs.

    Only their ratios matter, so the divisor has no gradient; and FP32 must hold their products.
    """
    if (weights < 0).any():
        raise ValueError(f"{name} must not be negative.")
    if not weights.numel():
        return weights
    finite = weights.detach().nan_to_num(0, 0)
    if lengths is None:
        largest = finite.amax(-1, keepdim=True)
    else:
        largest = torch.segment_reduce(finite, "max", lengths=lengths, initial=0)
        largest = largest.repeat_interleave(lengths, output_size=len(weights))
    return weights / largest.where(largest > 0, 1)


def in_space(rows: torch.Tensor) -> torch.Tensor:
    """Rows of three columns: planar ones get z = 0."""
    return rows if rows.shape[-1] == 3 else torch.nn.functional.pad(rows, (0, 1))


class Given(NamedTuple):
    """The caller's own tensors, with their autograd history. One that needs no gradient is None."""

    points: torch.Tensor | None
    weights: torch.Tensor | None

    @classmethod
    def of(cls, points: Array, weights: Array) -> "Given | None":
        """None if neither needs a gradient."""
        points = points if getattr(points, "requires_grad", False) else None
        weights = weights if getattr(weights, "requires_grad", False) else None
        return None if points is None and weights is None else cls(points, weights)

    def copied(self) -> "Given | None":
        """As they are now, with their history if gradients are on."""
        return self.of(*(None if each is None else each.clone() for each in self))


class RawCloud(NamedTuple):
    """Points and normals have three columns, also if the caller gave two."""

    points: torch.Tensor
    normals: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    is_planar: bool = False
    given: Given | None = None

    @classmethod
    def checked(cls, name: str, points: Array, normals: Array = None, weights: Array = None) -> "RawCloud":
        given = Given.of(points, weights)
        points = check_points(points, name)
        if normals is not None:
            normals = as_tensor(normals, "normals").detach()
            if normals.shape != points.shape:
                raise ValueError(
                    f"normals must have the points' shape, {tuple(points.shape)}, not {tuple(normals.shape)}."
                )
            # Many files have the columns, and nothing in them.
            normals = in_space(normals) if (normals.abs() > 0).any() else None
        if weights is not None:  # a Cloud's are "weights", and a call's "source_weights" or "target_weights"
            weights = check_weights(
                weights, (len(points),), name=f"{name.split()[0]}_weights".removeprefix("points_")
            )
        return cls(in_space(points), normals, weights, points.shape[1] == 2, given)

    def mapped(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "RawCloud":
        normals, weights = (None if part is None else change(part) for part in (self.normals, self.weights))
        return RawCloud(change(self.points), normals, weights, self.is_planar, self.given)
