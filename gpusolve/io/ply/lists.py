"""A list property as a column: (N, length) if all lengths agree, otherwise an array of arrays."""

from itertools import pairwise

import numpy as np


def split_lists(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The column whose rows are consecutive runs of `values`."""
    if (lengths == lengths[:1]).all():
        return values.reshape(len(lengths), lengths.max(initial=0))
    bounds = pairwise([0, *np.cumsum(lengths).tolist()])
    return np.fromiter((values[start:end] for start, end in bounds), object, len(lengths))


def join_lists(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and lengths that `split_lists` would turn into this column."""
    if column.ndim == 2:
        return column.ravel(), np.full(len(column), column.shape[1])
    return np.concatenate(list(column)), np.fromiter(map(len, column), np.int64, len(column))
