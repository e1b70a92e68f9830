"""Iterative closest points between two surfaces."""

from functools import partial
from typing import Any

import numpy as np
import torch

from gpusolve.registration.options import SolveOptions
from gpusolve.registration.rigid_fit import RigidFit
from gpusolve.registration.surface import Surface
from gpusolve.runtime import Records, load, record, record_type

FACTORS = {
    "gicp": "Gicp",
    "point_to_point": "PointToPoint",
    "point_to_plane": "PointToPlane",
    "symmetric": "SymmetricPlane",
}
_ITERATIONS_PER_LOOK = 20
# A step that gains this share of the cost moves the residuals by 0.3% of their noise.
_TOLERANCE = 1e-5


class Icp:
    """Memory and launches for any source surface of up to `capacity` points."""

    def __init__(
        self,
        capacity: int,
        dtype: torch.dtype,
        device: torch.device,
        method: str,
        linear_solver: str,
        precision: str,
    ) -> None:
        kernels = load("registration/icp.h", device, Real=dtype, Factor=FACTORS[method], kDimension=3)
        fit = RigidFit(capacity, 1, device, linear_solver, precision)
        self._input, report = Records("IcpInput", device), Records("IcpReport", device)
        links = torch.empty((2, capacity), dtype=torch.int64, device=device)
        shared = (self._input, fit.solver.record, fit.record)
        verdict = load("registration/verdict.h", device, Real=dtype, kDimension=3)

        def inspect() -> None:
            verdict.sum_support.on_blocks(fit.parts, *shared, links, capacity)
            verdict.judge_support(1, fit.solver.record, fit.record, method == "point_to_point", report)

        sum_terms = partial(kernels.evaluate.on_blocks, fit.parts, *shared, links, capacity)
        self._method = method
        self._begin = partial(kernels.begin, 1, *shared, report)
        self._solve = fit.solving(sum_terms, inspect, report, _ITERATIONS_PER_LOOK, _TOLERANCE)

    def run(
        self,
        source: Surface,
        target: Surface,
        start: np.ndarray,
        max_distance: float | None,
        options: SolveOptions,
    ) -> Any:
        """Solve, and return the IcpReport."""
        self._input.write(
            record(
                "IcpInput",
                source=source.record,
                target=target.record,
                start_rotation=tuple(start[:3, :3].ravel().tolist()),
                start_translation=tuple(start[:3, 3].tolist()),
                max_distance=max_distance or 0,
                **options.loss_members(self._method),
            )
        )
        self._begin()
        return record_type("IcpReport").from_buffer(self._solve(options.max_iterations))
