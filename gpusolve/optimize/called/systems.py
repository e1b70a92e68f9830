"""The damped linear problem of a fit with many parameters, solved by LAPACK, CG, SuperLU or LSMR."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg, lsmr, splu

from gpusolve.runtime import constant

_MARGIN = constant("optimize/covariance.h", "kMargin")
_LEAST_RECIPROCAL_CONDITION = 1e-8  # of J^T J, for Cholesky to keep half the digits
_LEAST_SPARSE_DAMPING = 1e-14  # keeps J^T J definite
_MOST_FILL = 64  # entries of J^T J for each of J
_MOST_ENTRIES_ANYWAY = 1 << 24
_PROBES = 16  # random vectors that estimate an operator's column norms to within a fifth
_CG_TOLERANCE, _MOST_CG_STEPS = 1e-10, 2000
_WORK_PER_ENTRY = 50  # the factorising that a step of CG is worth, for each entry of J

_factorise = partial(splu, diag_pivot_thresh=0, options={"SymmetricMode": True})


@dataclass
class Shared:
    """What the systems of one fit have in common."""

    lsmr_options: dict[str, Any]
    order: np.ndarray | None = None  # of elimination
    cg_steps: int | None = None  # that cost about as much as factorising; 0 once they were too few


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

    def solve(self, metric: np.ndarray, damping: float, step: np.ndarray) -> None:
        """Writes the components of `step` whose metric is positive; the others are given."""
        is_free = metric > 0
        step[is_free] = 0
        scales = np.where(is_free, metric, np.inf) ** -0.5
        step -= scales * self._scaled_solution(scales, damping, self._side + self.jacobian @ step)

    def _scaled_solution(self, scales: np.ndarray, damping: float, side: np.ndarray) -> np.ndarray:
        scaled = aslinearoperator(self.jacobian) @ aslinearoperator(sparse.diags_array(scales))
        options = {
            "atol": 1e-12,
            "btol": 1e-12,
            "conlim": 0,
            "maxiter": 4 * len(scales),
            **self._shared.lsmr_options,
        }
        return lsmr(scaled, side, **{**options, "damp": damping**0.5})[0]


class SparseSystem(System):
    @cached_property
    def squared_norms(self) -> np.ndarray:
        return self.jacobian.power(2).sum(axis=0)

    @cached_property
    def _normal(self) -> Any:
        """J^T J; None if long rows would make it far larger than J."""
        products = np.square(np.diff(self.jacobian.indptr), dtype=float).sum()
        entries = min(products, float(self.jacobian.shape[1]) ** 2)
        is_affordable = entries <= max(_MOST_FILL * self.jacobian.nnz, _MOST_ENTRIES_ANYWAY)
        return self.jacobian.T @ self.jacobian if is_affordable else None

    def _by_cg(self, scales: np.ndarray, damping: float, right: np.ndarray) -> np.ndarray | None:
        """Where links are far-flung a factor fills in, but few steps are needed."""
        forward, backward = self.jacobian, self.jacobian.T
        normal = LinearOperator(
            (len(right),) * 2,
            lambda x: scales * (backward @ (forward @ (scales * x))) + damping * x,
            dtype=float,
        )
        found, has_failed = cg(normal, right, rtol=_CG_TOLERANCE, maxiter=self._shared.cg_steps)
        if has_failed:
            self._shared.cg_steps = 0
        return None if has_failed else found

    def _scaled_solution(self, scales: np.ndarray, damping: float, side: np.ndarray) -> np.ndarray:
        shared, floor = self._shared, max(damping, _LEAST_SPARSE_DAMPING)
        right, order = scales * (self.jacobian.T @ side), shared.order
        if shared.cg_steps is None and self._normal is not None:
            steps = _factorising_work(self._normal.tocsr()) / (_WORK_PER_ENTRY * (self.jacobian.nnz + 1))
            shared.cg_steps = min(int(steps), _MOST_CG_STEPS)
        if shared.cg_steps and (found := self._by_cg(scales, floor, right)) is not None:
            return found
        if self._normal is None:
            return super()._scaled_solution(scales, damping, side)
        diagonal = sparse.diags_array(scales)
        matrix = diagonal @ self._normal @ diagonal + floor * sparse.eye_array(len(scales))
        if order is None:  # finding it takes longer than factorising does
            factor = _factorise(matrix.tocsc(), "MMD_AT_PLUS_A")
            shared.order = np.argsort(factor.perm_c)
            return factor.solve(right)
        right[order] = _factorise(matrix[order].tocsc()[:, order], "NATURAL").solve(right[order])
        return right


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
        errors = self._errors**2 * self.squared_norms * scales**2 + (np.finfo(float).eps * values[0]) ** 2
        directions = np.ascontiguousarray(directions)
        return Spectrum(scales, directions, values**2, _MARGIN**2 * (directions**2 @ errors)), left[:m]

    def _scaled_solution(self, scales: np.ndarray, damping: float, side: np.ndarray) -> np.ndarray:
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
