"""The memory that Python and the kernels of `csrc/optimize/called.h` share."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpusolve.runtime import CPU, constant, load, record

_MOST_DIRECT, _TRIANGLE_WORDS = (
    constant("optimize/called_state.h", k) for k in ("kMostDirect", "kTriangleWords")
)
_MOST_IDLE, _MOST_ENTRIES_TO_KEEP = 8, 1 << 16

_idle: dict[tuple[int, int], "Workspace"] = {}


def kernels() -> SimpleNamespace:
    return load("optimize/called.h", CPU)


class Workspace:
    """For n parameters and m residuals. Setting one up takes as long as a small fit, so a few are reused."""

    def __init__(self, n: int, m: int, groups: int, entries: int, is_direct: bool) -> None:
        self.n, self.m, self.is_direct = n, m, is_direct
        vectors, rows = np.empty((12, n)), np.empty((8, m))
        self.point, self.trial, largest, self.metric, self.step = vectors[:5]
        self.start, self.lower, self.upper, self.units, self.relative_steps = vectors[5:10]
        self.summary = vectors[10:]
        self.trial_values, self.kept_values, self.residuals, self.row_scales, self.sides = rows[:5]
        self.observed, self.weights, column = rows[5:]
        self.points, self.values = np.empty((2 * groups, n)), np.empty((2 * groups, m))
        self.entries, self.covariance = np.empty(entries), np.empty((n, n) if is_direct else 0)
        self.probes = np.empty(n, type(record("Probe")))
        self.fit = record(
            "Called",
            vectors=record(
                "Vectors",
                n=n,
                count=m,
                point=self.point,
                trial=self.trial,
                largest=largest,
                metric=self.metric,
                step=self.step,
            ),
            differences=record(
                "Differences",
                unknowns=n,
                rows=m,
                slots=np.empty(n, np.int64),
                probes=self.probes,
                centre=self.trial,
                centre_values=self.trial_values,
                points=self.points,
                values=self.values,
                jacobian=self.entries,
                column=column,
            ),
            box=record("Box", start=self.start),
            kept_values=self.kept_values,
            residuals=self.residuals,
            row_scales=self.row_scales,
            sides=self.sides,
            triangles=np.empty(2 * _TRIANGLE_WORDS) if is_direct else None,
            summary=self.summary,
            covariance=self.covariance,
        )
        # Each access to a member that is itself a record would make a new object.
        self.box, self.differences, self.progress = self.fit.box, self.fit.differences, self.fit.progress
        self.state, self.address = self.progress.state, ctypes.addressof(self.fit)
        self._addresses: dict[str, int] = {}

    def __getattr__(self, name: str) -> Any:
        """A kernel whose one argument is this workspace."""
        launch = vars(self)[name] = getattr(kernels(), name).bound(self.address)
        return launch

    def fill(self, name: str, values: Any) -> int | None:
        """Copy `values` to the array of this name, and return its address; None for none."""
        if values is None:
            return None
        array = getattr(self, name)
        array[...] = values
        return self._addresses.get(name) or self._addresses.setdefault(name, array.ctypes.data)

    @classmethod
    def dense(cls, n: int, m: int) -> "Workspace":
        return _idle.pop((n, m), None) or cls(n, m, n, n * m, n <= _MOST_DIRECT)

    def release(self) -> None:
        if self.is_direct and self.entries.size <= _MOST_ENTRIES_TO_KEEP:
            if len(_idle) >= _MOST_IDLE:
                _idle.clear()
            _idle[self.n, self.m] = self
