"""Registers one cloud to another."""

from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.registration.assembly import assemble_one
from gpusolve.registration.case import Pairs
from gpusolve.registration.checks import check_surface
from gpusolve.registration.cloud import GPU_FROM_POINTS, working_type
from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.decision import decide_all
from gpusolve.registration.gradients.tape import Tape
from gpusolve.registration.icp import Icp, bytes_to_solve, partials_after, set_options
from gpusolve.registration.messages import PAIR_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pool import LARGEST_KEPT, Lease
from gpusolve.registration.result import Registration
from gpusolve.registration.sides import Ready, Side, prepare_sides
from gpusolve.registration.suiting import Preparation, check_dimensions, suited
from gpusolve.registration.task import Keywords, Task
from gpusolve.runtime import (
    Delivered,
    DeviceLike,
    as_record,
    choose_device,
    clear_deliveries,
    mailbox,
    send,
    to_home,
)
from gpusolve.runtime.pages import empty


def _start(icp: Icp, moving: Ready, fixed: Ready, task: Task, residuals: torch.Tensor) -> tuple[Any, ...]:
    """Queue the first solve, and return the memory that it uses. NumPy's records are too slow here."""
    room, points = moving.surface.capacity, send(moving.points, task.device)
    memory = torch.empty(bytes_to_solve(room, 0), dtype=torch.uint8, device=task.device)
    set_options(given := icp.inputs.wiped(), task)
    given.source, given.target, given.room = moving.surface.record, fixed.surface.record, room
    given.rows, given.residuals = rows_record(points), residuals.data_ptr()
    given.links = links = memory.data_ptr()
    given.partials = partials_after(links, room)
    priors = task.constraints.fill(icp.constraints, task.device)
    icp.start(task.options.max_iterations, task.options.icp_tolerance)
    return memory, points, priors, residuals


def _register(
    source: Side, target: Side, task: Task, used: Preparation, is_final: bool
) -> Registration | Preparation:
    """The host learns about the clouds only with the first solve. Rarely, they must be prepared again."""
    device, options, home = task.device, task.options, source.home or target.home
    with Lease(device) as lease:
        moving, fixed = prepare_sides(source, target, used, lease, device, options.has_gradients)
        rows = moving.points.shape[0]
        is_mailed = home is None and rows <= LARGEST_KEPT and moving.points.is_cuda
        box = mailbox(rows, torch.float32, device) if is_mailed else empty((rows,), torch.float32, device)
        icp = Icp.leased(lease, task, moving.surface.capacity, 1, used.dtype)
        memory = lease.hold(_start(icp, moving, fixed, task, box))[0]
        clear_deliveries()  # this and the next two lines cost nothing while the GPU works
        delivered = Delivered(box) if is_mailed else None
        place, target_rows = str(device), fixed.points.shape[0]
        icp.finish()

        own, other = icp.summaries.first.source, icp.summaries.first.target
        if not is_final:
            for side, summary in ((source, own), (target, other)):
                if side.prepared is None:  # a Cloud has checked itself
                    check_surface(side.name, side.raw, summary)
            if (better := suited(used, own, other, options.precision)) is not used:
                return better
        report, errors, note = icp.reports.first, icp.errors[0], None
        if report.is_doubtful or task.always_searches or options.has_gradients:
            solves = icp.solves(task, icp.inputs.copied(1), memory, task.always_searches)
            both, raws = icp.summaries.copied(1), (source.raw, target.raw)
            pairs = Pairs(task, used.dtype, both["source"], both["target"], lambda _: raws)
            notes, replaced = decide_all(pairs, solves)
            report, note = as_record(solves.reports, "Report"), notes.get(0)
            if (final := replaced.get(0)) and final.solves is not solves:
                box, errors, delivered = final.residuals().clone(), final.solves.histories[final.at], None
        fit = report.outcome.fit
        result = assemble_one(
            report,
            note,
            PAIR_MESSAGES,
            task.constraints,
            errors,
            home,
            dropped={"source": rows - own.survey.count, "target": target_rows - other.survey.count},
            settings=task.settings(fit.gate, fit.loss_scale, own.voxel_size, other.voxel_size),
            device=place,
            _signed_residuals=delivered.keep() if delivered else to_home(box, home),
        )
    if not options.has_gradients:
        return result
    tape = Tape(task, CloudList.of("source", source.raw), CloudList.of("target", target.raw))
    tape.add(np.arange(1), pairs, solves, replaced, (moving.surface, fixed.surface))
    return tape.attach(result)


def register_pair(
    source: Side, target: Side, keywords: Keywords, options: SolveOptions, device: DeviceLike
) -> Registration:
    """`gpusolve.register`, once files are read."""
    own, other = source.raw, target.raw
    is_planar = check_dimensions(own.is_planar, other.is_planar)
    places = [side.home for side in (source, target) if side.prepared is None and side.home is not None]
    places = places or [side.prepared.device for side in (source, target) if side.prepared is not None]
    is_large = own.points.shape[0] + other.points.shape[0] >= 2 * GPU_FROM_POINTS
    if (own.given or other.given) and torch.is_grad_enabled():
        options = options._replace(has_gradients=True)
    task = Task.checked(keywords, options, is_planar, None, choose_device(device, places, is_large))
    sizes = (source.voxel_size, target.voxel_size) if task.voxel_size is None else (task.voxel_size,) * 2
    found = _register(source, target, task, Preparation(*sizes, working_type(options.precision)), False)
    if isinstance(found, Preparation):
        found = _register(source, target, task, found, is_final=True)
    assert isinstance(found, Registration)
    return found
