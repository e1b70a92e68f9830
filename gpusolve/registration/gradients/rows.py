"""The gradients of `align`."""

from collections.abc import Sequence

import numpy as np
import torch

from gpusolve.registration.assembly import CONVERGED
from gpusolve.registration.constraints import Constraints
from gpusolve.registration.gradients.adjoint import Adjoint, depends_on_centroid, newton_steps
from gpusolve.registration.gradients.function import Tensors, attach, tracked
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.points import in_space, relative_weights
from gpusolve.registration.result import Registration
from gpusolve.registration.row_fits import RowFits, row_members, row_type
from gpusolve.registration.surface import SURFEL_SIZE
from gpusolve.runtime import Array, as_records, as_tensor, load, on_device, record


def with_gradients(
    result: Registration,
    given: Sequence[Array],
    fits: RowFits,
    constraints: Constraints,
    options: SolveOptions,
) -> Registration:
    """`given` has the caller's source, target and weights."""
    (items, count), rests = fits.residuals.shape, fits.rests
    solved = np.flatnonzero(fits.reports["outcome"]["stop"] == CONVERGED)
    dtype = row_type(options)
    macros = {"Real": dtype, "kScaled": int(constraints.is_scaled), "Factor": "PointToPoint"}
    ignores_noise = options.loss.name == "linear" and constraints.priors is None

    def pull_back(pulls: torch.Tensor, inputs: Tensors, wanted: Sequence[bool]) -> Tensors:
        source, target, weights = inputs
        assert source is not None and target is not None and rests is not None
        device = pulls.device
        by_source, by_target = (
            torch.zeros((items if is_needed else 0, count, SURFEL_SIZE), dtype=dtype, device=device)
            for is_needed in (wanted[0] or wanted[2], wanted[1])
        )
        if len(solved):
            arrays = {"source": in_space(source), "target": in_space(target)}
            arrays = {name: array.expand(items, count, 3) for name, array in arrays.items()}
            arrays |= {} if weights is None else {"weights": weights.expand(items, count)}
            rows = on_device(as_records(record("AlignInput", **row_members(arrays))), device)
            chosen = torch.from_numpy(solved).to(device)
            matches = solved * count, np.full(len(solved), count)
            adjoint = Adjoint(
                {**macros, "Matches": "RowMatches"}, rows, rests[chosen], *matches, constraints.is_planar
            )
            centroids = adjoint.solve(pulls[chosen], 0 if ignores_noise else newton_steps(options))
            for is_target, slopes in ((False, by_source), (True, by_target)):
                if len(slopes):
                    adjoint.pull_ends(is_target, slopes)
            if wanted[0] and depends_on_centroid(constraints):
                kernels = load("registration/gradients/centroids.h", device, kDimension=3, **macros)
                kernels.share_centroid(1, adjoint.solved, centroids, by_source, items=len(solved))
        size = source.shape[-1]
        found = by_source[..., :size], by_target[..., :size], by_source[..., 3]
        return [
            slopes.sum_to_size(like.shape) if is_wanted and like is not None else None
            for slopes, like, is_wanted in zip(found, inputs, wanted, strict=True)
        ]

    source, target, weights = given
    relative = None if weights is None else relative_weights(as_tensor(weights, "weights"), "weights")
    watched = [weights] if torch.is_tensor(weights) else []
    return attach(result, pull_back, (tracked(source), tracked(target), relative), watched)
