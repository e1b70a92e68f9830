"""States a search in units of its own, and returns its poses in the caller's."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.pool import Lease
from gpusolve.registration.search.pipeline import Pipeline
from gpusolve.runtime import constant, record

_WEIGHT_IN_ROWS = 1 << 16  # other workspaces of this many rows take about as much memory
_LEAST_SPACING_IN_PITCHES = 0.7
_MOST_SAMPLES = constant("registration/search/space.h", "kMostSamples")


class Prepared(NamedTuple):
    """A `Surface` record, which points to device memory, and its `SurfaceSummary`."""

    surface: Any
    summary: Any


class Proposals(NamedTuple):
    """Distinct poses T_target_source, (K, 4, 4), the best first. A right one leaves points within `reach`."""

    poses: np.ndarray
    reach: float


def _sample_pitch(summary: Any) -> float:
    """The typical distance between the surfels that the search reads."""
    return summary.pitch * max(summary.count / _MOST_SAMPLES, 1) ** (1 if summary.is_planar else 0.5)


def propose(
    source: Prepared,
    target: Prepared,
    dtype: torch.dtype,
    device: torch.device,
    seed: int,
    scale: float = 1.0,
) -> Proposals:
    """Up to 32 similarities with the factor `scale`. `dtype` is that of the surfaces."""
    unit = _LEAST_SPACING_IN_PITCHES * max(
        scale * _sample_pitch(source.summary), _sample_pitch(target.summary)
    )
    if not (min(source.summary.count, target.summary.count) >= 3 and 0 < unit < math.inf):
        return Proposals(np.empty((0, 4, 4)), 0.0)
    request = record(
        "SearchInput",
        surfaces=(source.surface, target.surface),
        factors=(scale / unit, 1 / unit),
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
    source_centre, target_centre = (np.array(side.summary.survey.centre[:3]) for side in (source, target))
    poses = np.zeros((report.count, 4, 4))
    poses[:, :3, :3], poses[:, 3, 3] = scale * rotations, 1
    poses[:, :3, 3] = shifts[:, :, 0] + target_centre - poses[:, :3, :3] @ source_centre
    return Proposals(poses, spacing)
