"""The fit between points that already correspond."""

from typing import Any

import numpy as np
import torch

from gpusolve.registration.assembly import assemble_batch, assemble_one
from gpusolve.registration.checks import warn_if_coarse
from gpusolve.registration.constraints import Constraints, Lock, PriorLike
from gpusolve.registration.gradients.function import needs_gradient
from gpusolve.registration.gradients.rows import with_gradients
from gpusolve.registration.messages import ALIGN_MESSAGES
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.points import check_points, check_weights, in_space
from gpusolve.registration.result import Registration
from gpusolve.registration.row_fits import fit_rows, gather_fits
from gpusolve.runtime import (
    Array,
    DeviceLike,
    Distributed,
    Team,
    as_record,
    choose_device,
    collective,
    home_of,
    if_out_of_memory,
    send,
    to_home,
)
from gpusolve.solver import STATUSES, Loss
from gpusolve.status import Status

_GPU_FROM_POINTS, _POINTS_AS_SLOW_AS_AN_ITEM = 100_000, 100


def _warn_if_coarse(arrays: dict[str, torch.Tensor], summaries: Any) -> None:
    for name in ("source", "target"):
        if arrays[name].dtype == torch.float32:
            offsets, details = summaries[f"{name}_offset"], summaries["spread"] / 1000
            worst = 0 if len(details) == 1 else np.argmax(offsets / np.where(details > 0, details, np.inf))
            warn_if_coarse(name, arrays[name], offsets[worst], details[worst], depth=6)


@collective
@if_out_of_memory("Align fewer rows, or fewer items at a time.")
def align(
    source: Array,
    target: Array,
    weights: Array = None,
    *,
    init: Array = None,
    loss: Loss | str | None = "linear",
    loss_scale: float | None = None,
    max_iterations: int = 200,
    linear_solver: str = "auto",
    precision: str = "mixed",
    scale: bool = False,
    lock: Lock = (),
    prior: PriorLike = None,
    device: DeviceLike = None,
    distributed: Distributed = False,
) -> Registration:
    """The pose that takes row i of `source` nearest to row i of `target`, for all i.

    Each is (N, 3) or (N, 2), with a leading B for a batch; `weights` is (N,) or (B, N). An unbatched one is
    shared by the batch. Rows with NaN or infinite values are left out. The linear loss gives the global
    optimum, in closed form. If some rows are mismatched, choose a robust loss: it withstands up to half of
    them. The keywords are those of `register`. No start is needed, so `init` only gives the motions that are
    locked or weak their values. `distributed` shares a batch's items among ranks: see docs/distributed.md.
    """
    options = SolveOptions.checked(loss, loss_scale, max_iterations, linear_solver, precision)
    arrays = {
        "source": check_points(source, "source", may_be_batched=True),
        "target": check_points(target, "target", may_be_batched=True),
    }
    shorter, longer = sorted((tuple(array.shape) for array in arrays.values()), key=len)
    if shorter != longer[-len(shorter) :]:
        shapes = " and ".join(str(tuple(array.shape)) for array in arrays.values())
        raise ValueError(
            f"source and target must match row for row, but have shapes {shapes}. Otherwise use register."
        )
    is_batch, count = len(longer) == 3, longer[-2]
    items = longer[0] if is_batch else 1
    if not items:
        raise ValueError(f"source and target are an empty batch, of shape {longer}.")
    if weights is not None:
        arrays["weights"] = check_weights(weights, longer[:-1], (count,))
    constraints = Constraints.checked(init, scale, lock, prior, longer[-1] == 2, items if is_batch else None)
    is_large = items * (count + _POINTS_AS_SLOW_AS_AN_ITEM) >= _GPU_FROM_POINTS
    chosen = choose_device(device, map(home_of, (source, target, weights)), is_large)
    team, own_items, own_constraints = Team.of(distributed), items, constraints
    if needs_gradient(source, target, weights):
        team.refuse_gradients()
        options = options._replace(has_gradients=True)
    if team.is_distributed:
        own_items, own_constraints = len(team.share(items)), constraints.take(team.own)
        arrays = {n: a[team.own] if a.ndim == 3 - (n == "weights") else a for n, a in arrays.items()}
    arrays = {
        name: send(a, chosen).expand(own_items, count)
        if name == "weights"
        else in_space(send(a, chosen)).expand(own_items, count, 3)
        for name, a in arrays.items()
    }

    fits = fit_rows(arrays, own_constraints, options)
    reports, summaries, residuals, notes, _, history = (
        gather_fits(team, fits, items) if team.is_distributed else fits
    )
    _warn_if_coarse(arrays, summaries)
    home = home_of(source) or home_of(target)
    if is_batch:
        result = assemble_batch(
            reports,
            notes,
            ALIGN_MESSAGES,
            constraints,
            home=home,
            residuals=to_home(residuals, home),
            dropped={name: summaries[f"dropped_{name}"] for name in ("source", "target")},
            settings=options.settings(reports["outcome"]["fit"]["loss_scale"]) | constraints.settings(),
            device=chosen,
        )
    else:
        report, summary = as_record(reports, "Report"), as_record(summaries, "AlignSummary")
        if STATUSES[report.outcome.stop] is Status.NO_CORRESPONDENCES:
            raise ValueError(ALIGN_MESSAGES[report.outcome.stop])
        result = assemble_one(
            report,
            notes.get(0),
            ALIGN_MESSAGES,
            constraints,
            history,
            home,
            dropped={"source": summary.dropped_source, "target": summary.dropped_target},
            settings=options.settings(report.outcome.fit.loss_scale) | constraints.settings(),
            device=str(chosen),
            _signed_residuals=to_home(residuals[0], home),
        )
    if options.has_gradients:
        return with_gradients(result, (source, target, weights), fits, constraints, options)
    return result
