"""What a Problem keeps between solves: its structure, its linear solver and their memory."""

from collections.abc import Sequence
from functools import partial

import torch

from gpusolve.linear import LinearSolver, NormalEquations, is_cheap_to_factor, make_solver, ordering_for
from gpusolve.runtime import Records, record_type
from gpusolve.solver.lm import LevenbergMarquardt
from gpusolve.solver.problem.layout import Layout, eliminable
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.residuals import Residuals

SMALL = 300  # unknowns, up to which an iteration costs next to nothing
_LEAST_ELIMINATED_SHARE = 0.25
_MOST_PAIRS_PER_USE = 16  # forming the Schur complement takes the square of each eliminated block's uses


def count_unknowns(groups: Sequence[Parameters]) -> int:
    return sum(group.free_count * group.manifold.tangent_size for group in groups)


def _read_damping(states: Records) -> float:
    return states.read().damping


class Plan:
    """`name` is the linear solver that runs, which is no Schur one if nothing can be eliminated."""

    def __init__(
        self,
        groups: Sequence[Parameters],
        kinds: Sequence[Residuals],
        asked: str,
        precision: str,
        device: torch.device,
        like: Layout | None = None,
    ) -> None:
        self.groups, self.kinds, self.device, self.precision = list(groups), list(kinds), device, precision
        self.unknowns, self._asked = count_unknowns(groups), asked
        self._lay_out = partial(Layout, self.groups, self.kinds, device=device, like=like)
        self.name, self.layout = self._automatic() if asked == "auto" else self._named(asked)
        del self._lay_out
        if self.name not in ("qr", "cg", "schur_cg", "multilevel"):
            self.layout.structure.pattern(
                is_whole=False
            )  # its sort is over before the Jacobian takes its memory
        self.lm = LevenbergMarquardt(1, device)
        damping = self.lm.states.data_ptr() + record_type("StepState").damping.offset
        self.normal = NormalEquations(self.layout.structure, damping)
        if any(
            self.layout.unknowns(group)[1] != group.manifold.tangent_size for group in self.layout.columns
        ):
            self.normal.kept.zero_()
        self.linear = self.solver(self.name, precision)

    def solver(self, name: str, precision: str) -> LinearSolver:
        return make_solver(
            self.normal, name, precision, self._asked == "auto", partial(_read_damping, self.lm.states)
        )

    def _named(self, name: str) -> tuple[str, Layout]:
        eliminated = eliminable(self.groups, self.kinds) if name.startswith("schur") else []
        return name if eliminated else {"schur": "sparse", "schur_cg": "cg"}.get(name, name), self._lay_out(
            eliminated
        )

    def _automatic(self) -> tuple[str, Layout]:
        if self.unknowns <= SMALL:
            return "cholesky", self._lay_out([])
        eliminated, reduced = eliminable(self.groups, self.kinds), None
        if count_unknowns(eliminated) >= _LEAST_ELIMINATED_SHARE * self.unknowns:
            reduced = self._lay_out(eliminated)
            if reduced.structure.reduced_pair_count() <= _MOST_PAIRS_PER_USE * reduced.structure.uses:
                return "schur" if is_cheap_to_factor(reduced.structure) else "schur_cg", reduced
        whole = self._lay_out([])
        if is_cheap_to_factor(whole.structure):
            return "sparse" if ordering_for(whole.structure, is_limited=True) else "cholesky", whole
        return ("schur_cg", reduced) if reduced else ("multilevel", whole)
