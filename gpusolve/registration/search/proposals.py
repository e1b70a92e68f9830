"""States a search in units of its own, and returns its poses in the caller's."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.pool import Lease
from gpusolve.registration.search.pipeline import Pipeline
from gpusolve.runtime import record

_WEIGHT_IN_ROWS = 1 << 16  # other workspaces of this many rows take about as much memory
_LEAST_SPACING_IN_PITCHES = 0.7
_FIRST_RUNG = 1 / 64  # of the side of a square as large as the surface


class Prepared(NamedTuple):
    """A `Surface` record, which points to device memory, and its `SurfaceSummary`."""

    surface: Any
    summary: Any


class Proposals(NamedTuple):
    """Distinct poses T_target_source, (K, 4, 4) and the best first; and how far off a right one may leave points."""

    poses: np.ndarray
    reach: float


def propose(
    source: Prepared,
    target: Prepared,
    dtype: torch.dtype,
    device: torch.device,
    seed: int,
    scale: float = 1.0,
) -> Proposals:
    """Up to 32 similarities with the factor `scale`. `dtype` is that of the surfaces."""
    summaries = source.summary, target.summary
    if not all(summary.count >= 3 and summary.survey.area > 0 for summary in summaries):
        return Proposals(np.empty((0, 4, 4)), 0.0)
    unit = math.sqrt(target.summary.survey.area)
    factors = scale / unit, 1 / unit
    pitch = max(summary.pitch * factor for summary, factor in zip(summaries, factors, strict=True))
    request = record(
        "SearchInput",
        surfaces=(source.surface, target.surface),
        factors=factors,
        first_rungs=(_FIRST_RUNG * math.sqrt(source.summary.survey.area) * factors[0], _FIRST_RUNG),
        least_spacing=_LEAST_SPACING_IN_PITCHES * pitch,
        is_planar=source.summary.is_planar,
        seed=seed,
    )
    with Lease(device) as lease:
        report = lease.take(Pipeline, _WEIGHT_IN_ROWS, dtype, device).run(request)

    spacing = report.spacing * unit
    found = np.frombuffer(report.poses).reshape(-1, 3, 4)[: report.count]
    rotations, shifts = found[:, :, :3], spacing * found[:, :, 3:]
    if report.part:
        rotations = rotations.transpose(0, 2, 1)
        shifts = -rotations @ shifts
    source_centre, target_centre = (np.array(summary.survey.centre[:3]) for summary in summaries)
    poses = np.zeros((report.count, 4, 4))
    poses[:, :3, :3], poses[:, 3, 3] = scale * rotations, 1
    poses[:, :3, 3] = shifts[:, :, 0] + target_centre - poses[:, :3, :3] @ source_centre
    return Proposals(poses, spacing)
