"""Turns raw points into a surface: thinned, centred, with a tree and normals."""

import math
import warnings
from typing import Any

import torch

from gpusolve.neighbors.ordering import Ordering, rows_record
from gpusolve.neighbors.tree import Tree
from gpusolve.registration.points import LEAST_POINTS, RawCloud
from gpusolve.runtime import Records, Replay, constant, load, record, send

_SURFEL_SIZE, _TOTAL_SIZE = 8, 8  # the numbers in the C++ structs Surfel and Total, with their padding
_LEAST_VOXELS = 10


class Surface:
    """The memory of a prepared cloud. How much of it is in use is known only on the device."""

    def __init__(self, capacity: int, dtype: torch.dtype, device: torch.device, survey: Records) -> None:
        self.capacity, self.tree = capacity, Tree(capacity, 3, dtype, device)
        self._memory = {
            "surfels": torch.empty((capacity, _SURFEL_SIZE), dtype=dtype, device=device),
            "survey": survey,
            "voxel_size": torch.empty(1, dtype=torch.float64, device=device),
        }
        self.record = record("Surface", tree=self.tree.record, **self._memory)


class SurfaceBuilder:
    """Prepares, into `surface`, any cloud of up to `capacity` points, by one replay and without waiting.

    `normals` is "given", "estimated" or "unused".
    """

    def __init__(
        self, capacity: int, dtype: torch.dtype, device: torch.device, normals: str, has_weights: bool
    ) -> None:
        self._device, self._input = device, Records("CloudSource", device)
        self._ordering = ordering = Ordering(self._input, capacity, 3, device)
        self.surface = surface = Surface(capacity, dtype, device, ordering.survey)
        thinning = load(
            "registration/thin.h", device, Real=dtype, kHasNormals=int(normals == "given"), kDimension=3
        )

        def empty(size: int, kind: torch.dtype) -> torch.Tensor:
            return torch.empty(size, dtype=kind, device=device)

        self._usable = empty(capacity, torch.uint8) if normals == "given" or has_weights else 0
        self._scratch = {
            "points": empty(4 * capacity, dtype),
            "normals": empty(3 * capacity, dtype) if normals == "given" else 0,
            "is_first": empty(capacity, torch.uint8),
            "counts": empty(ordering.chunk_count, torch.int32),
            "starts": empty(capacity + 1, torch.int32),
            "group_sums": empty(
                capacity // constant("registration/thin.h", "kGroup") * _TOTAL_SIZE, torch.float64
            ),
        }
        space = record(
            "ThinningSpace",
            keys=ordering.keys,
            rows=ordering.rows,
            voxel_keys=ordering.spare_keys,
            **self._scratch,
        )

        def launch_all() -> None:
            if isinstance(self._usable, torch.Tensor):
                thinning.mark_usable(capacity, self._input, self._usable)
            ordering.measure()
            thinning.choose_voxel(1, self._input, ordering.survey, surface.record)
            ordering.sort()
            thinning.mark_voxels.on_blocks(ordering.chunk_count, self._input, surface.record, space)
            thinning.list_voxels.on_blocks(ordering.chunk_count, surface.record, space)
            thinning.average_voxels(capacity, surface.record, space)
            surface.tree.join(ordering.spare_keys, scratch=ordering.keys[:capacity])
            if normals == "estimated":
                kernels = load("registration/normals.h", device, Real=dtype, kDimension=3)
                kernels.estimate_normals(capacity, surface.record)

        self.build = Replay(device, launch_all)

    def receive(self, cloud: RawCloud, voxel_size: float | None) -> RawCloud:
        """Set the input of the next `build`. Returns the cloud on the device, to be kept until that is done."""
        sent = RawCloud(*(None if part is None else send(part, self._device) for part in cloud))  # type: ignore[arg-type]
        self._input.write(
            record(
                "CloudSource",
                source=record("PointSource", points=rows_record(sent.points), usable=self._usable),
                normals=rows_record(sent.normals),
                weights=rows_record(sent.weights),
                voxel_size=-1 if voxel_size is None else voxel_size,
            )
        )
        return sent


def check_surface(name: str, cloud: RawCloud, summary: Any) -> None:
    """Raise, or warn, if a SurfaceSummary shows that the cloud cannot give a good pose."""
    survey = summary.survey
    if survey.count < LEAST_POINTS:
        raise ValueError(
            f"{name} has {survey.count} usable points of {len(cloud.points)}; a pose needs at least {LEAST_POINTS}. "
            "The others have NaN or infinite values, a zero normal or a zero weight."
        )
    if cloud.points.dtype == torch.float32:
        offset = max(map(abs, survey.centre[:3]))
        step = math.ldexp(1, math.frexp(offset)[1] - 24)
        if step > min(summary.pitch / 10, survey.spread / 1000) > 0:
            warnings.warn(
                f"{name} is float32 but lies {offset:.3g} from the origin, where float32 steps are {step:.3g}. "
                "Its detail was lost before this call: load it as float64.",
                stacklevel=2,
            )
    if (
        summary.count < min(_LEAST_VOXELS, survey.distinct_count)
        and summary.voxel_size > summary.natural_voxel_size
    ):
        extent = max(high - low for low, high in zip(survey.low[:3], survey.high[:3], strict=True))
        raise ValueError(
            f"voxel_size {summary.voxel_size:g} is too large for {name}, which is {extent:.3g} across: it leaves "
            f"{summary.count} points. Leave it out, or try {summary.natural_voxel_size:.2g}."
        )
    if summary.count < LEAST_POINTS:
        raise ValueError(f"{name} has {summary.count} distinct points; a pose needs at least {LEAST_POINTS}.")
