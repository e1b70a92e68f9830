"""The checked keywords of `register` and `register_batch`."""

from numbers import Integral
from typing import Any, NamedTuple

import torch

from gpusolve.choices import METHODS, check_choice
from gpusolve.registration.constraints import Constraints, Lock, PriorLike
from gpusolve.registration.options import SolveOptions, check_length, check_voxel_size, remembered
from gpusolve.runtime import Array


class Keywords(NamedTuple):
    """As the caller gave them."""

    init: Array
    method: str
    voxel_size: float | None
    max_distance: float | None
    scale: bool
    lock: Lock
    prior: PriorLike
    seed: int
    challenge: bool


@remembered
def _plain(
    method: str, voxel_size: Any, max_distance: Any, seed: Any
) -> tuple[str, float | None, float | None, int]:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    lengths = check_voxel_size(voxel_size), check_length("max_distance", max_distance)
    return check_choice("method", method, METHODS), *lengths, int(seed)


class Task(NamedTuple):
    method: str
    voxel_size: float | None
    max_distance: float | None
    options: SolveOptions
    constraints: Constraints
    is_refinement: bool  # the caller gave the start, so no other pose is returned
    always_searches: bool
    challenges: bool  # whether a refined pose that is not beyond doubt must beat those of a search
    seed: int
    device: torch.device

    @classmethod
    def checked(
        cls, given: Keywords, options: SolveOptions, is_planar: bool, items: int | None, device: torch.device
    ) -> "Task":
        always_searches = isinstance(given.init, str)
        if always_searches and given.init != "global":
            raise ValueError(f"init must be a pose, 'global' or None, not {given.init!r}.")
        method, voxel_size, max_distance, seed = _plain(
            given.method, given.voxel_size, given.max_distance, given.seed
        )
        init = None if always_searches else given.init
        return cls(
            method,
            voxel_size,
            max_distance,
            options,
            Constraints.checked(init, given.scale, given.lock, given.prior, is_planar, items),
            init is not None,
            always_searches,
            bool(given.challenge),
            seed,
            device,
        )

    def loss_settings(self) -> tuple[int, float, float, float]:
        offsets = 2 if self.constraints.is_planar else 3
        return self.options.loss_settings(offsets if self.method == "point_to_point" else 1)

    def settings(
        self, gate: Any, loss_scale: Any, source_voxel_size: Any, target_voxel_size: Any
    ) -> dict[str, Any]:
        """As a result shows them, given numbers, or arrays with an entry for each item."""
        return {
            "method": self.method,
            "voxel_size": source_voxel_size,
            "target_voxel_size": target_voxel_size,
            "max_distance": gate,
            **self.options.settings(loss_scale),
            "seed": self.seed,
            **self.constraints.settings(),
        }
