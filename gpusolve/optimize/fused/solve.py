"""Whole fits of a batch on the device: a quick descent for all, and more for the few that need it."""

import torch

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.fused.launches import descend
from gpusolve.optimize.fused.samples import Samples
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.second_look import SecondLook
from gpusolve.optimize.settings import Box, Settings

_CAREFUL_ITERATIONS = 200  # by default; each takes tens of times as long as a quick one


def solve(samples: Samples, box: Box, settings: Settings, into: Outcome) -> None:
    """The covariance of an item that fails is NaN."""
    descend(samples, box, settings, into, is_careful=False)
    rows = into.doubts.nonzero()[:, 0]
    if not len(rows):
        return

    def run(among: torch.Tensor, other: Box, settings: Settings) -> Outcome:
        part, found = samples.only(rows[among]), Outcome.empty(len(among), into.x.shape[1], into.x.device)
        descend(part, other, settings, found, is_careful=False)
        _finish_carefully(part, torch.arange(len(among), device=rows.device), other, settings, found)
        return found

    doubtful, own = into.only(rows), box.only(rows)
    _finish_carefully(samples, rows, own, settings, doubtful)
    SecondLook(doubtful, own, settings, run).take()
    doubtful.covariance[doubtful.stop != codes.CONVERGED] = torch.nan
    into.put(rows, doubtful)


def _finish_carefully(
    samples: Samples, rows: torch.Tensor, box: Box, settings: Settings, quick: Outcome
) -> None:
    """Goes on where J^T J had too few digits. `quick` and `box` are for these rows of the samples."""
    among = (quick.doubts & codes.NEEDS_CARE).nonzero()[:, 0]
    if not len(among):
        return
    before, box = quick.only(among), box.only(among)
    if settings.iterations is None:
        settings = settings._replace(iterations=_CAREFUL_ITERATIONS)
    else:
        allowed = settings.iterations if box.allowance is None else box.allowance
        box = box._replace(allowance=allowed - before.iterations[:, None].double())
    found = Outcome.empty(len(among), before.x.shape[1], rows.device)
    descend(samples.only(rows[among]), box._replace(start=before.x), settings, found, is_careful=True)
    found.iterations.add_(before.iterations)
    found.doubts.bitwise_or_(before.doubts & codes.HAS_FADED)
    quick.put(among, found)
