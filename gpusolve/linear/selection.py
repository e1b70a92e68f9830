"""The solvers of block-sparse normal equations by name, and the one that suits a structure."""

from collections.abc import Callable
from functools import partial

import torch

from gpusolve.linear.block_jacobi import BlockJacobi
from gpusolve.linear.cg import ConjugateGradients
from gpusolve.linear.multilevel import Multilevel
from gpusolve.linear.normal import NormalEquations
from gpusolve.linear.ordering import Ordering
from gpusolve.linear.qr import Qr
from gpusolve.linear.refinement import in_precision
from gpusolve.linear.sparse_cholesky import SparseCholesky
from gpusolve.linear.structure import Structure
from gpusolve.linear.system import SOLVED, LinearSolver
from gpusolve.runtime import target_for

# Up to so many unknowns, finding an order takes longer than it saves: on the CPU, and on the GPU.
_LARGEST_DENSE = {False: 150, True: 800}
# A factorisation is preferred while its work, in products of two tiles, is that of some hundred CG steps.
_PRODUCTS_PER_TILE, _FREE_PRODUCTS = 100, 5_000_000
_DENSE_SPEED_UP = {False: 3, True: 60}  # of a library's dense factorisation over tile products
_LEAST_FLOPS_FOR_FP32 = 2e10  # below this, refining costs more than an FP32 factorisation saves


class _NothingKept(LinearSolver):
    def prepare(self) -> None:
        self.outcomes.fill_(SOLVED)

    def solve(self, tolerance: float) -> None:
        pass


def _is_gpu(structure: Structure) -> bool:
    return target_for(structure.device).is_asynchronous


def _budget(structure: Structure) -> int:
    pattern = structure.pattern(is_whole=False)
    return _FREE_PRODUCTS + _PRODUCTS_PER_TILE * max(len(pattern.keys), structure.total_uses // 8)


def ordering_for(structure: Structure, *, is_limited: bool = False) -> Ordering | None:
    """None if the matrix is best factored as a dense one. A limited search gives up at the budget."""
    nodes, width = structure.kept
    if nodes * width <= _LARGEST_DENSE[_is_gpu(structure)]:
        return None
    keys, most = structure.pattern(is_whole=False).keys, _budget(structure) if is_limited else 2**62
    return structure.analysis(("ordering", is_limited), lambda: Ordering(keys, nodes, width, most))


def _products(structure: Structure, ordering: Ordering | None, dense_speed_up: float) -> float:
    eliminated, products = (ordering.tally.eliminated, ordering.tally.products) if ordering else (0, 0)
    return products + (structure.kept.number - eliminated) ** 3 / 6 / dense_speed_up


def is_cheap_to_factor(structure: Structure) -> bool:
    ordering = ordering_for(structure, is_limited=True)
    return _products(structure, ordering, _DENSE_SPEED_UP[_is_gpu(structure)]) <= _budget(structure)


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
    ordering = None if name == "cholesky" else ordering_for(structure, is_limited=is_automatic)
    flops = 2 * _products(structure, ordering, 1) * structure.kept.width**3
    if precision == "mixed" and flops < _LEAST_FLOPS_FOR_FP32:
        precision = "double"
    return in_precision(normal, partial(SparseCholesky, normal, ordering), precision)
