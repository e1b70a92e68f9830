"""The damped linear problem of a fit with many parameters, solved by LAPACK, CG, SuperLU or LSMR."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, cg, lsmr, splu

from gpusolve.optimize.called.refinement import LEAST_SPARSE_DAMPING, RoughSolver, refined
from gpusolve.runtime import constant

_MARGIN = constant("optimize/covariance.h", "kMargin")
_EPSILON = np.finfo(float).eps
_LEAST_RECIPROCAL_CONDITION = 1e-8  # of J^T J, for Cholesky to keep half the digits
_MOST_FILL = 64  # entries of J^T J for each of J
_MOST_ENTRIES_ANYWAY = 1 << 24
_PROBES = 16  # random vectors that estimate an operator's column norms to within a fifth
_CG_TOLERANCE, _LSMR_TOLERANCE = 1e-10, 1e-12
_MOST_CG_STEPS = 2000
_MOST_LAST_STEPS = 10_000  # of CG, where no factorisation stands behind it
_MOST_HELD_BACK = 1e-6  # the share of an undamped step's curvature that may be the least damping's
_WORK_PER_ENTRY = 50  # the factorising that a step of CG is worth, for each entry of J
_LSMR_GAVE_UP = (3, 6, 7)  # its codes for the limits on the condition number and on the steps

_factorise = partial(splu, diag_pivot_thresh=0, options={"SymmetricMode": True})


@dataclass
class Shared:
    """What the systems of one fit have in common."""

    lsmr_options: dict[str, Any]
    order: np.ndarray | None = None  # of elimination
    cg_steps: int | None = None  # that cost about as much as factorising; 0 once they were too few
    is_resolved: bool = True  # the last undamped solve reached its weakest directions


def _factorising_work(matrix: Any) -> float:
    """A bound from the envelope of a symmetric CSR matrix, in an order that suits a band or an arrow."""
    n, bounds = matrix.shape[0], []
    matrix = matrix + sparse.eye_array(n)  # so that no row is empty
    for order in (reverse_cuthill_mckee(matrix, symmetric_mode=True), np.diff(matrix.indptr).argsort()):
        firsts = np.minimum.reduceat(order.argsort()[matrix.indices], matrix.indptr[:-1])
        bounds.append(np.square(np.bincount(firsts, minlength=n).cumsum() - np.arange(n), dtype=float).sum())
    return min(bounds)


class Spectrum(NamedTuple):
    """As in csrc/optimize/covariance.h."""

    scales: np.ndarray
    directions: np.ndarray
    squares: np.ndarray
    noises: np.ndarray


class System:
    """Minimises |side + J step|^2 + damping * sum(metric * step^2). This kind needs only products with J."""

    def __init__(self, jacobian: Any, side: np.ndarray, errors: np.ndarray, shared: Shared) -> None:
        self.jacobian, self._side, self._errors, self._shared = jacobian, side.copy(), errors, shared
        self.gradient = jacobian.T @ side

    @cached_property
    def squared_norms(self) -> np.ndarray:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(self._side)))
        return sum(np.square(self.jacobian.T @ row) for row in signs) / _PROBES + np.zeros_like(self.gradient)

    def solve(self, metric: np.ndarray, damping: float, step: np.ndarray, small_gain: float) -> None:
        """Writes the components of `step` whose metric is positive; the others are given.

        Weak directions add almost nothing to the gradient, so a tolerance on that can miss them. An undamped
        step that gains no more than `small_gain` may end the fit, and is therefore refined.
        """
        is_free = metric > 0
        step[is_free] = 0
        scales = np.where(is_free, metric, np.inf) ** -0.5
        step -= scales * self._scaled_solution(scales, damping, self._side + self.jacobian @ step, small_gain)

    def _scaled_solution(
        self, scales: np.ndarray, damping: float, side: np.ndarray, small_gain: float
    ) -> np.ndarray:
        scaled = self._scaled(scales)
        options = {"atol": _LSMR_TOLERANCE, "btol": _LSMR_TOLERANCE, "conlim": 0, "maxiter": 4 * len(scales)}
        found, reason, *_ = lsmr(scaled, side, **options | self._shared.lsmr_options | {"damp": damping**0.5})
        if damping >= LEAST_SPARSE_DAMPING:
            return found
        if side @ scaled.matvec(found) / 2 > small_gain:
            self._shared.is_resolved = reason not in _LSMR_GAVE_UP
            return found
        most_steps = max(4 * len(scales), _MOST_LAST_STEPS)
        solve = partial(self._by_cg, scales, LEAST_SPARSE_DAMPING, most_steps)
        return self._refined(scales, damping, side, found, solve)

    def _refined(
        self, scales: np.ndarray, damping: float, side: np.ndarray, found: np.ndarray, solve: RoughSolver
    ) -> np.ndarray:
        errors = _MARGIN * (self._errors + _EPSILON)
        found, self._shared.is_resolved = refined(self._scaled(scales), side, damping, found, solve, errors)
        return found

    def _by_cg(
        self, scales: np.ndarray, damping: float, most_steps: int, right: np.ndarray, goal: float
    ) -> np.ndarray | None:
        forward, backward = self.jacobian, self.jacobian.T
        normal = LinearOperator(
            (len(right),) * 2,
            lambda x: scales * (backward @ (forward @ (scales * x))) + damping * x,
            dtype=float,
        )
        found, has_failed = cg(normal, right, rtol=0, atol=goal, maxiter=most_steps)
        return None if has_failed else found

    def _scaled(self, scales: np.ndarray) -> LinearOperator:
        forward, backward = self.jacobian, self.jacobian.T
        return LinearOperator(
            forward.shape, lambda x: forward @ (scales * x), lambda x: scales * (backward @ x), dtype=float
        )


class SparseSystem(System):
    @cached_property
    def squared_norms(self) -> np.ndarray:
        return self.jacobian.power(2).sum(axis=0)

    @cached_property
    def _normal(self) -> Any:
        return self.jacobian.T @ self.jacobian

    @cached_property
    def _has_long_rows(self) -> bool:
        """Whether J^T J would be far larger than J."""
        products = np.square(np.diff(self.jacobian.indptr), dtype=float).sum()
        entries = min(products, float(self.jacobian.shape[1]) ** 2)
        return entries > max(_MOST_FILL * self.jacobian.nnz, _MOST_ENTRIES_ANYWAY)

    def _factor(self, scales: np.ndarray, damping: float) -> Callable[[np.ndarray], np.ndarray]:
        diagonal, order = sparse.diags_array(scales), self._shared.order
        matrix = diagonal @ self._normal @ diagonal + damping * sparse.eye_array(len(scales))
        if order is None:  # finding it takes longer than factorising does
            factor = _factorise(matrix.tocsc(), "MMD_AT_PLUS_A")
            self._shared.order = np.argsort(factor.perm_c)
            return factor.solve
        factor, places = _factorise(matrix[order].tocsc()[:, order], "NATURAL"), np.empty_like(order)
        places[order] = np.arange(len(order))
        return lambda right: factor.solve(right[order])[places]

    def _scaled_solution(
        self, scales: np.ndarray, damping: float, side: np.ndarray, small_gain: float
    ) -> np.ndarray:
        if self._has_long_rows:
            return super()._scaled_solution(scales, damping, side, small_gain)
        shared, floor = self._shared, max(damping, LEAST_SPARSE_DAMPING)
        if shared.cg_steps is None:
            steps = _factorising_work(self._normal.tocsr()) / (_WORK_PER_ENTRY * (self.jacobian.nnz + 1))
            shared.cg_steps = min(int(steps), _MOST_CG_STEPS)
        factor = cache(partial(self._factor, scales, floor))

        def solve(right: np.ndarray, goal: float) -> np.ndarray:
            """Where links are far-flung a factor fills in, but few steps of CG are needed."""
            found = self._by_cg(scales, floor, shared.cg_steps, right, goal) if shared.cg_steps else None
            if found is not None:
                return found
            shared.cg_steps = 0
            return factor()(right)

        right = scales * (self.jacobian.T @ side)
        found = solve(right, _CG_TOLERANCE * np.linalg.norm(right))
        if damping == floor:
            return found
        slope, shared.is_resolved = right @ found, True
        if slope / 2 > small_gain and floor * (found @ found) < _MOST_HELD_BACK * slope:
            return found
        return self._refined(scales, damping, side, found, solve)


class DenseSystem(System):
    @cached_property
    def squared_norms(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.jacobian, self.jacobian)

    @cached_property
    def _normal(self) -> np.ndarray:
        return self.jacobian.T @ self.jacobian

    def spectrum(self, scales: np.ndarray) -> tuple[Spectrum, np.ndarray]:
        """With the left singular vectors."""
        m, n = self.jacobian.shape
        padded = np.pad(self.jacobian * scales, ((0, max(n - m, 0)), (0, 0)))
        left, values, directions = linalg.svd(padded, full_matrices=False, check_finite=False)
        errors = self._errors**2 * self.squared_norms * scales**2 + (_EPSILON * values[0]) ** 2
        directions = np.ascontiguousarray(directions)
        return Spectrum(scales, directions, values**2, _MARGIN**2 * (directions**2 @ errors)), left[:m]

    def _scaled_solution(
        self, scales: np.ndarray, damping: float, side: np.ndarray, small_gain: float
    ) -> np.ndarray:
        matrix = self._normal * scales * scales[:, None] + np.diag(damping + (scales == 0))
        factor, has_failed = linalg.lapack.dpotrf(matrix)
        if (
            not has_failed
            and linalg.lapack.dpocon(factor, linalg.norm(matrix, 1))[0] > _LEAST_RECIPROCAL_CONDITION
        ):
            return linalg.cho_solve((factor, False), scales * (self.jacobian.T @ side), check_finite=False)
        (_, directions, squares, noises), left = self.spectrum(scales)
        return np.where(squares > noises, (side @ left) * squares**0.5 / (squares + damping), 0) @ directions


def system_for(jacobian: Any, side: np.ndarray, errors: np.ndarray, shared: Shared) -> System:
    """`errors` are those of the columns, relative to their norms."""
    kind = (
        DenseSystem
        if isinstance(jacobian, np.ndarray)
        else SparseSystem
        if sparse.issparse(jacobian)
        else System
    )
    return kind(jacobian, side, errors, shared)
