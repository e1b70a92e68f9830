"""Turns raw points into a surface: thinned, centred, with a tree and normals."""

from typing import Any

import torch

from gpusolve.neighbors.ordering import Ordering, rows_record
from gpusolve.neighbors.tree import Tree
from gpusolve.registration.points import RawCloud
from gpusolve.runtime import Records, Replay, constant, load, record, record_type, send

_SURFEL_SIZE, _TOTAL_SIZE = 8, 8  # the numbers in the C++ structs Surfel and Total, with their padding


class Surface:
    """The memory of a prepared cloud. How much of it is in use is known only on the device."""

    def __init__(
        self, capacity: int, rows: int, dtype: torch.dtype, device: torch.device, survey: Records
    ) -> None:
        self.capacity, self.tree = capacity, Tree(capacity, 3, dtype, device)
        self.record = record(
            "Surface",
            tree=self.tree.record,
            surfels=torch.empty((capacity, _SURFEL_SIZE), dtype=dtype, device=device),
            survey=survey,
            voxel_size=torch.empty(1, dtype=torch.float64, device=device),
            traits=torch.empty(4, dtype=torch.float64, device=device),
            surfel_of_row=torch.empty(rows, dtype=torch.int32, device=device),
        )

    def trimmed(self, count: int) -> "Surface":
        """A copy with room for only the `count` surfels that are in use."""
        members = self.record.members
        surfels, rows = members["surfels"], len(members["surfel_of_row"])
        copy = Surface(count, rows, surfels.dtype, surfels.device, members["survey"])
        for to, source in ((copy.record, self.record), (copy.tree.record, self.tree.record)):
            for name, array in to.members.items():
                if isinstance(array, torch.Tensor):
                    array.copy_(source.members[name][: len(array)])
        return copy


class SurfaceBuilder:
    """Prepares, into `surface`, any cloud of up to `capacity` points, by one replay and without waiting."""

    def __init__(
        self, capacity: int, dtype: torch.dtype, device: torch.device, has_normals: bool, has_weights: bool
    ) -> None:
        self._device, self._input = device, Records("CloudSource", device)
        self._ordering = ordering = Ordering(self._input, capacity, 3, device)
        self.surface = surface = Surface(capacity, capacity, dtype, device, ordering.survey)
        self._thinning = thinning = load(
            "registration/thin.h", device, Real=dtype, kHasNormals=int(has_normals), kDimension=3
        )
        estimating = None if has_normals else load("registration/normals.h", device, Real=dtype, kDimension=3)

        def empty(size: int, kind: torch.dtype) -> torch.Tensor:
            return torch.empty(size, dtype=kind, device=device)

        self._usable = empty(capacity, torch.uint8) if has_normals or has_weights else 0
        space = record(
            "ThinningSpace",
            keys=ordering.keys,
            rows=ordering.rows,
            voxel_keys=ordering.spare_keys,
            points=empty(4 * capacity, dtype),
            normals=empty(3 * capacity, dtype) if has_normals else 0,
            is_first=empty(capacity, torch.uint8),
            counts=empty(ordering.chunk_count, torch.int32),
            chunk_sums=empty(4 * ordering.chunk_count, torch.float64),
            starts=empty(capacity + 1, torch.int32),
            group_sums=empty(
                capacity // constant("registration/thin.h", "kGroup") * _TOTAL_SIZE, torch.float64
            ),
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
            if estimating:
                estimating.estimate_normals(capacity, surface.record)

        self.build = Replay(device, launch_all)

    def receive(self, cloud: RawCloud, voxel_size: float | None) -> RawCloud:
        """Set the input of the next `build`. Keep the returned copy on the device until that is done."""
        sent = cloud.mapped(lambda part: send(part, self._device))
        self._input.write(
            record(
                "CloudSource",
                source=record("PointSource", points=rows_record(sent.points), usable=self._usable),
                normals=rows_record(sent.normals),
                weights=rows_record(sent.weights),
                voxel_size=-1 if voxel_size is None else voxel_size,
                is_planar=cloud.is_planar,
            )
        )
        return sent

    def summary(self) -> Any:
        """Wait for the build, and return its SurfaceSummary."""
        summaries = Records("SurfaceSummary", self._device)
        self._thinning.summarize(1, self.surface.record, summaries)
        return record_type("SurfaceSummary").from_buffer(summaries.read_array())
