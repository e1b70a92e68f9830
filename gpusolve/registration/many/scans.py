"""Prepares all scans, and keeps their surfaces alone."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.feedback import Progress
from gpusolve.models.graph import SPATIAL
from gpusolve.registration.checks import check_surface, may_be_faulty
from gpusolve.registration.many.reading import ScanList
from gpusolve.registration.suiting import Preparation, may_need_another, suited
from gpusolve.registration.surface_batch import prepare_surfaces
from gpusolve.runtime import as_record, copy_records, on_device, zeroed_records

_ROWS_AT_ONCE = {"cuda": 1 << 22, "cpu": 1 << 20}  # enough to fill the device


def relative_poses(poses: np.ndarray, ends: np.ndarray) -> Any:
    targets, sources = (SPATIAL.manifold.element(poses[numbers]) for numbers in ends.T)
    return targets.inverse() @ sources


class Scans(NamedTuple):
    """The usable scans, which the graph numbers from 0. `numbers` are the caller's."""

    numbers: np.ndarray
    surfaces: np.ndarray  # Surface records
    surfaces_on_device: torch.Tensor
    summaries: np.ndarray
    dtype: torch.dtype
    memory: list[Any]  # what the records point to

    @property
    def is_planar(self) -> bool:
        return bool(self.summaries["is_planar"][0])

    def offsets(self, sign: int = 1) -> np.ndarray:
        """The 4x4 poses from each scan's frame in the graph to its own coordinates; or with -1, back."""
        poses = np.tile(np.eye(4), (len(self.numbers), 1, 1))
        poses[:, :3, 3] = sign * self.summaries["centroid"]
        return poses

    def between(self, ends: np.ndarray, relative: Any) -> np.ndarray:
        """4x4 poses between the own coordinates of (target, source), from elements between their frames."""
        poses, centroids = relative.matrix(), self.summaries["centroid"]
        poses[:, :3, 3] += centroids[ends[:, 0]] - np.einsum(
            "eij,ej->ei", poses[:, :3, :3], centroids[ends[:, 1]]
        )
        return poses

    def starts(self, ends: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The same from the scans' poses in the graph."""
        return self.between(ends, relative_poses(poses, ends))


class _Preparer:
    def __init__(self, given: ScanList, device: torch.device, progress: Progress) -> None:
        self._given, self._device, self._progress, count = given, device, progress, len(given.names)
        self.surfaces, self.summaries = (
            zeroed_records("Surface", count),
            zeroed_records("SurfaceSummary", count),
        )
        self.has_own_size = np.zeros(count, bool)
        self.memory: list[Any] = []

    def usable(self) -> np.ndarray:
        numbers = np.setdiff1d(np.arange(len(self.surfaces)), [*self._given.faults])
        if not len(numbers):
            raise ValueError(f"No scan can be used. {self._given.faults[0]}")
        return numbers

    def run(self, numbers: np.ndarray, size: float | None, dtype: torch.dtype) -> None:
        for chunk, clouds in self._given.chunks(numbers, _ROWS_AT_ONCE[self._device.type]):
            self._progress("reading scans", int(np.searchsorted(numbers, chunk[0])), len(numbers))
            batch = prepare_surfaces(clouds, size, dtype, self._device, keeps_rows=False)
            copy_records(self.surfaces, chunk, batch.records)
            copy_records(self.summaries, chunk, batch.summaries)
            self.memory.append(batch.memory)
            own = (clouds.cloud(at) for at in range(len(chunk)))
            self.has_own_size[chunk] = [getattr(cloud, "voxel_size", None) is not None for cloud in own]
            for at in np.flatnonzero(may_be_faulty(batch.summaries)).tolist():
                summary, number = as_record(batch.summaries[at], "SurfaceSummary"), int(chunk[at])
                try:
                    check_surface(self._given.names[number], clouds.raw(at), summary)
                except ValueError as error:
                    self._given.faults[number] = str(error)

    def check_dimensions(self) -> None:
        usable, names = self.usable(), self._given.names
        is_planar = self.summaries["is_planar"][usable]
        if is_planar.min() != is_planar.max():
            flat, solid = names[usable[is_planar.argmax()]], names[usable[is_planar.argmin()]]
            raise ValueError(f"{flat} is a 2D cloud, but {solid} is a 3D one.")

    def better_preparations(self, used: Preparation, precision: str) -> dict[int, Preparation]:
        """What each scan needs in order to suit a typical one, if that is not what was used."""
        usable = self.usable()
        summaries = self.summaries.take(usable)
        typical = summaries.take([np.argsort(summaries["natural_voxel_size"])[(len(usable) - 1) // 2]])
        is_sized = self.has_own_size[usable] | (used.source_voxel_size is not None)
        better = {}
        for at in np.flatnonzero(may_need_another(summaries, typical, is_sized)).tolist():
            own, other = (as_record(each, "SurfaceSummary") for each in (summaries[at], typical))
            found = suited(used, own, other, precision)
            better[int(usable[at])] = used._replace(dtype=found.dtype) if is_sized[at] else found
        return better


def prepare_scans(
    given: ScanList, used: Preparation, precision: str, device: torch.device, progress: Progress
) -> Scans:
    preparer, size, dtype = _Preparer(given, device, progress), used.source_voxel_size, used.dtype
    preparer.run(np.arange(len(given.names)), size, dtype)
    preparer.check_dimensions()
    better = preparer.better_preparations(used, precision)
    if any(each.dtype != dtype for each in better.values()):
        preparer.memory.clear()
        preparer.run(preparer.usable(), size, dtype := torch.float64)
    for number, each in better.items():
        if each.source_voxel_size != size:
            preparer.run(np.array([number]), each.source_voxel_size, dtype)
    usable = preparer.usable()
    surfaces, summaries = preparer.surfaces.take(usable), preparer.summaries.take(usable)
    return Scans(usable, surfaces, on_device(surfaces, device), summaries, dtype, preparer.memory)
