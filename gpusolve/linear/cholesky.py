"""Dense Cholesky factorisation."""

import torch

from gpusolve.linear.system import DampedSystem, empty_results
from gpusolve.runtime import constant


class Cholesky:
    def __init__(self, system: DampedSystem) -> None:
        self._system = system
        self.solution, self.outcomes = empty_results(system)

    def prepare(self) -> None:
        matrix, damping, _ = self._system
        damped = matrix.clone()
        damped.diagonal(dim1=1, dim2=2).addcmul_(damping, damping)
        self._factor, bad_pivot = torch.linalg.cholesky_ex(damped)
        solved, failed = (constant("linear/outcome.h", name) for name in ("kSolved", "kFailed"))
        self.outcomes.copy_(torch.where(bad_pivot == 0, solved, failed))

    def solve(self) -> None:
        self.solution.copy_(torch.cholesky_solve(self._system.right_side[..., None], self._factor)[..., 0])
