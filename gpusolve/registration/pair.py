"""Registers one cloud to another."""

from typing import NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.registration.assembly import assemble
from gpusolve.registration.case import Found, Pairs
from gpusolve.registration.checks import check_surface
from gpusolve.registration.cloud import GPU_FROM_POINTS, Cloud, working_type
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.decision import decide_all
from gpusolve.registration.gradients.tape import Tape
from gpusolve.registration.icp import new_inputs, solve_all
from gpusolve.registration.messages import PAIR_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.points import RawCloud
from gpusolve.registration.pool import LARGEST_KEPT, Lease
from gpusolve.registration.result import Registration
from gpusolve.registration.suiting import Preparation, check_dimensions, suited
from gpusolve.registration.surface import Surface, SurfaceBuilder, prepare_surface
from gpusolve.registration.task import Keywords, Task
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_records,
    choose_device,
    home_of,
    mailbox,
    record_type,
    records_in,
    send,
    to_home,
)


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

    def surface(
        self,
        lease: Lease,
        dtype: torch.dtype,
        device: torch.device,
        is_kept: bool,
        is_first: bool,
    ) -> tuple[Surface, torch.Tensor]:
        """Queue the preparation, and return the surface and the raw points on the device.

        That of the first of two runs beside what is queued next.
        A surface that `is_kept` owns its memory.
        """
        if self.prepared is not None:
            lease.hold(surface := self.prepared.surface(self.voxel_size, dtype, device))
            return surface, self.raw.points
        raw = self.raw
        if is_kept or len(raw.points) > LARGEST_KEPT:  # so large a workspace is not pooled either
            raw = raw.mapped(lambda part: send(part, device))
            lease.hold(surface := prepare_surface(raw, self.voxel_size, dtype, device))
            return surface, raw.points
        kinds = raw.normals is not None, raw.weights is not None
        builder = lease.take(SurfaceBuilder, len(raw.points), dtype, device, *kinds)
        lease.hold(sent := builder.receive(raw, self.voxel_size))
        if is_first:
            lease.beside(builder.build)
        else:
            builder.build()
        return builder.surface, sent.points


def _register(
    source: Side, target: Side, task: Task, dtype: torch.dtype, is_final: bool
) -> Registration | Preparation:
    """The host learns about the clouds only with the first solve. Rarely, they must be prepared again."""
    device, has_gradients, home = task.device, task.options.has_gradients, source.home or target.home
    with Lease(device) as lease:
        moving, points = source.surface(lease, dtype, device, has_gradients, is_first=True)
        fixed, _ = target.surface(lease, dtype, device, has_gradients, is_first=False)
        lease.join()
        inputs, points = new_inputs(task, 1, wants_residuals=True), send(points, device)
        inputs["source"], inputs["target"] = as_records(moving.record), as_records(fixed.record)
        inputs["rows"], inputs["room"] = as_records(rows_record(points)), moving.capacity
        lease.hold(task.constraints.fill(inputs["constraints"], device))
        mail = (
            mailbox(len(points), torch.float32, device)
            if home is None and len(points) <= LARGEST_KEPT
            else None
        )
        if mail is not None:
            inputs["residuals"] = lease.hold(mail).data_ptr()
        solves = solve_all(task, inputs, dtype, task.always_searches)

        summaries = records_in(solves.summaries, "SurfaceSummary")
        own, other = (record_type("SurfaceSummary") * 2).from_buffer(solves.summaries)
        if not is_final:
            for side, summary in ((source, own), (target, other)):
                if side.prepared is None:  # a Cloud has checked itself
                    check_surface(side.name, side.raw, summary)
            used = Preparation(source.voxel_size, target.voxel_size, dtype)
            if (better := suited(used, own, other, task.options.precision)) != used:
                return better
        pairs = Pairs(task, dtype, summaries[:1], summaries[1:], lambda _: (source.raw, target.raw))
        notes, replaced = decide_all(pairs, solves)

    final = replaced.get(0, Found(solves, 0))

    result = assemble(
        solves.reports,
        notes,
        PAIR_MESSAGES,
        task.constraints,
        is_batch=False,
        home=home,
        residuals=mail.numpy().copy()
        if mail is not None and final.solves is solves
        else to_home(final.residuals().clone(), home),
        dropped={
            "source": len(source.raw.points) - own.survey.count,
            "target": len(target.raw.points) - other.survey.count,
        },
        settings=task.settings(solves.reports, own.voxel_size, other.voxel_size),
        device=device,
        history=final.solves.histories[final.at],
    )
    if not has_gradients:
        return result
    tape = Tape(task, CloudList.of("source", source.raw), CloudList.of("target", target.raw))
    tape.add(np.arange(1), pairs, solves, replaced, (moving, fixed))
    return tape.attach(result)


def register_pair(
    source: Side, target: Side, keywords: Keywords, options: SolveOptions, device: DeviceLike
) -> Registration:
    """`gpusolve.register`, once files are read."""
    is_planar = check_dimensions(source.raw.is_planar, target.raw.is_planar)
    places = [side.home for side in (source, target) if side.prepared is None and side.home is not None]
    places = places or [side.prepared.device for side in (source, target) if side.prepared is not None]
    rows = len(source.raw.points) + len(target.raw.points)
    if (source.raw.given or target.raw.given) and torch.is_grad_enabled():
        options = options._replace(has_gradients=True)
    task = Task.checked(
        keywords, options, is_planar, None, choose_device(device, places, rows >= 2 * GPU_FROM_POINTS)
    )
    if task.voxel_size is not None:
        source, target = (side._replace(voxel_size=task.voxel_size) for side in (source, target))
    found = _register(source, target, task, working_type(options.precision), is_final=False)
    if isinstance(found, Preparation):
        sides = (
            source._replace(voxel_size=found.source_voxel_size),
            target._replace(voxel_size=found.target_voxel_size),
        )
        found = _register(*sides, task, found.dtype, is_final=True)
    assert isinstance(found, Registration)
    return found
