"""Whole fits of a batch that lies on the device: a quick descent for all, and more for the few that need it."""

import torch

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.fused.launches import descend
from gpusolve.optimize.fused.samples import Samples, rows_of
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.second_look import SecondLook
from gpusolve.optimize.settings import Box, Settings

_QUICK_ITERATIONS = 100  # a slower fit is often ill-conditioned, and it holds up its whole warp


def solve(samples: Samples, box: Box, settings: Settings, into: Outcome) -> None:
    """The covariance of an item that fails is NaN."""
    limit = settings.iterations
    quick = settings._replace(
        iterations=_QUICK_ITERATIONS if limit is None else min(limit, _QUICK_ITERATIONS)
    )
    descend(samples, box, quick, into, is_careful=False)
    rows = into.doubts.nonzero()[:, 0]
    if not len(rows):
        return
    doubtful = Outcome(*(part[rows] for part in into))
    own = Box(*(part if part is None else rows_of(part, rows).expand(len(rows), -1) for part in box))

    def run(among: torch.Tensor, other: Box, settings: Settings) -> Outcome:
        empty = Outcome.empty(len(among), into.x.shape[1], into.x.device)
        other = Box(*(part if part is None else part.contiguous() for part in other))
        return descend(samples.only(rows[among]), other, settings, empty, is_careful=True)

    look = SecondLook(doubtful, own, settings, run)
    look.go_on(doubtful.doubts & codes.NEEDS_CARE != 0)
    look.take()
    doubtful.covariance[doubtful.stop != codes.CONVERGED] = torch.nan
    for whole, part in zip(into, doubtful, strict=True):
        whole[rows] = part
