"""A cloud from the columns that a reader found, with or without names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Columns, Layout, is_numeric, stack
from gpusolve.io.names import AXES, NORMALS, find_coordinates, find_normals, positional_name


def from_named(columns: Columns, layout: Layout) -> CloudFile:
    """The cloud whose coordinates are the columns named x, y and z."""
    coordinates = find_coordinates(columns)
    if not coordinates:
        raise ValueError(f"no columns are named x and y. The names are: {', '.join(columns)}.")
    for name in (*coordinates, *find_normals(columns, len(coordinates))):
        if not is_numeric(columns[name]):
            raise ValueError(f"column {name!r} must hold one number in each row.")
    axes = dict(zip(coordinates, AXES, strict=False))
    return CloudFile(
        stack([columns[name] for name in coordinates]),
        {name: native(column) for name, column in columns.items() if name not in axes},
        layout=replace(layout, order=tuple(axes.get(name, name) for name in columns)),
    )


def from_positional(columns: Sequence[np.ndarray], layout: Layout) -> CloudFile:
    """The cloud whose coordinates are the first three columns, or both if there are two.

    Three neighbouring columns of unit vectors are the normals, which must rotate with the points.
    """
    width, count = len(columns), len(columns[0])
    if width < 2:
        raise ValueError("a cloud needs two or three coordinates in each row, and this has one column.")
    if 0 < count <= 4 and width > 16:
        raise ValueError(f"there are {count} rows of {width} numbers. Transpose them: one point in each row.")
    names = [*AXES[:width], *map(positional_name, range(3, width))]
    for start in range(3, width - 2):
        if _are_unit_vectors(columns[start : start + 3]):
            names[start : start + 3] = NORMALS
            break
    return from_named(dict(zip(names, columns, strict=True)), replace(layout, named=False))


def native(column: np.ndarray) -> np.ndarray:
    """The column, contiguous and in this machine's byte order."""
    return np.ascontiguousarray(
        column if column.dtype.isnative else column.astype(column.dtype.newbyteorder())
    )


def _are_unit_vectors(columns: Sequence[np.ndarray]) -> bool:
    if not all(map(is_numeric, columns)):
        return False
    vectors = stack(list(columns))
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(vectors, axis=1)
        known = lengths[lengths > 0]
    # Pure red, green and blue are unit vectors too, but never negative or fractional.
    only_zeros_and_ones = np.isin(vectors[lengths > 0], (0, 1)).all()
    return bool(not only_zeros_and_ones and (np.abs(known - 1) < 0.02).all())
