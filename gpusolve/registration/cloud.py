"""A cloud that is prepared once and registered many times."""

from functools import lru_cache, partial
from typing import Any

import torch

from gpusolve.choices import PRECISIONS, check_choice
from gpusolve.registration.checks import check_surface
from gpusolve.registration.options import check_voxel_size
from gpusolve.registration.points import RawCloud
from gpusolve.registration.surface import Surface, prepare_surface
from gpusolve.runtime import Array, DeviceLike, choose_device, home_of, if_out_of_memory, send, target_for

GPU_FROM_POINTS = 100
_KEPT_SURFACES = 2


def working_type(precision: str) -> torch.dtype:
    return torch.float64 if precision == "double" else torch.float32


def _prepare(raw: RawCloud, voxel_size: float | None, dtype: torch.dtype, device: torch.device) -> Surface:
    surface = prepare_surface(raw, voxel_size, dtype, device)
    check_surface("the Cloud", raw, surface.summary)
    target_for(device).wait()  # later calls may come on other streams
    return surface


class Cloud:
    """A copy of `points`, (N, 3) or (N, 2), thinned and with its tree and normals, for any number of calls.

    Normals are estimated unless given; their sign does not matter. A match counts as much as the product
    of its two points' weights. Rows with NaN or infinite values, a zero normal or a zero weight are left
    out. A call that asks for another voxel size, device or precision prepares the cloud again.
    """

    @if_out_of_memory("Pass a larger voxel_size, use fewer points, or keep fewer Clouds at a time.")
    def __init__(
        self,
        points: Array,
        normals: Array = None,
        weights: Array = None,
        voxel_size: float | None = None,
        *,
        precision: str = "mixed",
        device: DeviceLike = None,
    ) -> None:
        raw = RawCloud.checked("points", points, normals, weights)
        dtype = working_type(check_choice("precision", precision, PRECISIONS))
        self.voxel_size = check_voxel_size(voxel_size)
        self.home = home_of(points)
        self.device = choose_device(device, [self.home], len(raw.points) >= GPU_FROM_POINTS)
        raw = raw._replace(given=raw.given and raw.given.copied())
        self.raw = raw.mapped(lambda part: send(part, self.device).clone())
        self._dtype = dtype
        self._prepare_own()

    def _prepare_own(self) -> None:
        self.surface = lru_cache(_KEPT_SURFACES)(partial(_prepare, self.raw))
        self.surface(self.voxel_size, self._dtype, self.device)

    def __len__(self) -> int:
        return len(self.raw.points)

    def essentials(self) -> object:
        """What the ranks of a team compare."""
        return self.raw[:3], self.voxel_size

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "surface"}
        return {**state, "raw": self.raw._replace(given=None)}  # a history cannot be copied

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_own()
