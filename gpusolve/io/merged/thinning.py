"""One measured point for each voxel. An average would belong to no scan, and have no class or time."""

import math

import numpy as np


def one_in_each_voxel(
    coordinates: list[np.ndarray], is_withheld: np.ndarray, voxel_size: float
) -> np.ndarray:
    """The rows to keep, ascending. A withheld one counts as deleted, so it stands only for others like it."""
    if not is_withheld.any():
        return _first_in_voxels(coordinates, voxel_size)
    order = np.argsort(is_withheld, kind="stable")
    return np.sort(order[_first_in_voxels([column[order] for column in coordinates], voxel_size)])


def _first_in_voxels(coordinates: list[np.ndarray], voxel_size: float) -> np.ndarray:
    """The rows, ascending, that are finite and the first in their voxel. The grid starts at the origin."""
    with np.errstate(over="ignore"):
        cells = [np.floor(column / voxel_size) for column in coordinates]
    rows = np.flatnonzero(np.logical_and.reduce([np.isfinite(each) for each in cells]))
    if not len(rows):
        return rows
    if len(rows) < len(cells[0]):
        cells = [each[rows] for each in cells]
    spans = [int(each.max()) - int(each.min()) + 1 for each in cells]
    row_bits = int(rows[-1]).bit_length()
    if math.prod(spans) << row_bits < 2**63 and max(spans) < 2**53:
        # With the row in its low bits, a plain sort does the work of a stable one, in a tenth of the time.
        keys = np.zeros(len(rows), np.int64)
        for each, span in zip(cells, spans, strict=True):
            keys *= span
            keys += (each - each.min()).astype(np.int64)
        keys = np.sort(keys << row_bits | rows)
        rows, voxels = keys & ((1 << row_bits) - 1), [keys >> row_bits]
    else:
        order = np.lexsort(cells)
        rows, voxels = rows[order], [each[order] for each in cells]
    is_first = np.r_[True, np.logical_or.reduce([each[1:] != each[:-1] for each in voxels])]
    return np.sort(rows[is_first])
