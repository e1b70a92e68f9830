"""Dense QR of the Jacobian itself, which keeps the digits that forming J^T J loses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.system import SOLVED, LinearSolver
from gpusolve.runtime import check_fits

_ROUNDING = 32  # in epsilons: singular values of a scaled Jacobian that are so small say nothing


class Spectrum(NamedTuple):
    """The singular values of the scaled Jacobian that stand above rounding, descending."""

    values: np.ndarray
    directions: np.ndarray  # a right singular vector in each row
    residuals: np.ndarray  # along the left singular vectors


def spectrum(normal: NormalEquations, dtype: torch.dtype = torch.float64) -> Spectrum:
    """From the SVD of the triangle of a QR factorisation. No node may be eliminated."""
    shape = (normal.size + 1, normal.structure.rows)
    check_fits(16 * shape[0] * shape[1], normal.device, "The dense Jacobian", "Use linear_solver='auto'.")
    columns = normal.residuals.new_zeros(shape)
    normal.densify(columns)
    columns[-1] = normal.residuals
    triangle = torch.linalg.qr(columns.to(dtype).mT, mode="r").R.cpu().double()
    triangle = torch.cat(normal.structure.team.collect(triangle))  # stacked, they have the whole's spectrum
    left, values, right = (x.numpy() for x in torch.linalg.svd(triangle[:, :-1], full_matrices=False))
    kept = values > _ROUNDING * torch.finfo(dtype).eps * values[0]
    return Spectrum(values[kept], right[kept], left[:, kept].T @ triangle[:, -1].numpy())


class Qr(LinearSolver):
    """Takes no step along directions that the residuals do not see."""

    def __init__(self, normal: NormalEquations, damping: Callable[[], float], dtype: torch.dtype) -> None:
        super().__init__(normal.right_side)
        self._normal, self._damping, self._dtype = normal, damping, dtype
        self.outcomes.fill_(SOLVED)

    def prepare(self) -> None:
        self._spectrum = spectrum(self._normal, self._dtype)

    def solve(self, tolerance: float) -> None:
        values, directions, residuals = self._spectrum
        step = -(residuals * values / (values**2 + self._damping())) @ directions
        self.solution.copy_(torch.from_numpy(step))
