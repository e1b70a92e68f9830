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
    """For n parameters and up to `capacity` residuals. Setting one up takes as long as a small fit."""

    def __init__(self, n: int, capacity: int, groups: int, entries: int, is_direct: bool) -> None:
        self.n, self.is_direct, self._capacity = n, is_direct, capacity
        # In one piece, so that the system gives it huge pages sooner.
        vectors, memory = np.empty((12, n)), np.empty((8 + 2 * groups) * capacity + entries)
        rows, self._values, self._entries = np.split(memory, [8 * capacity, len(memory) - entries])
        self._rows = rows.reshape(8, capacity)
        self.point, self.trial, largest, self.metric, self.step = vectors[:5]
        self.start, self.lower, self.upper, self.units, self.relative_steps = vectors[5:10]
        self.summary, self.points = vectors[10:], np.empty((2 * groups, n))
        self.covariance = np.empty((n, n) if is_direct else 0)
        self._cut_to(capacity, entries)
        self.probes = np.empty(n, type(record("Probe")))
        self.fit = record(
            "Called",
            vectors=record(
                "Vectors",
                n=n,
                count=capacity,
                point=self.point,
                trial=self.trial,
                largest=largest,
                metric=self.metric,
                step=self.step,
            ),
            differences=record(
                "Differences",
                unknowns=n,
                rows=capacity,
                slots=np.empty(n, np.int64),
                probes=self.probes,
                centre=self.trial,
                centre_values=self.trial_values,
                points=self.points,
                values=self.values,
                jacobian=self.entries,
                column=self._rows[7],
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

    def _cut_to(self, m: int, entries: int) -> None:
        """Every array keeps its address."""
        rows, points = self._rows[:, :m], len(self.points)
        self.trial_values, self.kept_values, self.residuals = rows[0], rows[1], rows[2]
        self.row_scales, self.sides, self.observed, self.weights = rows[3], rows[4], rows[5], rows[6]
        self.m, self.entries = m, self._entries[:entries]
        self.values = self._values[: points * m].reshape(points, m)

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
        """A small one is reused for any size up to a power of two."""
        capacity = 1 << (m - 1).bit_length() if n * m <= _MOST_ENTRIES_TO_KEEP else m
        work = _idle.pop((n, capacity), None) or cls(n, capacity, n, n * capacity, n <= _MOST_DIRECT)
        if work.m != m:
            work._cut_to(m, n * m)
            work.fit.vectors.count = work.differences.rows = m
        return work

    def release(self) -> None:
        if self.is_direct and self.entries.size <= _MOST_ENTRIES_TO_KEEP:
            if len(_idle) >= _MOST_IDLE:
                _idle.clear()
            _idle[self.n, self._capacity] = self
