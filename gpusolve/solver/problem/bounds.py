"""Steps that keep within bounds."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from gpusolve.linear import LinearSolver, NormalEquations
from gpusolve.runtime import clear

_MOST_SOLVES = 8  # for one step; components that still trespass are then simply cut


class Bounded(NamedTuple):
    """A group of parameters that has bounds."""

    kernels: SimpleNamespace
    blocks: Any  # its record ParameterBlocks
    first_unknown: int  # among all, the eliminated ones too


class ActiveSet:
    """Pins the components that a step takes past their bounds, and solves for the others again.

    Cutting them alone would turn the step uphill wherever the parameters are correlated.
    """

    def __init__(self, normal: NormalEquations, linear: LinearSolver, groups: Sequence[Bounded]) -> None:
        self._normal, self._linear, self._groups = normal, linear, groups
        self._moves = torch.empty_like(normal.scales)
        self._has_trespassers = normal.scales.new_empty(1, dtype=torch.int32)
        self.unbounded_slope = normal.scales.new_empty(())  # see Proposal in csrc/solver/step_state.h

    def hold(self, is_first: bool = True) -> None:
        for kernels, blocks, _ in self._groups:
            kernels.hold_pinned(blocks.count, blocks, is_first)

    def confine(self, solve: Callable[[], None]) -> None:
        """Finish a step for which `solve` has been called. The residuals do not survive it."""
        normal, moves = self._normal, self._moves
        clear(self.unbounded_slope)
        if not self._pin():
            return
        gradient, scales = normal.gradient.clone(), normal.scales.clone()
        solution = torch.cat([self._linear.solution[0], normal.eliminated_solution])
        torch.dot(-gradient * scales, solution, out=self.unbounded_slope)
        for _ in range(_MOST_SOLVES - 1):
            normal.apply(moves, moves[normal.size :], adds_residuals=True)
            normal.residuals.copy_(normal.rows)
            normal.gather()
            self.hold(is_first=False)
            normal.eliminate()
            solve()
            if not self._pin():
                break
        normal.gradient.copy_(gradient)
        normal.scales.copy_(scales)

    def _pin(self) -> bool:
        clear(self._moves)
        clear(self._has_trespassers)
        for kernels, blocks, first in self._groups:
            kernels.pin_trespassers(blocks.count, blocks, self._moves[first:], self._has_trespassers)
        return bool(self._has_trespassers)
