"""The three sources of a called function's Jacobian.

Each makes the workspace that it needs, and `fill` leaves the weighted Jacobian at the trial point there.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from gpusolve.optimize.called.function import OUT_OF_DOMAIN, Function, Spread
from gpusolve.optimize.called.sparsity import Sparsity
from gpusolve.optimize.called.workspace import Workspace

Mapper = Callable[[Callable[[np.ndarray], Any], Iterable[np.ndarray]], Iterable[Any]]


class Differences:
    """Evaluates the points that `csrc/optimize/differences.h` asks for."""

    name = "differences"
    error: Exception | None = None  # the last that the function raised

    def __init__(
        self,
        function: Function,
        is_central: bool = False,
        relative_steps: np.ndarray | None = None,
        sparsity: Sparsity | None = None,
        mapper: Mapper | None = None,
    ) -> None:
        call, self._relative_steps = function.call, relative_steps
        self._evaluate: Callable[[np.ndarray], Iterable[Any]] = (
            call.map
            if isinstance(call, Spread) and not mapper
            else lambda points: (mapper or map)(call, points.copy())
        )
        self._is_central = is_central or (function.first_values.itemsize < 8 and relative_steps is None)
        self.sparsity, self.calls = sparsity, 0

    def workspace(self, start: np.ndarray, m: int) -> Workspace:
        if pattern := self.sparsity:
            work = Workspace(len(start), m, pattern.group_count, len(pattern.entry_rows), is_direct=False)
            for name in ("first_entry", "entry_rows", "groups"):
                setattr(work.differences, name, getattr(pattern, name).ctypes.data)
        else:
            work = Workspace.dense(len(start), m)
        work.fit.has_differences, work.differences.is_central = True, self._is_central
        work.differences.relative_steps = work.fill("relative_steps", self._relative_steps)
        return work

    def fill(self, work: Workspace) -> None:
        values, differences = work.values, work.differences
        while count := differences.count:
            self.calls += count
            done = 0
            while done < count:
                try:
                    for result in self._evaluate(work.points[done:count]):
                        values[done] = result
                        done += 1
                except OUT_OF_DOMAIN as error:
                    values[done], self.error = np.nan, error
                    done += 1
            work.take_differences()

    def matrix(self, work: Workspace) -> Any:
        entries = work.entries.copy()
        return self.sparsity.matrix(entries) if self.sparsity else entries.reshape(work.n, work.m).T


class ComplexStep(Differences):
    """Exact to rounding, for a function that is analytic and takes complex numbers."""

    def workspace(self, start: np.ndarray, m: int) -> Workspace:
        work = super().workspace(start, m)
        work.fit.has_differences = False
        return work

    def fill(self, work: Workspace) -> None:
        pattern, x, relative = self.sparsity, work.trial, self._relative_steps
        steps = (np.finfo(float).eps if relative is None else relative) * np.where(x == 0, 1, x)
        groups = pattern.groups if pattern else np.arange(work.n)
        points = x + 1j * steps * (groups == np.arange(groups.max() + 1)[:, None])
        self.calls += len(points)
        for row, result in enumerate(self._evaluate(points)):
            work.values[row] = np.imag(result) * (work.weights if work.differences.weights else 1)
        if pattern:
            columns = np.repeat(np.arange(work.n), np.diff(pattern.first_entry))
            work.entries[:] = work.values[groups[columns], pattern.entry_rows] / steps[columns]
        else:
            work.entries[:] = (work.values[: work.n] / steps[:, None]).ravel()


class Given:
    """A callable that returns an array, a sparse matrix or a LinearOperator."""

    calls, error = 0, None

    def __init__(
        self, jacobian: Callable[[np.ndarray], Any], function: Function, name: str = "given"
    ) -> None:
        self._jacobian, self._weights, self.name = jacobian, function.weights, name
        self._rows, self._point = len(function.first_values), b""
        self._matrix: Any = None

    def at(self, x: np.ndarray) -> Any:
        """The weighted Jacobian. The callable is never asked for one point twice in a row."""
        if x.tobytes() == self._point:
            return self._matrix
        found = self._jacobian(x.copy())
        if sparse.issparse(found):
            found = sparse.csr_array(found, dtype=float, copy=True)
        elif not isinstance(found, LinearOperator):
            found = np.array(found, dtype=float, ndmin=2)
        if found.shape != (self._rows, len(x)):
            raise ValueError(
                f"jac must return shape {(self._rows, len(x))}, residuals by parameters, not {found.shape}."
            )
        self._matrix = found if self._weights is None else scaled_rows(found, self._weights)
        self._point = x.tobytes()
        return self._matrix

    def workspace(self, start: np.ndarray, m: int) -> Workspace:
        is_dense = isinstance(self.at(start), np.ndarray)
        work = Workspace.dense(len(start), m) if is_dense else Workspace(len(start), m, 0, 0, is_direct=False)
        work.fit.has_differences = False
        return work

    def fill(self, work: Workspace) -> None:
        matrix = self.at(work.trial)
        if work.is_direct:
            work.entries.reshape(work.n, work.m)[:] = matrix.T

    def matrix(self, work: Workspace) -> Any:
        return self._matrix


def scaled_rows(matrix: Any, scales: np.ndarray) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix * scales[:, None]
    if not sparse.issparse(matrix):
        return aslinearoperator(sparse.diags_array(scales)) @ matrix
    scaled = matrix.tocsr(copy=True)
    scaled.data *= scales.repeat(np.diff(scaled.indptr))
    return scaled
