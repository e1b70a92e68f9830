"""Iterative closest points between two surfaces."""

from typing import Any

import numpy as np
import torch

from gpusolve.registration.options import SolveOptions
from gpusolve.registration.rigid_fit import RigidFit
from gpusolve.registration.surface import Surface
from gpusolve.runtime import Records, load, record

FACTORS = {
    "gicp": "Gicp",
    "point_to_point": "PointToPoint",
    "point_to_plane": "PointToPlane",
    "symmetric": "SymmetricPlane",
}
_ITERATIONS_PER_LOOK = 12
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
        self._kernels = load("registration/icp.h", device, Real=dtype, Factor=FACTORS[method], kDimension=3)
        self._fit = fit = RigidFit(capacity, 1, device, linear_solver, precision)
        self._input, self._summaries = Records("IcpInput", device), Records("SurfaceSummaries", device)
        self._links = torch.empty((2, capacity), dtype=torch.int64, device=device)
        arguments = (self._input, fit.solver.record, fit.record, self._links, capacity)
        kernel = self._kernels.evaluate

        def evaluate() -> None:
            kernel.on_blocks(fit.parts, *arguments)
            fit.collect()

        self._advance = fit.solver.rounds(evaluate, _ITERATIONS_PER_LOOK)

    def run(
        self,
        source: Surface,
        target: Surface,
        start: np.ndarray,
        max_distance: float | None,
        options: SolveOptions,
    ) -> tuple[Any, Any]:
        """The Outcome, and the SurfaceSummaries."""
        self._input.write(
            record(
                "IcpInput",
                source=source.record,
                target=target.record,
                start_rotation=tuple(start[:3, :3].ravel().tolist()),
                start_translation=tuple(start[:3, 3].tolist()),
                max_distance=max_distance or 0,
                **options.loss_members(),
            )
        )
        self._kernels.begin(1, self._input, self._fit.solver.record, self._fit.record, self._summaries)
        outcomes = self._fit.solve(self._advance, options.max_iterations, _TOLERANCE)
        return outcomes[0], self._summaries.read()
