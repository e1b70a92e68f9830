"""Turns raw points into a surface: thinned, centred, with a tree and normals."""

from typing import Any

import torch

from gpusolve.neighbors.arena import Arena, Sizes
from gpusolve.neighbors.ordering import rows_record
from gpusolve.neighbors.tree import TOP_SIZE, span_bytes, tree_sizes
from gpusolve.registration.points import RawCloud
from gpusolve.registration.surface_jobs import MOST_WITNESSES, SurfaceJobs
from gpusolve.runtime import (
    Mail,
    Replay,
    as_record,
    as_records,
    collect_mail,
    copy_records,
    record_type,
    send,
    size_of,
)

SURFEL_SIZE = 8  # the numbers in the C++ struct Surfel


def fixed_sizes(rows: Sizes) -> dict[str, Sizes]:
    """The bytes in the members of a Surface whose size is fixed, for each of some clouds."""
    return {
        "survey": size_of("Survey") + 0 * rows,
        "voxel_size": 8,
        "traits": size_of("SurfaceTraits"),
        "crowds": 8 * MOST_WITNESSES,
        "top": TOP_SIZE,
    }


def row_sizes(rows: Sizes) -> dict[str, Sizes]:
    return {"surfel_of_row": 4 * rows}


def surfel_sizes(counts: Sizes, dtype: torch.dtype) -> dict[str, Sizes]:
    surfels, spans = SURFEL_SIZE * dtype.itemsize * counts, span_bytes(counts, 3, dtype)
    return {"surfels": surfels, **tree_sizes(counts, 3, dtype), "spans": spans}


class Surface:
    """The memory of a prepared cloud. How much of it is in use is known only on the device."""

    summary: Any = None  # the SurfaceSummary, if the host has waited for it
    capacity = 0

    def __init__(self, rows: int, device: torch.device) -> None:
        self.record, self._device, self._memory = record_type("Surface")(), device, list[Arena]()
        self._allocate(fixed_sizes(rows) | row_sizes(rows))

    def _allocate(self, sizes: dict[str, Sizes]) -> None:
        members = as_records(self.record)
        self._memory.append(Arena(sizes, self._device).fill(members, members["tree"]))

    def make_room(self, capacity: int, dtype: torch.dtype) -> None:
        """Allocate the surfels and the tree."""
        self.capacity = capacity
        self._allocate(surfel_sizes(capacity, dtype))


def _describe(job: Any, cloud: RawCloud, voxel_size: float | None) -> None:
    """A ctypes view of one SurfaceJob takes the host far less time to fill than NumPy's."""
    job.ordering.source.points = rows_record(cloud.points)
    job.normals, job.weights = rows_record(cloud.normals), rows_record(cloud.weights)
    job.voxel_size, job.is_planar = -1 if voxel_size is None else voxel_size, cloud.is_planar


class SurfaceBuilder:
    """Prepares, into `surface`, any cloud of up to `capacity` points, by one replay and without waiting."""

    def __init__(
        self, capacity: int, dtype: torch.dtype, device: torch.device, has_normals: bool, has_weights: bool
    ) -> None:
        self._mail = mail = Mail("SurfaceJob", device)
        self.jobs = jobs = SurfaceJobs(capacity, dtype, device, has_normals, has_weights, mail)
        self.surface = Surface(capacity, device)
        self.surface.make_room(capacity, dtype)
        copy_records(jobs.records["surface"], ..., as_records(self.surface.record))
        copy_records(mail.array, ..., jobs.completed())

        def launch_all() -> None:
            collect_mail(mail)
            jobs.find_voxels()
            jobs.make_surfels(capacity)

        self._replay = Replay(device, launch_all)

    def build(self, cloud: RawCloud, voxel_size: float | None) -> None:
        """The cloud is on the device. Keep it, and do not build another, until the launches are done."""
        _describe(self._mail.first, cloud, voxel_size)
        self._replay()


def prepare_surface(
    raw: RawCloud, voxel_size: float | None, dtype: torch.dtype, device: torch.device
) -> Surface:
    """A surface with its `summary`, and with no more memory than it needs. The cloud is not checked.

    The last launches may still be under way, but what is queued next can already reuse their workspace.
    """
    rows = len(raw.points)
    jobs = SurfaceJobs(rows, dtype, device, raw.normals is not None, raw.weights is not None)
    job, surface = record_type("SurfaceJob").from_buffer(jobs.records.view("u1")), Surface(rows, device)
    job.surface = surface.record
    _describe(job, sent := raw.mapped(lambda part: send(part, device)), voxel_size)
    jobs.send()
    jobs.find_voxels()
    surface.summary = as_record(jobs.summaries(), "SurfaceSummary")
    del sent
    surface.make_room(max(surface.summary.count, 1), dtype)  # a source without memory marks an idle solve
    job.surface = surface.record
    jobs.send()
    jobs.make_surfels(surface.capacity)
    return surface
