"""The solvers of block-sparse normal equations by name, and the one that suits a structure."""

from collections.abc import Callable
from functools import partial

import torch

from gpusolve.linear.block_jacobi import BlockJacobi
from gpusolve.linear.cg import ConjugateGradients
from gpusolve.linear.multilevel import Multilevel
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.ordering import Ordering
from gpusolve.linear.probation import Probation
from gpusolve.linear.qr import Qr
from gpusolve.linear.refinement import in_precision
from gpusolve.linear.sparse_cholesky import SparseCholesky
from gpusolve.linear.structure import Structure
from gpusolve.linear.supernodal import Panels, SupernodalCholesky
from gpusolve.linear.system import SOLVED, LinearSolver
from gpusolve.runtime import target_for

_LARGEST_DENSE = 800  # unknowns, up to which finding rounds takes longer than it saves
# A factorisation is preferred while its work, in products of two tiles, is that of some hundred CG steps.
_PRODUCTS_PER_TILE, _FREE_PRODUCTS = 100, 5_000_000
_PANEL_PRODUCTS_PER_TILE = 1000  # the same in panels, where products cost less
_TAIL_SPEED_UP = 60  # of a library's dense factorisation over the products of the rounds
# CG on a Schur complement seldom gets there in fewer steps than the first, and mostly does in the second.
_LEAST_STEPS_TO_TRY, _MOST_STEPS_OF_A_RIVAL = 25, 50
_LEAST_FLOPS_FOR_FP32 = 2e10  # below this, refining costs more than an FP32 factorisation saves
_PANEL_WIDTH, _SCALAR_PANEL_WIDTH = 16, 64  # in nodes, so that an analysis serves tiles of most sizes


class _NothingKept(LinearSolver):
    def prepare(self) -> None:
        self.outcomes.fill_(SOLVED)

    def solve(self, tolerance: float) -> None:
        pass


def _factors_in_rounds(structure: Structure) -> bool:
    return target_for(structure.device).is_asynchronous


def _budget(structure: Structure) -> int:
    tiles = max(len(structure.pattern(is_whole=False).keys), structure.total_uses // 8)
    if _factors_in_rounds(structure):
        return _FREE_PRODUCTS + _PRODUCTS_PER_TILE * tiles
    return _PANEL_PRODUCTS_PER_TILE * tiles


def ordering_for(structure: Structure, *, is_limited: bool = False) -> Ordering | Panels | None:
    """None if the matrix is best factored as a dense one. A limited search gives up at the budget."""
    (nodes, width), is_in_rounds = structure.kept, _factors_in_rounds(structure)
    if nodes * width <= _LARGEST_DENSE * is_in_rounds:
        return None
    keys, most = structure.pattern(is_whole=False).keys, _budget(structure) if is_limited else 2**62
    if is_in_rounds:
        return structure.analysis(("ordering", is_limited), lambda: Ordering(keys, nodes, width, most))
    widest = _PANEL_WIDTH if width > 1 else _SCALAR_PANEL_WIDTH
    return structure.analysis(("panels", is_limited, widest), lambda: Panels(keys, nodes, widest, most))


def _products(structure: Structure, ordering: Ordering | Panels | None) -> tuple[float, float]:
    """Those that the factorisation takes, and how many count against the budget."""
    if isinstance(ordering, Panels):
        return ordering.products, ordering.products
    eliminated, products = (ordering.tally.eliminated, ordering.tally.products) if ordering else (0, 0)
    dense = (structure.kept.number - eliminated) ** 3 / 6
    return products + dense, products + dense / _TAIL_SPEED_UP


def is_cheap_to_factor(structure: Structure, *, has_schur_rival: bool = False) -> bool:
    """The rival is CG on a Schur complement, whose steps are cheap and few."""
    ordering = ordering_for(structure, is_limited=True)
    if has_schur_rival and isinstance(ordering, Panels):
        return _worth_in_steps(structure, ordering) <= _MOST_STEPS_OF_A_RIVAL
    return _products(structure, ordering)[1] <= _budget(structure)


def _worth_in_steps(structure: Structure, panels: Panels) -> float:
    """How many CG steps through the Jacobian take as long as forming and factoring the matrix."""
    width, pairs = structure.kept.width, structure.reduced_pair_count() if structure.eliminated.number else 0
    return (panels.products * width**2 / 60 + pairs * width / 5) / structure.total_uses


def make_solver(
    normal: NormalEquations, name: str, precision: str, is_automatic: bool, damping: Callable[[], float]
) -> LinearSolver:
    """`name` is one of PROBLEM_SOLVERS but "auto". `damping` reads the present one."""
    structure = normal.structure
    if not normal.size:
        return _NothingKept(normal.right_side)
    if name == "qr":
        return Qr(normal, damping, torch.float32 if precision == "single" else torch.float64)
    if name in ("cg", "schur_cg", "multilevel"):
        operator = Multilevel if name == "multilevel" else BlockJacobi
        return in_precision(
            normal,
            lambda right_side: ConjugateGradients(operator(normal, right_side.dtype), right_side),
            "double" if name == "schur_cg" else precision,
        )
    is_dense = name == "cholesky" and _factors_in_rounds(structure)
    ordering = None if is_dense else ordering_for(structure, is_limited=is_automatic and name != "cholesky")
    flops = 2 * _products(structure, ordering)[0] * structure.kept.width**3
    if precision == "mixed" and flops < _LEAST_FLOPS_FOR_FP32:
        precision = "double"
    if not isinstance(ordering, Panels):
        return in_precision(normal, partial(SparseCholesky, normal, ordering), precision)
    direct = partial(in_precision, normal, partial(SupernodalCholesky, normal, ordering), precision)
    steps = int(_worth_in_steps(structure, ordering)) if is_automatic and name == "schur" else 0
    if steps < _LEAST_STEPS_TO_TRY:
        return direct()
    return Probation(ConjugateGradients(BlockJacobi(normal, torch.float64), normal.right_side, steps), direct)
