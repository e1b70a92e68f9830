"""Prepares many clouds by one set of launches for each range of sizes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.arena import Arena, Sizes, arena_bytes
from gpusolve.neighbors.ordering import ordering_sizes, rows_record
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.ragged import Placed, Ragged
from gpusolve.registration.surface import Surface, fixed_sizes, row_sizes, surfel_sizes
from gpusolve.registration.surface_jobs import SurfaceJobs, thinning_sizes
from gpusolve.runtime import as_records, copy_records, send, size_of, zeroed_records

# All the clouds of a launch get as many blocks, so they must be of similar size. Below a few blocks'
# worth of rows, all sizes are similar.
_MOST_SIZE_RATIO, _FEW_ROWS = 4, 2048


class SurfaceBatch(NamedTuple):
    """Structured arrays with a record for each item of a CloudList."""

    records: np.ndarray  # Surface
    summaries: np.ndarray  # SurfaceSummary
    points: np.ndarray  # Rows: the raw points on the device, in three columns
    memory: list[Any]  # what the records point to


def bytes_to_prepare(rows: Sizes, dtype: torch.dtype) -> Sizes:
    """A bound on the memory that a cloud of `rows` points takes on the device, with copies of its inputs."""
    workspace = ordering_sizes(rows, 3), thinning_sizes(rows, dtype, has_normals=True, has_weights=True)
    inputs = 7 * 8 * rows + size_of("SurfaceJob") + size_of("SurfaceSummary")
    surface = fixed_sizes(rows), row_sizes(rows), surfel_sizes(rows, dtype)
    return inputs + sum(map(arena_bytes, (*workspace, *surface)))


def _of_similar_size(members: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    while len(members):
        sizes = np.maximum(rows[members], _FEW_ROWS // _MOST_SIZE_RATIO)
        is_large = sizes * _MOST_SIZE_RATIO >= sizes.max()
        yield members[is_large]
        members = members[~is_large]


def _placed(arrays: Ragged | None, parts: np.ndarray, device: torch.device) -> Placed:
    return Placed(zeroed_records("Rows", len(parts)), []) if arrays is None else arrays.placed(parts, device)


def _allocate(sizes: dict[str, Sizes], surfaces: np.ndarray, device: torch.device) -> Arena:
    return Arena(sizes, device).fill(surfaces, surfaces["tree"])


def _prepare_raw(
    clouds: CloudList,
    at: np.ndarray,
    voxel_sizes: np.ndarray,
    dtype: torch.dtype,
    device: torch.device,
    batch: SurfaceBatch,
    row_memory: list[Any],
) -> None:
    """Prepare the items `at`, whose points are in `batch`, and fill in their other records."""
    points, rows = batch.points.take(at), clouds.rows[at]
    normals, weights = (_placed(each, clouds.parts[at], device) for each in (clouds.normals, clouds.weights))
    kinds = 2 * (normals.records["count"] > 0) + (weights.records["count"] > 0)
    groups = []
    for kind in np.unique(kinds).tolist():
        for members in _of_similar_size(np.flatnonzero(kinds == kind), rows):
            jobs = SurfaceJobs(rows[members], dtype, device, has_normals=kind >= 2, has_weights=kind % 2 == 1)
            records = jobs.records
            copy_records(records["ordering"]["source"]["points"], ..., points.take(members))
            copy_records(records["normals"], ..., normals.records.take(members))
            copy_records(records["weights"], ..., weights.records.take(members))
            records["voxel_size"], records["is_planar"] = voxel_sizes[at[members]], clouds.is_planar
            batch.memory.append(_allocate(fixed_sizes(rows[members]), records["surface"], device))
            row_memory.append(_allocate(row_sizes(rows[members]), records["surface"], device))
            jobs.send()
            jobs.find_voxels()
            groups.append((at[members], jobs))
    for items, jobs in groups:  # all before the second stages, which the host need not wait for
        copy_records(batch.summaries, items, jobs.summaries())
    for items, jobs in groups:
        counts, surfaces = batch.summaries["count"][items], jobs.records["surface"]
        batch.memory.append(_allocate(surfel_sizes(counts, dtype), surfaces, device))
        jobs.send()
        jobs.make_surfels(int(counts.mean()))
        copy_records(batch.records, items, surfaces)


def prepare_surfaces(
    clouds: CloudList,
    voxel_size: float | None,
    dtype: torch.dtype,
    device: torch.device,
    keeps_rows: bool = True,
) -> SurfaceBatch:
    """Each cloud's surface, with the bits that it has when prepared alone. A repeated cloud is prepared once.

    With no `voxel_size`, a Cloud keeps its own, and the others get theirs from the data. No cloud is
    checked: its summary shows whether it is of use. The last launches may still be under way.
    Unless it `keeps_rows`, the batch's `points` and each `surfel_of_row` must not be read.
    """
    _, firsts, copies = np.unique(clouds.parts, return_index=True, return_inverse=True)
    distinct, count = clouds.take(firsts), len(firsts)
    points, row_memory = distinct.points.placed(distinct.parts, device)
    records, summaries = zeroed_records("Surface", count), zeroed_records("SurfaceSummary", count)
    batch = SurfaceBatch(records, summaries, points, row_memory if keeps_rows else [])
    voxel_sizes, is_raw = np.full(count, -1.0 if voxel_size is None else voxel_size), np.ones(count, bool)
    for item in range(count if clouds.clouds else 0):
        if (cloud := distinct.cloud(item)) is None:
            continue
        size = cloud.voxel_size if voxel_size is None else voxel_size
        voxel_sizes[item] = -1 if size is None else size
        with suppress(ValueError):  # the size does not suit this Cloud, which must fail its item alone
            _reuse(cloud.surface(size, dtype, device), batch, item)
            is_raw[item] = False
    if is_raw.any():
        _prepare_raw(distinct, np.flatnonzero(is_raw), voxel_sizes, dtype, device, batch, row_memory)
    return SurfaceBatch(
        batch.records.take(copies), batch.summaries.take(copies), batch.points.take(copies), batch.memory
    )


def prepare_shared(
    clouds: CloudList, voxel_size: float | None, dtype: torch.dtype, device: torch.device
) -> SurfaceBatch:
    """The same for one cloud that all items share. A Cloud that does not suit the size raises."""
    if (cloud := clouds.cloud(0)) is None:
        return prepare_surfaces(clouds, voxel_size, dtype, device)
    surface = cloud.surface(cloud.voxel_size if voxel_size is None else voxel_size, dtype, device)
    points = send(cloud.raw.points, device)
    return SurfaceBatch(
        as_records(surface.record),
        as_records(surface.summary),
        as_records(rows_record(points)),
        [surface, points],
    )


def _reuse(surface: Surface, batch: SurfaceBatch, item: int) -> None:
    for records, value in ((batch.records, surface.record), (batch.summaries, surface.summary)):
        records[item] = as_records(value)[0]
    batch.memory.append(surface)
