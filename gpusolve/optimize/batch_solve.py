"""Solves a batch: in fused kernels, chunk by chunk, or else by calling the function for each item."""

import math
from functools import partial
from typing import Any, NamedTuple

import torch

from gpusolve.choices import PRECISIONS, check_choice
from gpusolve.optimize import fused
from gpusolve.optimize import outcome as codes
from gpusolve.optimize.batch_fit import BatchFit
from gpusolve.optimize.checks import units_of
from gpusolve.optimize.chunks import Progress, chunk_size, chunks
from gpusolve.optimize.fused.samples import placed, rows_of
from gpusolve.optimize.implicit import predictor_of, with_gradients
from gpusolve.optimize.item_by_item import ItemByItem
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.settings import Box, Settings
from gpusolve.optimize.task import Task, has_tracked
from gpusolve.runtime import CPU, DeviceLike, Team, check_fits, choose_device, receive, to_home

_ARRAYS = ("x", "covariance", "cost", "success", "iterations", "rank", "_codes")
_LEAST_ENTRIES_FOR_A_GPU = 1 << 15  # of all Jacobians, for each CPU thread; fewer take less time than copying


class Options(NamedTuple):
    settings: Settings
    x_scale: Any
    device: DeviceLike
    precision: str
    progress: Progress
    chunk_size: int | None
    team: Team


def solve_batch(
    task: Task, batch: tuple[int, ...], box: Box, options: Options, omits_nan: bool = False
) -> BatchFit:
    """With `omits_nan`, residuals that are NaN at the start are missing."""
    items, n, home, settings = math.prod(batch), box.start.shape[1], task.home or CPU, options.settings
    check_choice("precision", options.precision, PRECISIONS)
    if (units := units_of(options.x_scale, n)) is not None:
        box = box._replace(units=torch.tensor(units, device=home)[None])
    check_fits(8 * items * (n + 2) ** 2, home, "The results", "Solve a part of the batch at a time.")
    team, own = options.team, range(items)[options.team.own]
    outcome = Outcome.empty(len(own), n, home)
    samples = task.traced_for_items(n, options.precision) if items and not callable(settings.loss) else None
    if samples:
        gains_from_gpu = (
            items * samples.residual_count * n >= _LEAST_ENTRIES_FOR_A_GPU * torch.get_num_threads()
        )
        device, derivatives = samples.device_for(options.device, task.home, gains_from_gpu), "traced"
        is_strict = has_tracked(samples.tensors, *box)
        strict = options._replace(settings=settings._replace(is_strict=is_strict))
        if is_tracked := task.home is not None and is_strict and torch.is_grad_enabled():
            team.refuse_gradients()
        if team.is_distributed:
            samples, box = samples.only(team.own), box.map(partial(rows_of, rows=team.own))
        if own:
            samples = _solve_in_chunks(samples, box, strict, outcome, device, omits_nan)
        predict, observed, sigma = predictor_of(samples), samples.observed, samples.sigma
    else:
        choose_device(options.device, (), False)
        calls = ItemByItem(task, box, settings, omits_nan, team)
        for rows in chunks(len(own), 1, options.progress):
            calls.solve(own[rows.start], outcome, rows.start)
        calls.raise_if_all_raised(items)
        device, derivatives = calls.device, team.agreed(calls.derivatives)
        predict, observed, sigma, is_tracked = calls.predictor(outcome)
    outcome = Outcome(*(team.gather(part, items) for part in outcome))
    x, cost, success = outcome.x, outcome.cost, outcome.stop == codes.CONVERGED
    if is_tracked:
        given = {"observed": observed, "sigma": sigma, "lower": box.lower, "upper": box.upper}
        x, cost = with_gradients(predict, x, cost, success, settings, **given)
    parts = {**outcome._asdict(), "x": x, "cost": cost, "success": success, "_codes": outcome.stop}
    shaped = {
        name: to_home(parts[name].view((*batch, *parts[name].shape[1:])), task.home) for name in _ARRAYS
    }
    return BatchFit(**shaped, derivatives=derivatives, device=str(device))


def _placed_rows(rows: slice, device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    return placed(rows_of(tensor, rows), device)


def _solve_in_chunks(
    samples: fused.Samples,
    box: Box,
    options: Options,
    outcome: Outcome,
    device: torch.device,
    omits_nan: bool,
) -> fused.Samples:
    """Returns the samples, with those that turned out to be missing marked so."""
    (items, n), home = outcome.x.shape, outcome.x.device
    near = samples.map(lambda tensor: tensor if tensor is None or len(tensor) > 1 else placed(tensor, device))
    marks = outcome.x.new_empty(items, samples.residual_count, dtype=torch.float32) if omits_nan else None
    for rows in chunks(items, options.chunk_size or chunk_size(near, device, home), options.progress):
        count = rows.stop - rows.start
        part, own = near.only(rows).on(device), box.map(partial(_placed_rows, rows, device))
        if marks is not None:
            residuals, _ = part.tabulate(own.start.expand(count, n), options.settings, with_jacobian=False)
            part = part._replace(observed=torch.where(residuals.isnan(), torch.nan, 0).float())
            marks[rows] = part.observed
        wanted = outcome if count == items else outcome.only(rows)
        found = wanted if home == device else Outcome.empty(count, n, device)
        fused.solve(part, own, options.settings, found)
        if found is not wanted:
            for to, result in zip(wanted, found, strict=True):
                receive(to, result)
    return samples if marks is None else samples._replace(observed=marks)
