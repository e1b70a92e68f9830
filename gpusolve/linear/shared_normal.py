"""Normal equations whose residual blocks are shared out among the ranks of a team."""

import torch

from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.structure import Structure
from gpusolve.runtime import record


class SharedNormalEquations(NormalEquations):
    """Each rank has its own rows of the Jacobian, and all have the same vectors of unknowns.

    All the uses of an eliminated node lie on one rank. So the reduced matrix and its right side are plain
    sums over the ranks, as they are with no elimination.
    """

    def __init__(self, structure: Structure, damping: int) -> None:
        super().__init__(structure, damping)
        self._team, self._damped, members = structure.team, self.record, self.record.members
        self._sums, zero = self.gradient.new_empty((2, len(self.gradient))), self.gradient.new_zeros(1)
        # Undamped, the largest squared norm of a column is its present one.
        unscaled = {"damping": zero, "gradient": self._sums[0], "largest": self._sums[1]}
        self._unscaled = record("Normal", **members | unscaled)
        if self._team.rank:  # the sums must hold the damping once
            self.record = record("Normal", **members | {"damping": zero})

    def gather(self) -> None:
        self._gather(self._unscaled)
        self._team.add_up(self._sums)
        self._kernels.note_columns(len(self.gradient), self._damped, *self._sums, len(self.gradient))

    def eliminate(self) -> None:
        if self.structure.eliminated.number:
            self._eliminate(self._damped)
            self._team.add_up(self.right_side)

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None:
        super().multiply(x, product)
        self._team.add_up(product)

    def substitute_back(self, solution: torch.Tensor) -> None:
        """All go on with rank 0's solution, since a library's rounding may depend on the rank's threads."""
        if self._team.rank:
            solution.zero_()
        self._team.add_up(solution)
        if self.structure.eliminated.number:
            super().substitute_back(solution)
            self._team.add_up(self.eliminated_solution)
