"""A point cloud with everything else that its file held."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.names import AXES, find_normals

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Layout:
    """How a file was arranged, so that it is written back the same way. Formats add their own records."""

    order: tuple[str, ...] = ()  # of the columns, with the coordinates as x, y and z
    named: bool = True  # whether the file itself named its columns

    def moved(self, pose: np.ndarray) -> "Layout":
        """For a format whose records hold a place, such as the sensor's."""
        return self

    def placed_in(self, target: "CloudFile") -> "Layout":
        """For a format whose records hold the CRS, when the cloud takes the target's."""
        return self


@dataclass(eq=False)
class CloudFile:
    """The contents of a point cloud file.

    Attributes:
        points: (N, 3) or (N, 2): every row in file order, NaN rows included. float32 if the file
            stores float32, otherwise float64.
        fields: The other columns by name, each with N rows and the file's own type. A column of lists
            is an (N, length) array, or an array of arrays if the lengths differ.
        elements: Tables other than the points, such as a mesh's faces: name to columns.
        layout: The column order, encoding and comments of the file that was read.
        crs: The coordinate reference system, as WKT or as a code such as "EPSG:32632", if the file names one.
    """

    points: np.ndarray
    fields: Columns = field(default_factory=dict)
    elements: dict[str, Columns] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout, repr=False)
    crs: str | None = field(default=None, repr=False)

    @property
    def normals(self) -> np.ndarray | None:
        """Shaped as the points, from the fields nx, ny, nz or normal_x, normal_y, normal_z; or None."""
        names = find_normals(self.fields, self.points.shape[1])
        return stack([self.fields[name] for name in names]) if names else None

    def columns(self) -> Columns:
        """The coordinates, as x, y and z, and the fields, in the order of the file."""
        columns = dict(zip(AXES, self.points.T, strict=False)) | self.fields
        return {name: columns[name] for name in self.layout.order if name in columns} | columns

    def is_positional(self) -> bool:
        """Whether the columns came without names and are still in their places."""
        return not self.layout.named and tuple(self.columns()) == self.layout.order

    def moved(self, pose: ArrayLike, into: "CloudFile | None" = None) -> "CloudFile":
        """A copy with the points transformed by a rigid or similarity `pose`, and the normals rotated.

        float32 points stay float32 only if that holds them: in map coordinates they become float64.
        `into` is the cloud whose frame the pose leads to. The copy takes its CRS, if it has one.
        """
        matrix = np.asarray(pose, dtype=np.float64)
        size = self.points.shape[1]
        if matrix.shape != (size + 1, size + 1):
            raise ValueError(f"pose must be {size + 1}x{size + 1} for {size}D points, not {matrix.shape}.")
        linear = matrix[:size, :size]
        with np.errstate(invalid="ignore"):
            rotation = linear / np.linalg.norm(linear[0])  # a similarity scales every row alike
            points = np.matmul(self.points, linear.T, out=np.empty_like(self.points, np.float64))
            points += matrix[:size, size]
            fields = _with_rotated_normals(self.fields, rotation)
            elements = {name: _with_rotated_normals(table, rotation) for name, table in self.elements.items()}
        if self.points.dtype == np.float32 and fits_float32(points):
            points = points.astype(np.float32)
        layout, crs = self.layout.moved(matrix), self.crs
        if into is not None and into.crs:
            layout, crs = layout.placed_in(into), into.crs
        return replace(self, points=points, fields=fields, elements=elements, layout=layout, crs=crs)


def fits_float32(points: np.ndarray) -> bool:
    """Whether float32 holds these points about as well as it would if they were centred on the origin.

    A centre within 16 radii of the origin costs at most four bits: a millionth of the radius.
    """
    finite = points[np.isfinite(points).all(axis=1)]
    with np.errstate(over="ignore"):
        rounded = finite.astype(np.float32)
    if np.array_equal(rounded, finite):
        return True
    if not np.isfinite(rounded).all():
        return False
    sample = finite[:: len(finite) // 10_000 + 1]
    centre = np.median(sample, axis=0)
    radius = np.quantile(np.abs(sample - centre).max(axis=1), 0.9)
    return bool(np.abs(centre).max() <= 16 * radius)


def float_type(*arrays: np.ndarray) -> type[np.floating]:
    """float32 if that is what all the arrays store, in either byte order; otherwise float64."""
    return np.float32 if all(array.dtype.type is np.float32 for array in arrays) else np.float64


def stack(columns: list[np.ndarray]) -> np.ndarray:
    """Columns of numbers side by side, as a contiguous array of their `float_type`."""
    with np.errstate(invalid="ignore"):
        return np.stack(columns, axis=1, dtype=float_type(*columns))


def is_numeric(column: np.ndarray) -> bool:
    """Whether the column holds one real number in each row."""
    return column.ndim == 1 and column.dtype.kind in "biuf"


def _with_rotated_normals(columns: Columns, rotation: np.ndarray) -> Columns:
    names = find_normals(columns, len(rotation))
    if not names:
        return dict(columns)
    normals = stack([columns[name] for name in names])
    return columns | dict(zip(names, (rotation @ normals.T).astype(normals.dtype), strict=True))
