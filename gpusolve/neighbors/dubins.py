"""Dubins paths between pairs of poses."""

import math
from functools import cached_property
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.encoding import Encoder, encoder_for
from gpusolve.neighbors.metrics import Dubins
from gpusolve.neighbors.scalars import unwrapped
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_tensor,
    check_fits,
    choose_device,
    home_of,
    if_out_of_memory,
    record,
    send,
    target_for,
    to_home,
)
from gpusolve.runtime.pages import empty

WORDS = ("LSL", "LSR", "RSL", "RSR", "LRL", "RLR", "LRL", "RLR")  # in the order of csrc/neighbors/dubins.h
_GPU_FROM_PATHS = 5_000


def spelled(choices: torch.Tensor) -> Any:
    """The words with these numbers, as NumPy strings."""
    return np.array(WORDS)[choices.cpu().numpy()]


class Journeys:
    """Pairs of encoded poses, and the shortest path of each."""

    def __init__(self, encoder: Encoder, starts: torch.Tensor, goals: torch.Tensor) -> None:
        self.encoder, self._starts, self._goals, self.count = encoder, starts, goals, starts.shape[0]
        self.lengths, self.segments = self.empty(), self.empty(3)
        self.choices = torch.empty_like(self.lengths, dtype=torch.int64)
        self.kernels.shortest_paths(self.count, self.record, self.lengths, self.choices, self.segments)

    # These two are not stored, since a copy could not take them along.
    @property
    def kernels(self) -> SimpleNamespace:
        return self.encoder.kernels("paths")

    @property
    def record(self) -> Any:
        settings = self.encoder.settings
        return record("Journeys", starts=self._starts, goals=self._goals, count=self.count, settings=settings)

    def empty(self, *shape: int) -> torch.Tensor:
        return empty((self.count, *shape), self.encoder.dtype, self.encoder.device)


class DubinsCandidates(NamedTuple):
    """The eight paths that could join each pair, on the axis after the batch's.

    The first LRL and RLR have a middle arc of more than half a turn, and the second less. Where a path is not
    feasible, its length is infinite and the rest is NaN.
    """

    words: tuple[str, ...]
    feasible: Array  # (..., 8)
    length: Array  # (..., 8)
    segments: Array  # (..., 8, 3)
    centres: Array  # (..., 8, 3, 2), of each segment's circle; NaN for a straight
    tangent_points: Array  # (..., 8, 2, 2), where the first segment ends and where the last begins


class DubinsPaths:
    """The shortest paths of a batch, as `dubins_paths` returns them.

    `length` has the batch's shape, and `segments` three lengths for each path. `choice` is the path's place
    among its `candidates`.
    """

    def __init__(self, journeys: Journeys, shape: tuple[int, ...], home: torch.device | None) -> None:
        self._journeys, self._shape, self._home = journeys, shape, home
        self.device = journeys.encoder.device
        self.length = self._delivered(journeys.lengths.clone())
        self.segments = self._delivered(journeys.segments.clone())
        self.choice = self._delivered(journeys.choices.clone())

    @cached_property
    def word(self) -> Any:
        """Such as "LSR", for left, straight, right: NumPy strings in the batch's shape."""
        return spelled(self._journeys.choices.view(self._shape))

    @cached_property
    @if_out_of_memory("Take fewer paths at a time.")
    def candidates(self) -> DubinsCandidates:
        journeys, words = self._journeys, len(WORDS)
        shapes = ((), (3,), (3, 2), (2, 2))
        self._check_fits(words * sum(map(math.prod, shapes)), "The candidates", "Take fewer paths at a time.")
        lengths, *others = (journeys.empty(words, *shape) for shape in shapes)
        journeys.kernels.list_candidates(journeys.count * words, journeys.record, lengths, *others)
        return DubinsCandidates(WORDS, *map(self._delivered, (lengths.isfinite(), lengths, *others)))

    @if_out_of_memory("Use a longer step, or fewer paths at a time.")
    def sample(self, step: float) -> Array:
        """Poses `step` apart along each path, (..., M, 3), from its start to its goal.

        M suits the longest path, and the others repeat their last pose. Headings are in (-pi, pi].
        """
        step = unwrapped(step)
        if not isinstance(step, Real) or not 0 < step < math.inf:
            raise ValueError(f"step must be a positive number, not {step!r}.")
        journeys = self._journeys
        steps = float(journeys.lengths.max()) / step if journeys.count else 0
        self._check_fits(3 * (steps + 1), "The samples", "Use a longer step, or fewer paths at a time.")
        samples = math.ceil(steps) + 1
        poses = journeys.empty(samples, 3)
        arguments = (journeys.record, journeys.choices, journeys.segments, float(step), samples, poses)
        journeys.kernels.sample_paths(journeys.count * samples, *arguments)
        return self._delivered(poses)

    def _check_fits(self, numbers_per_path: float, what: str, advice: str) -> None:
        size = self._journeys.lengths.nbytes * numbers_per_path
        check_fits(int(min(size, 1e30)), self.device, what, advice)

    def _delivered(self, result: torch.Tensor) -> Array:
        target_for(self.device).wait()  # the next call may come on another stream
        return to_home(result.view(self._shape + result.shape[1:]), self._home)


@if_out_of_memory("Take fewer paths at a time.")
def dubins_paths(start: Array, end: Array, radius: float, *, device: DeviceLike = None) -> DubinsPaths:
    """The shortest forward paths from `start` to `end` that turn no tighter than `radius`.

    Poses are `x y heading`, (..., 3), and the two batches broadcast. Results are FP32 if both are, and FP64
    otherwise. They are tensors if either is one.
    """
    layout = Dubins(radius).layout(3)
    poses = {"start": as_tensor(start, "start").detach(), "end": as_tensor(end, "end").detach()}
    for name, rows in poses.items():
        if rows.shape[-1:] != (3,):
            raise ValueError(f"{name} must have shape (..., 3), {layout.row}, not {tuple(rows.shape)}.")
    shapes = [tuple(rows.shape) for rows in poses.values()]
    try:
        shape = np.broadcast_shapes(*shapes)[:-1]
    except ValueError:
        raise ValueError(
            f"start and end must broadcast, but have shapes {shapes[0]} and {shapes[1]}."
        ) from None
    homes, count = [home_of(start), home_of(end)], math.prod(shape)
    chosen = choose_device(device, homes, count >= _GPU_FROM_PATHS)
    encoder = encoder_for(layout, torch.promote_types(poses["start"].dtype, poses["end"].dtype), chosen)
    check_fits(3 * count * encoder.point_size, chosen, "The paths", "Take fewer at a time.")

    def encoded(name: str) -> torch.Tensor:
        points, size = encoder.encoded(send(poses[name], chosen), name), encoder.point_size
        return points.expand(*shape, size).contiguous().view(count, size)

    return DubinsPaths(Journeys(encoder, encoded("start"), encoded("end")), shape, homes[0] or homes[1])
