"""Turns raw points into a surface: thinned, centred, with a tree and normals."""

from typing import Any

import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.neighbors.tree import empty_tree
from gpusolve.registration.points import RawCloud
from gpusolve.registration.surface_jobs import MOST_WITNESSES, SurfaceJobs
from gpusolve.runtime import Records, Replay, record, record_type, send, size_of

SURFEL_SIZE = 8  # the numbers in the C++ struct Surfel


class Surface:
    """The memory of a prepared cloud. How much of it is in use is known only on the device."""

    summary: Any = None  # the SurfaceSummary, if the host has waited for it

    def __init__(self, capacity: int, rows: int, dtype: torch.dtype, device: torch.device) -> None:
        self.capacity = capacity
        self.record = record(
            "Surface",
            tree=empty_tree(capacity, 3, dtype, device),
            surfels=torch.empty((capacity, SURFEL_SIZE), dtype=dtype, device=device),
            survey=Records("Survey", device),
            voxel_size=torch.empty(1, dtype=torch.float64, device=device),
            traits=torch.empty(size_of("SurfaceTraits"), dtype=torch.uint8, device=device),
            surfel_of_row=torch.empty(rows, dtype=torch.int32, device=device),
            crowds=torch.empty((MOST_WITNESSES, 2), dtype=torch.float32, device=device),
        )

    def make_room(self, capacity: int) -> None:
        """Replace the surfels and the tree's arrays by empty ones of another size."""
        members = self.record.members
        surfels = members["surfels"].new_empty((capacity, SURFEL_SIZE))
        arrays = empty_tree(capacity, 3, surfels.dtype, surfels.device).members
        tree = record("Tree", **{**arrays, "top": members["tree"].members["top"]})
        self.capacity = capacity
        self.record = record("Surface", **{**members, "tree": tree, "surfels": surfels})


class _SingleJob(SurfaceJobs):
    """The job of one cloud. A ctypes view of the record takes the host far less time to fill than NumPy's."""

    def __init__(
        self, rows: int, dtype: torch.dtype, device: torch.device, has_normals: bool, has_weights: bool
    ) -> None:
        super().__init__(rows, dtype, device, has_normals, has_weights)
        self._job = record_type("SurfaceJob").from_buffer(self.records)

    def aim_at(self, surface: Surface) -> None:
        self._job.surface, self._job.ordering.survey = surface.record, surface.record.survey

    def receive(self, cloud: RawCloud, voxel_size: float | None) -> RawCloud:
        job, sent = self._job, cloud.mapped(lambda part: send(part, self._device))
        job.ordering.source.points = rows_record(sent.points)
        job.normals, job.weights = rows_record(sent.normals), rows_record(sent.weights)
        job.voxel_size, job.is_planar = -1 if voxel_size is None else voxel_size, cloud.is_planar
        self.send()
        return sent

    def send(self) -> None:
        self._jobs.write(self._job)

    def summary(self) -> Any:
        return record_type("SurfaceSummary").from_buffer(self.summaries())


class SurfaceBuilder:
    """Prepares, into `surface`, any cloud of up to `capacity` points, by one replay and without waiting."""

    def __init__(
        self, capacity: int, dtype: torch.dtype, device: torch.device, has_normals: bool, has_weights: bool
    ) -> None:
        self._job = job = _SingleJob(capacity, dtype, device, has_normals, has_weights)
        self.surface = Surface(capacity, capacity, dtype, device)
        job.aim_at(self.surface)

        def launch_all() -> None:
            job.find_voxels()
            job.make_surfels(capacity)

        self.build = Replay(device, launch_all)

    def receive(self, cloud: RawCloud, voxel_size: float | None) -> RawCloud:
        """Set the input of the next `build`. Keep the returned copy on the device until that is done."""
        return self._job.receive(cloud, voxel_size)

    def summary(self) -> Any:
        """Wait for the build, and return its SurfaceSummary."""
        return self._job.summary()


def prepare_surface(
    raw: RawCloud, voxel_size: float | None, dtype: torch.dtype, device: torch.device
) -> Surface:
    """A surface with its `summary`, and with no more memory than it needs. The cloud is not checked.

    The last launches may still be under way, but what is queued next can already reuse their workspace.
    """
    rows = len(raw.points)
    job = _SingleJob(rows, dtype, device, raw.normals is not None, raw.weights is not None)
    surface = Surface(0, rows, dtype, device)
    job.aim_at(surface)
    sent = job.receive(raw, voxel_size)
    job.find_voxels()
    surface.summary = job.summary()
    del sent
    surface.make_room(max(surface.summary.count, 1))  # a source without memory marks an idle solve
    job.aim_at(surface)
    job.send()
    job.make_surfels(surface.capacity)
    return surface
