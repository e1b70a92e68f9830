"""The keywords of `register_many`, and their checks."""

import sys
import time
from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch

from gpusolve.bad_rows import refuse_rows
from gpusolve.feedback import Progress
from gpusolve.models.inputs import as_indices
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.poses import check_poses
from gpusolve.registration.task import Keywords, Task
from gpusolve.runtime import Array, DeviceLike, Distributed, as_array, as_tensor
from gpusolve.solver import Loss

_SECONDS_PER_LINE = 1.0


class Frames(NamedTuple):
    """What the scans' files say of the frame for the result, by index."""

    preferred: list[int]  # as the anchor, before the first scan, whether or not they have rough poses
    poses: dict[int, np.ndarray]  # 4x4: what a scan keeps as the anchor, if it has no rough pose


class ManyKeywords(NamedTuple):
    """As the caller gave them."""

    init: Array
    anchor: int | None
    sequence: bool | None
    pairs: Array
    refine: bool
    method: str
    voxel_size: float | None
    max_distance: float | None
    loss: Loss | str | None
    loss_scale: float | None
    max_iterations: int
    linear_solver: str
    precision: str
    seed: int
    progress: bool | Progress
    distributed: Distributed
    device: DeviceLike
    frames: Frames | None = None

    def task(self, is_planar: bool, device: torch.device) -> Task:
        """That of every pair, but for its start. `linear_solver` is for the joint refinement alone."""
        options = SolveOptions.checked(
            self.loss, self.loss_scale, self.max_iterations, self.linear_solver, self.precision
        )
        given = Keywords(
            None, self.method, self.voxel_size, self.max_distance, False, (), None, self.seed, True
        )
        return Task.checked(given, options._replace(linear_solver="auto"), is_planar, None, device)


class Hints(NamedTuple):
    """What the caller knows of how the scans lie."""

    poses: np.ndarray  # 4x4, and the identity for a scan without one
    has_pose: np.ndarray
    is_planar: bool | None  # by the poses' size
    anchor: int | None
    sequence: bool | None
    pairs: np.ndarray
    frames: Frames | None

    @classmethod
    def checked(cls, given: ManyKeywords, count: int) -> "Hints":
        is_number = isinstance(given.anchor, Integral) and not isinstance(given.anchor, bool)
        if not (given.anchor is None or (is_number and -count <= given.anchor < count)):
            raise ValueError(f"anchor must be one of the {count} scans, not {given.anchor!r}.")
        if not isinstance(given.sequence, bool | np.bool_ | None):
            raise ValueError(f"sequence must be True, False or None, not {given.sequence!r}.")
        pairs = as_array([] if given.pairs is None else given.pairs, "pairs")
        pairs = (
            as_indices(pairs, "pairs", (len(np.atleast_1d(pairs)), 2), count, "scans")
            if pairs.size
            else np.empty((0, 2), int)
        )
        refuse_rows("pairs", pairs[:, 0] == pairs[:, 1], "joins a scan to itself")
        anchor = None if given.anchor is None else int(given.anchor) % count
        sequence = None if given.sequence is None else bool(given.sequence)
        return cls(*_rough_poses(given.init, count), anchor, sequence, pairs, given.frames)

    def among(self, numbers: np.ndarray, is_planar: bool, faults: dict[int, str]) -> "Hints":
        """For the usable scans alone, in the graph's numbers."""
        if self.is_planar not in (None, is_planar):
            raise ValueError(
                f"The scans are {3 - is_planar}D, so init must hold {4 - is_planar}x{4 - is_planar} poses."
            )
        if self.anchor is not None and self.anchor in faults:
            raise ValueError(f"The anchor cannot be used. {faults[self.anchor]}")
        frames = self.frames
        if frames:
            places = {number: at for at, number in enumerate(numbers.tolist())}
            frames = Frames(
                [places[number] for number in frames.preferred if number in places],
                {places[number]: pose for number, pose in frames.poses.items() if number in places},
            )
        return self._replace(
            frames=frames,
            poses=self.poses[numbers],
            has_pose=self.has_pose[numbers],
            anchor=None if self.anchor is None else int(np.searchsorted(numbers, self.anchor)),
            pairs=np.searchsorted(numbers, self.pairs[np.isin(self.pairs, numbers).all(axis=1)]),
        )


def _rough_poses(init: Array, count: int) -> tuple[np.ndarray, np.ndarray, bool | None]:
    if init is None:
        return np.tile(np.eye(4), (count, 1, 1)), np.zeros(count, bool), None
    poses = np.array(as_tensor(init, "init").numpy(force=True), np.float64)
    if poses.shape not in ((count, 4, 4), (count, 3, 3)):
        raise ValueError(
            f"init must have a 4x4 pose, or a 3x3 one in 2D, for each of the {count} scans, "
            f"but has shape {poses.shape}."
        )
    has_pose, is_planar = np.isnan(poses).sum(axis=(1, 2)) < poses[0].size, poses.shape[1] == 3
    poses[~has_pose] = np.eye(poses.shape[1])
    return check_poses("init", poses, is_planar, False, count), has_pose, is_planar


def as_progress(given: bool | Progress) -> Progress:
    """True prints a line on standard error as each stage starts, and then about every second."""
    if callable(given):
        return given
    last = ("", 0.0)

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if given and (stage != last[0] or time.monotonic() > last[1] + _SECONDS_PER_LINE):
            print(f"{stage}: {done} of {total}", file=sys.stderr, flush=True)
            last = stage, time.monotonic()

    return show
