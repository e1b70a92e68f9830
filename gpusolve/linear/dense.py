"""Batches of small dense systems."""

from typing import NamedTuple

import torch

from gpusolve.kernels import dtdxpy, fp64_to_fp32
from gpusolve.linear.cg import ConjugateGradients
from gpusolve.linear.cholesky import DenseFactor, as_columns
from gpusolve.linear.refinement import in_precision
from gpusolve.linear.system import FAILED, SOLVED, LinearSolver
from gpusolve.runtime import load


class DampedSystem(NamedTuple):
    """(matrix + diag(damping)^2) x = right_side, for each item of a batch. The matrices are symmetric."""

    matrix: torch.Tensor  # (items, n, n)
    damping: torch.Tensor  # (items, n)
    right_side: torch.Tensor  # (items, n)

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None:
        items, size = x.shape
        load("linear/dense.h", x.device, Real=x.dtype).multiply(
            size, self.matrix, x, size, product, items=items
        )
        dtdxpy(product, self.damping, x)


class _Jacobi:
    """The system in a working precision, preconditioned by its diagonal."""

    def __init__(self, system: DampedSystem, dtype: torch.dtype) -> None:
        self._system, self._working = system, DampedSystem(*(part.to(dtype) for part in system))
        self.multiply = self._working.multiply

    def prepare(self) -> None:
        if self._working.matrix is not self._system.matrix:
            fp64_to_fp32(self._system.matrix, out=self._working.matrix)
            fp64_to_fp32(self._system.damping, out=self._working.damping)

    def precondition(self, x: torch.Tensor, result: torch.Tensor) -> None:
        (items, size), (matrix, damping, _) = x.shape, self._working
        kernels = load("linear/dense.h", x.device, Real=x.dtype)
        kernels.divide_by_diagonal(size, matrix, damping, x, size, result, items=items)


class _Cholesky(LinearSolver):
    def __init__(self, system: DampedSystem, right_side: torch.Tensor) -> None:
        super().__init__(right_side)
        self._system, self._damped = system, torch.empty_like(system.matrix, dtype=right_side.dtype)
        self._factor = DenseFactor(self._damped)

    def prepare(self) -> None:
        matrix, damping, _ = self._system
        self._damped.copy_(matrix).diagonal(dim1=1, dim2=2).addcmul_(damping, damping)
        self._factor.factor()
        self.outcomes.copy_(torch.where(self._factor.bad_pivots == 0, SOLVED, FAILED))

    def solve(self, tolerance: float) -> None:
        self._factor.solve(as_columns(self.solution.copy_(self.right_side)))


def make_dense_solver(system: DampedSystem, name: str, precision: str) -> LinearSolver:
    """The named solver for an FP64 system, working in the given precision."""

    def factory(right_side: torch.Tensor) -> LinearSolver:
        if name == "cg":
            return ConjugateGradients(_Jacobi(system, right_side.dtype), right_side)
        return _Cholesky(system, right_side)

    return in_precision(system, factory, precision)
