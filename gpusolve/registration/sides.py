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


def prepare_sides(
    source: Side, target: Side, how: Preparation, lease: Lease, device: torch.device, are_kept: bool
) -> list[Ready]:
    """Queue both preparations, side by side if they use pooled workspaces. Kept surfaces own their memory."""
    ready, builds = [], []
    for side, size in ((source, how.source_voxel_size), (target, how.target_voxel_size)):
        if side.prepared is not None:
            ready.append(Ready(side.prepared.surface(size, how.dtype, device), side.raw.points))
            continue
        raw = lease.hold(side.raw.mapped(partial(send, device=device)))
        if are_kept or (rows := raw.points.shape[0]) > LARGEST_KEPT:  # so large a workspace is not pooled
            surface = prepare_surface(raw, size, how.dtype, device)
        else:
            kinds = raw.normals is not None, raw.weights is not None
            builder = lease.take(SurfaceBuilder, rows, how.dtype, device, *kinds)
            surface = builder.surface
            builds.append(partial(builder.build, raw, size))
        ready.append(Ready(surface, raw.points))
    if len(builds) == 2:
        target_for(device).side_by_side(*builds)
    elif builds:
        builds[0]()
    return lease.hold(ready)
