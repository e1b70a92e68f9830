"""What a Problem keeps between solves: its structure, its linear solver and their memory."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from gpusolve.linear import (
    LinearSolver,
    NormalEquations,
    Probation,
    SharedNormalEquations,
    Structure,
    is_cheap_to_factor,
    make_solver,
    ordering_for,
)
from gpusolve.runtime import Records, Team, clear, record_type
from gpusolve.solver.lm import LevenbergMarquardt
from gpusolve.solver.problem.layout import Layout, eliminable
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.residuals import Residuals

LayOut = Callable[[list[Parameters]], Layout]  # from the groups to eliminate
SMALL = 300  # unknowns, up to which an iteration costs next to nothing
_FEW_ENTRIES = 1 << 15  # of the Jacobian
_LEAST_ELIMINATED_SHARE = 0.25
# Forming the Schur complement takes the square of each eliminated block's uses. A small one may take more.
_PAIRS_PER_USE, _MOST_PAIRS_PER_USE, _FEW_PAIRS = 16, 64, 1 << 24


def count_unknowns(groups: Sequence[Parameters]) -> int:
    return sum(group.free_count * group.manifold.tangent_size for group in groups)


def _read_damping(states: Records) -> float:
    return states.read().damping


def _named(name: str, eliminated: list[Parameters], lay_out: LayOut) -> tuple[str, Layout]:
    if not name.startswith("schur"):
        eliminated = []
    elif not eliminated:
        name = "sparse" if name == "schur" else "cg"
    layout = lay_out(eliminated)
    if name in ("cholesky", "sparse", "schur"):
        layout.structure.pattern(is_whole=False)  # so its sort is over before the Jacobian takes its memory
    return name, layout


def _automatic_layout(unknowns: int, eliminated: list[Parameters], lay_out: LayOut) -> Layout:
    """With the Schur complement if it is cheap to form, or else if the whole is too costly to factor."""
    if count_unknowns(eliminated) < _LEAST_ELIMINATED_SHARE * unknowns:
        return lay_out([])
    reduced = lay_out(eliminated)
    if _is_cheap_to_form(reduced.structure):
        return reduced
    whole = lay_out([])
    return whole if is_cheap_to_factor(whole.structure, has_schur_rival=True) else reduced


def _is_cheap_to_form(structure: Structure) -> bool:
    uses = structure.total_uses
    most = max(_PAIRS_PER_USE * uses, min(_MOST_PAIRS_PER_USE * uses, _FEW_PAIRS))
    return not structure.eliminated.number or structure.reduced_pair_count() <= most


class Plan:
    """`name` is the linear solver that runs, which is no Schur one if nothing can be eliminated."""

    def __init__(
        self,
        groups: Sequence[Parameters],
        kinds: Sequence[Residuals],
        asked: str,
        precision: str,
        device: torch.device,
        team: Team,
        like: Layout | None = None,
    ) -> None:
        self.groups, self.kinds, self.device, self.precision = list(groups), list(kinds), device, precision
        self.team, self.unknowns, self._is_automatic = team, count_unknowns(groups), asked == "auto"
        eliminated, lay_out = (
            eliminable(groups, kinds),
            partial(Layout, groups, kinds, device=device, like=like, team=team),
        )
        if self._is_automatic and self.unknowns > SMALL:
            self.name, self.layout = "auto", _automatic_layout(self.unknowns, eliminated, lay_out)
        else:
            self.name, self.layout = _named("cholesky" if self._is_automatic else asked, eliminated, lay_out)
        structure = self.layout.structure
        may_factor = self.name == "auto" and _is_cheap_to_form(structure)
        is_sparse = may_factor and ordering_for(structure, is_limited=True)  # it runs while the host goes on

        self.lm = LevenbergMarquardt(1, device)
        damping = self.lm.states.data_ptr() + record_type("StepState").damping.offset
        self.normal = (SharedNormalEquations if team.is_distributed else NormalEquations)(structure, damping)
        if self.layout.is_padded():
            clear(self.normal.kept)
        if self.name == "auto":
            names = (
                ("schur", "schur_cg")
                if structure.eliminated.number
                else ("sparse" if is_sparse else "cholesky", "multilevel")
            )
            self.name = names[0] if may_factor and is_cheap_to_factor(structure) else names[1]
        self.linear = self.solver(self.name, precision)

    @property
    def is_tiny(self) -> bool:
        """Whether its kernels take less time than waking other threads does."""
        return self.normal.kept.numel() + self.normal.eliminated.numel() < _FEW_ENTRIES

    @property
    def last_used(self) -> str:
        """The same as `name`, but that the Schur complement may not have had to be formed."""
        return "schur_cg" if isinstance(self.linear, Probation) and not self.linear.has_failed else self.name

    def solver(self, name: str, precision: str) -> LinearSolver:
        read_damping = partial(_read_damping, self.lm.states)
        return make_solver(self.normal, name, precision, self._is_automatic, read_damping)
