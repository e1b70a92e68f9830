"""Registers one cloud to another from a starting pose."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.choices import METHODS, check_choice
from gpusolve.registration.checks import check_surface
from gpusolve.registration.cloud import GPU_FROM_POINTS, Cloud, working_type
from gpusolve.registration.icp import Icp
from gpusolve.registration.messages import pair_message
from gpusolve.registration.options import SolveOptions, check_length, check_pose, check_voxel_size
from gpusolve.registration.points import RawCloud
from gpusolve.registration.pool import Lease
from gpusolve.registration.result import WITHOUT_POSE, Registration
from gpusolve.registration.surface import Surface, SurfaceBuilder
from gpusolve.runtime import Array, DeviceLike, choose_device, home_of, start_sending, to_home
from gpusolve.solver import STATUS_OF_CODE
from gpusolve.status import Status

_MOST_VOXEL_RATIO = 2
_MOST_PITCHES_IN_FP32 = 2**18  # across a cloud; FP32 then resolves a thirtieth of one


class Side(NamedTuple):
    """The source or the target."""

    name: str
    raw: RawCloud
    prepared: Cloud | None
    home: torch.device | None  # of the caller's points
    voxel_size: float | None

    @classmethod
    def of(cls, name: str, cloud: Cloud | Array, normals: Array = None) -> "Side":
        if isinstance(cloud, Cloud):
            return cls(name, cloud.raw, cloud, cloud.home, cloud.voxel_size)
        return cls(name, RawCloud.checked(name, cloud, normals), None, home_of(cloud), None)

    def surface(
        self,
        lease: Lease,
        dtype: torch.dtype,
        device: torch.device,
        points: Callable[[], torch.Tensor] | None = None,
    ) -> Surface:
        """Queue the preparation. If the `points` are not yet on their way, it runs beside what comes next."""
        if self.prepared is not None:
            surface = self.prepared.surface(self.voxel_size, dtype, device)
            lease.hold(surface)
            return surface
        has_normals = self.raw.normals is not None
        builder = lease.take(SurfaceBuilder, len(self.raw.points), dtype, device, has_normals, False)
        if points is None:
            lease.hold(builder.receive(self.raw, self.voxel_size))
            lease.beside(builder.build)
        else:
            lease.hold(builder.receive(self.raw._replace(points=points()), self.voxel_size))
            builder.build()
        return builder.surface

    def suited_to(self, own: Any, other: Any) -> "Side":
        """With a voxel size from the data, a large scene is thinned no more than a small partner can bear."""
        if self.voxel_size is None and own.voxel_size > _MOST_VOXEL_RATIO * other.natural_voxel_size:
            # A power of two, so that a Cloud is not prepared again for each similar partner.
            halvings = math.floor(math.log2(own.voxel_size / other.natural_voxel_size))
            return self._replace(voxel_size=own.voxel_size / 2**halvings)
        return self


def register_pair(
    source: Side,
    target: Side,
    init: Array,
    method: str,
    voxel_size: float | None,
    max_distance: float | None,
    options: SolveOptions,
    device: DeviceLike,
) -> Registration:
    """`gpusolve.register`, once files are read."""
    check_choice("method", method, METHODS)
    start = np.eye(4) if init is None else check_pose("init", init)
    gate = check_length("max_distance", max_distance)
    if (size := check_voxel_size(voxel_size)) is not None:
        source, target = source._replace(voxel_size=size), target._replace(voxel_size=size)
    places = [side.home for side in (source, target) if side.prepared is None and side.home is not None]
    places = places or [side.prepared.device for side in (source, target) if side.prepared is not None]
    chosen = choose_device(
        device, places, len(source.raw.points) + len(target.raw.points) >= 2 * GPU_FROM_POINTS
    )

    def solve(source: Side, target: Side, dtype: torch.dtype) -> Any:
        with Lease(chosen) as lease:
            arriving = None if target.prepared else start_sending(target.raw.points, chosen, ahead=True)
            moving = source.surface(lease, dtype, chosen)
            fixed = target.surface(lease, dtype, chosen, arriving)
            lease.join()
            icp = lease.take(
                Icp, moving.capacity, dtype, chosen, method, options.linear_solver, options.precision
            )
            return icp.run(moving, fixed, start, gate, options)

    # The host learns about the clouds only with the result. Rarely, that calls for a second solve.
    dtype = working_type(options.precision)
    found = solve(source, target, dtype)
    for side, summary in ((source, found.source), (target, found.target)):
        if side.prepared is None:  # a Cloud has checked itself
            check_surface(side.name, side.raw, summary)
    suited = source.suited_to(found.source, found.target), target.suited_to(found.target, found.source)
    is_vast = any(s.survey.radius > _MOST_PITCHES_IN_FP32 * s.pitch for s in (found.source, found.target))
    needs_fp64 = is_vast and options.precision == "mixed"
    if needs_fp64 or suited[0] is not source or suited[1] is not target:
        found = solve(*suited, torch.float64 if needs_fp64 else dtype)

    outcome, fit = found.outcome, found.outcome.fit
    status = STATUS_OF_CODE[outcome.stop]
    has_pose = status not in WITHOUT_POSE
    pose = np.array(outcome.pose[:]).reshape(4, 4) if has_pose else start
    home = source.home or target.home
    return Registration(
        T_target_source=pose if home is None else to_home(torch.from_numpy(pose), home),
        success=status is Status.CONVERGED,
        status=status,
        message=pair_message(status, fit, source.raw, target.raw, start, chosen),
        iterations=outcome.iterations,
        rmse=math.sqrt(fit.squared_distance / fit.weight) if has_pose else math.nan,
        overlap=fit.matches / found.source.count,
        dropped={
            "source": len(source.raw.points) - found.source.survey.count,
            "target": len(target.raw.points) - found.target.survey.count,
        },
        settings={
            "method": method,
            "voxel_size": found.source.voxel_size,
            "target_voxel_size": found.target.voxel_size,
            "max_distance": fit.gate,
            **options.settings(fit.loss_scale),
        },
        device=str(chosen),
    )
