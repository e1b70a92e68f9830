"""Arrays of different lengths, as the caller holds them, and the way some of them reach a device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.registration.points import in_space
from gpusolve.runtime import MOST_BYTES_FOR_ONE_THREAD, as_tensor, send, send_joined, zeroed_records


class Placed(NamedTuple):
    """Rows records, and the tensors that they point into."""

    records: np.ndarray
    memory: list[torch.Tensor]


def starts_of(rows: np.ndarray) -> np.ndarray:
    """Where each array starts if they follow each other."""
    return rows.cumsum() - rows


def _runs_of(table: torch.Tensor, starts: np.ndarray, rows: np.ndarray, device: torch.device) -> Placed:
    table = send(table.detach(), device)
    table = in_space(table) if table.ndim == 2 else table
    records, strides = zeroed_records("Rows", len(rows)), table.stride()
    records["data"] = table.data_ptr() + starts * (strides[0] * table.itemsize)
    records["count"], records["is_double"] = rows, table.itemsize == 8
    records["row_stride"], records["column_stride"] = strides[0], strides[-1]
    return Placed(records, [table])


class Runs(NamedTuple):
    """Runs of the rows of one tensor, in ascending order."""

    table: torch.Tensor
    starts: np.ndarray
    rows: np.ndarray

    def tensor(self, part: int) -> torch.Tensor:
        start = self.starts[part]
        return self.table[start : start + self.rows[part]]

    def is_present(self) -> np.ndarray:
        return np.ones(len(self.rows), bool)

    def placed(self, parts: np.ndarray, device: torch.device) -> Placed:
        """Only these parts are copied, and only if the kernels cannot read them where they lie."""
        starts, rows = self.starts[parts], self.rows[parts]
        first, last = starts.min(), (starts + rows).max()
        span = self.table.detach()[first:last]
        if (span.device == device and span.shape[1:] != (2,)) or len(span) <= 2 * rows.sum():
            return _runs_of(span, starts - first, rows, device)
        packed = starts_of(rows)
        picked = torch.from_numpy(np.arange(rows.sum()) + np.repeat(starts - first - packed, rows))
        return _runs_of(span[picked.to(span.device)], packed, rows, device)


def joined(arrays: Sequence[Any]) -> torch.Tensor:
    """NumPy arrays, or tensors on one device, one after the other."""
    if len(arrays) == 1:
        return as_tensor(arrays[0], "a cloud").detach()
    if isinstance(arrays[0], np.ndarray):
        return torch.from_numpy(np.concatenate(arrays))
    with torch.no_grad():
        return torch.cat(tuple(arrays))


class Listed(NamedTuple):
    """Separate arrays of floats. Those of one kind can be `joined`; a None has the kind -1."""

    arrays: Sequence[Any]
    rows: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, tensors: Sequence[torch.Tensor | None]) -> "Listed":
        seen: dict[Any, int] = {}
        kinds = [-1 if t is None else seen.setdefault((t.dtype, t.device), len(seen)) for t in tensors]
        return cls(tensors, np.array([0 if t is None else len(t) for t in tensors]), np.array(kinds))

    def tensor(self, part: int) -> Any:
        """The array as a tensor, or None."""
        return None if self.arrays[part] is None else as_tensor(self.arrays[part], "a cloud")

    def is_present(self) -> np.ndarray:
        return self.kinds >= 0

    def placed(self, parts: np.ndarray, device: torch.device) -> Placed:
        whole, kinds = Placed(zeroed_records("Rows", len(parts)), []), self.kinds[parts]
        for kind in set(kinds.tolist()) - {-1}:
            for at in self._pieces(np.flatnonzero(kinds == kind), parts):
                rows = self.rows[parts[at]]
                arrays = [self.arrays[part] for part in parts[at].tolist()]
                are_several = len(arrays) > 1 and isinstance(arrays[0], np.ndarray)
                table = send_joined(arrays, device) if are_several else joined(arrays)
                whole.records[at], memory = _runs_of(table, starts_of(rows), rows, device)
                whole.memory.extend(memory)
        return whole

    def _pieces(self, at: np.ndarray, parts: np.ndarray) -> list[np.ndarray]:
        """Host arrays are joined a few megabytes at a time, in memory that is still in the cache."""
        first = self.arrays[parts[at[0]]]
        if isinstance(first, torch.Tensor) and not first.is_cpu:
            return [at]
        row_bytes = first.itemsize * int(np.prod(first.shape[1:]))
        pieces = self.rows[parts[at]].cumsum() * row_bytes // (MOST_BYTES_FOR_ONE_THREAD // 2)
        return np.split(at, np.flatnonzero(np.diff(pieces)) + 1)


Ragged = Runs | Listed
