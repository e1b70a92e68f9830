"""Conjugate gradients for as long as they are quicker than a factorisation."""

from collections.abc import Callable
from functools import cached_property

from gpusolve.linear.system import SOLVED, LinearSolver


class Probation(LinearSolver):
    """`iterative` gives up after the time that `direct` would take, and is then not asked again.

    How many steps a system needs cannot be told from its pattern. This way a wrong guess costs one solve.
    """

    def __init__(self, iterative: LinearSolver, direct: Callable[[], LinearSolver]) -> None:
        self.right_side, self.solution, self.outcomes = (
            iterative.right_side,
            iterative.solution,
            iterative.outcomes,
        )
        self._iterative, self._make_direct, self.has_failed = iterative, direct, False

    @cached_property
    def _direct(self) -> LinearSolver:
        return self._make_direct()

    def restart(self) -> None:
        if self.has_failed:
            self._direct.restart()
        self.has_failed = False

    def prepare(self) -> None:
        (self._direct if self.has_failed else self._iterative).prepare()

    def solve(self, tolerance: float) -> None:
        if not self.has_failed:
            self._iterative.solve(tolerance)
            if self.outcomes.item() == SOLVED:
                return
            self.has_failed = True
            self._direct.prepare()
        self._direct.solve(tolerance)
        self.solution.copy_(self._direct.solution)
        self.outcomes.copy_(self._direct.outcomes)
