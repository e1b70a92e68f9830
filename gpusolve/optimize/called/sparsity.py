"""The pattern of a sparse Jacobian, with its columns in groups that one call can difference together."""

from typing import Any

import numpy as np
from scipy import sparse

from gpusolve.runtime import CPU, load


class Sparsity:
    def __init__(self, pattern: Any, shape: tuple[int, int]) -> None:
        by_column = sparse.csc_array(pattern if sparse.issparse(pattern) else np.atleast_2d(pattern)) != 0
        if by_column.shape != shape:
            raise ValueError(
                f"jac_sparsity must have shape {shape}, residuals by parameters, not {by_column.shape}."
            )
        by_row = by_column.tocsr()
        self.first_entry, self.entry_rows, *rows = (
            indices.astype(np.int64)
            for form in (by_column, by_row)
            for indices in (form.indptr, form.indices)
        )
        self._shape = shape
        self.groups, blocked_for = np.full((2, shape[1]), -1, np.int64)
        arrays = (self.first_entry, self.entry_rows, *rows, blocked_for, self.groups)
        load("optimize/groups.h", CPU).group_columns(1, shape[1], *(array.ctypes.data for array in arrays))
        self.group_count = int(self.groups.max()) + 1

    def matrix(self, entries: np.ndarray) -> Any:
        return sparse.csc_array((entries, self.entry_rows, self.first_entry), shape=self._shape).tocsr()
