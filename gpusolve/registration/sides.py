"""The two clouds of one registration, from what the caller gave to surfaces on the device."""

from functools import partial
from typing import NamedTuple

import torch

from gpusolve.registration.cloud import Cloud
from gpusolve.registration.points import RawCloud
from gpusolve.registration.pool import LARGEST_KEPT, Lease
from gpusolve.registration.suiting import Preparation
from gpusolve.registration.surface import Surface, SurfaceBuilder, prepare_surface
from gpusolve.runtime import Array, home_of, send, target_for


class Side(NamedTuple):
    """The source or the target."""

    name: str
    raw: RawCloud
    prepared: Cloud | None
    home: torch.device | None  # of the caller's points
    voxel_size: float | None

    @classmethod
    def of(cls, name: str, cloud: Cloud | Array, normals: Array = None, weights: Array = None) -> "Side":
        if isinstance(cloud, Cloud):
            if weights is not None:
                raise ValueError(f"{name} is a Cloud, which takes its weights when it is made.")
            return cls(name, cloud.raw, cloud, cloud.home, cloud.voxel_size)
        return cls(name, RawCloud.checked(name, cloud, normals, weights), None, home_of(cloud), None)


class Ready(NamedTuple):
    """A surface that queued launches will have made, and its raw points."""

    surface: Surface
    points: torch.Tensor


def _prepare(
    side: Side,
    size: float | None,
    dtype: torch.dtype,
    lease: Lease,
    device: torch.device,
    is_kept: bool,
    forks: bool,
) -> Ready:
    if side.prepared is not None:
        return Ready(side.prepared.surface(size, dtype, device), side.raw.points)
    raw = lease.hold(side.raw.mapped(partial(send, device=device)))
    if is_kept or (rows := raw.points.shape[0]) > LARGEST_KEPT:  # so large a workspace is not pooled
        return Ready(prepare_surface(raw, size, dtype, device), raw.points)
    builder = lease.take(
        SurfaceBuilder, rows, dtype, device, raw.normals is not None, raw.weights is not None
    )
    if forks:
        target_for(device).fork(partial(builder.build, raw, size))
    else:
        builder.build(raw, size)
    return Ready(builder.surface, raw.points)


def prepare_sides(
    source: Side, target: Side, how: Preparation, lease: Lease, device: torch.device, are_kept: bool
) -> tuple[Ready, Ready]:
    """Queue both preparations, the source's beside the target's upload. Kept surfaces own their memory."""
    are_raw = source.prepared is target.prepared is None
    try:
        moving = _prepare(source, how.source_voxel_size, how.dtype, lease, device, are_kept, are_raw)
        fixed = _prepare(target, how.target_voxel_size, how.dtype, lease, device, are_kept, False)
    finally:
        if are_raw:
            target_for(device).join()
    return lease.hold((moving, fixed))
