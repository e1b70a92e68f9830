"""A point cloud with everything else that its file held."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.names import AXES, NORMALS, find_normals

Columns = dict[str, np.ndarray]

_BLOCK = 1 << 14
_SAMPLE = 10_000
_FAR = 20  # radii: a move that no survey is off by
_RESCALED = 0.01  # a change of scale that no survey is off by
_RAY = ("x_t", "y_t", "z_t")  # how far a LAS waveform travels in a picosecond
_RAY_MARK = "return_point_wave_location"  # without which those names could mean anything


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
        """Shaped as the points, from fields such as nx, ny, nz or normal_x, or from a list `normal`."""
        groups = _normal_groups(self.fields, self.points.shape[1])
        return stack(_components(self.fields, groups[0])) if groups else None

    def columns(self) -> Columns:
        """The coordinates, as x, y and z, and the fields, in the order of the file."""
        columns = dict(zip(AXES, self.points.T, strict=False)) | self.fields
        return {name: columns[name] for name in self.layout.order if name in columns} | columns

    def filled_elements(self) -> list[str]:
        """The names of those that have rows."""
        return [name for name, table in self.elements.items() if any(map(len, table.values()))]

    def is_positional(self) -> bool:
        """Whether the columns came without names and are still in their places."""
        return not self.layout.named and tuple(self.columns()) == self.layout.order

    def moved(self, pose: ArrayLike, into: "CloudFile | None" = None) -> "CloudFile":
        """A copy with the points transformed by a rigid or similarity `pose`, and the normals rotated.

        float32 points stay float32 only if that holds them: in map coordinates they become float64.
        `into` is the cloud whose frame the pose leads to. The copy takes its CRS, if it has one.
        If it has none, the copy keeps its own only after a small move.
        """
        matrix = np.asarray(pose, dtype=np.float64)
        size = self.points.shape[1]
        if matrix.shape != (size + 1, size + 1):
            raise ValueError(f"pose must be {size + 1}x{size + 1} for {size}D points, not {matrix.shape}.")
        linear = matrix[:size, :size]
        with np.errstate(invalid="ignore", over="ignore"):
            points = _transformed(self.points, linear, matrix[:size, size])
            fields = _with_turned_directions(self.fields, linear)
            elements = {name: _with_turned_directions(table, linear) for name, table in self.elements.items()}
        if self.points.dtype == np.float32 and fits_float32(points):
            points = points.astype(np.float32)
        layout, crs = self.layout.moved(matrix), self.crs
        if into is not None and into.crs:
            layout, crs = layout.placed_in(into), into.crs
        elif into is not None and crs and _leaves_its_frame(self.points, matrix):
            crs = None
            warnings.warn(
                "The moved cloud has no CRS: the target names none, and the source's no longer applies, "
                "as the move takes the cloud far away or rescales it.",
                stacklevel=2,
            )
        return replace(self, points=points, fields=fields, elements=elements, layout=layout, crs=crs)


def _leaves_its_frame(points: np.ndarray, pose: np.ndarray) -> bool:
    """Whether the pose leads to another system of coordinates, and is no correction within this one."""
    centre, radius = centre_and_radius(points)
    distance = np.linalg.norm(pose[:-1, :-1] @ centre + pose[:-1, -1] - centre)
    return bool(abs(np.linalg.norm(pose[0, :-1]) - 1) > _RESCALED or distance > _FAR * radius)


def fits_float32(points: np.ndarray) -> bool:
    """Whether float32 holds these points about as well as it would if they were centred on the origin.

    A centre within 16 radii of the origin costs at most four bits: a millionth of the radius.
    """
    with np.errstate(over="ignore"):
        rounded = points.astype(np.float32, copy=False)
    infinite = np.isinf(rounded)
    if infinite.any() and np.isfinite(points[infinite]).any():
        return False
    centre, radius = centre_and_radius(points)
    return bool(np.abs(centre).max() <= 16 * radius or ((rounded == points) | np.isnan(points)).all())


def centre_and_radius(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The median of a sample of the finite points, and how far nine in ten lie from it along any axis."""
    sample = points[:: len(points) // _SAMPLE + 1]
    if not np.isfinite(sample).all():
        finite = np.flatnonzero(np.logical_and.reduce([np.isfinite(axis) for axis in points.T]))
        sample = points[finite[:: len(finite) // _SAMPLE + 1]]
    if not len(sample):
        return np.zeros(points.shape[1]), 0.0
    centre = np.median(sample, axis=0)
    return centre, float(np.quantile(np.abs(sample - centre).max(axis=1), 0.9))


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


def withheld_rows(flags: np.ndarray) -> np.ndarray:
    """A mask from the field `withheld`. NaN, as in merged scans that lacked it, is not withheld."""
    return flags > 0 if is_numeric(flags) else np.zeros(flags.shape[:1], bool)


def in_single_columns(fields: Columns, dimensions: int, kinds: str) -> tuple[Columns, list[str]]:
    """The fields of these kinds of dtype, with one value in a row; and the names of the others.

    Lists of one length become a field for each entry, and normals are spelled nx, ny and nz.
    """
    spelling = dict(zip(find_normals(fields, dimensions), NORMALS, strict=False))
    single: Columns = {}
    left_out = []
    for name, column in fields.items():
        if column.dtype.kind not in kinds or column.ndim > 2:
            left_out.append(name)
        elif column.ndim == 2:
            single |= split_list(name, column)
        else:
            single[spelling.get(name, name)] = column
    return single, left_out


def split_list(name: str, column: np.ndarray) -> Columns:
    return {f"{name}_{index}": entries for index, entries in enumerate(column.T)}


def direction_fields(columns: Columns, dimensions: int) -> list[str]:
    """The names of the fields that `moved` needs in order to turn the normals and rays."""
    rays = [(*names, _RAY_MARK) for names in _ray_groups(columns, dimensions)]
    groups = [*_normal_groups(columns, dimensions), *rays]
    return [name for group in groups for name in group]


def _normal_groups(columns: Columns, dimensions: int) -> list[tuple[str, ...]]:
    """A vector has a field for each component, or is one list."""
    apart = find_normals(columns, dimensions)
    return [apart] * bool(apart) + [
        (name,)
        for name, column in columns.items()
        if name.lower() in ("normal", "normals")
        and column.shape[1:] == (dimensions,)
        and column.dtype.kind in "if"
    ]


def _ray_groups(columns: Columns, dimensions: int) -> list[tuple[str, ...]]:
    return [_RAY] if dimensions == 3 and columns.keys() >= {*_RAY, _RAY_MARK} else []


def _components(columns: Columns, names: tuple[str, ...]) -> list[np.ndarray]:
    return [columns[name] for name in names] if len(names) > 1 else list(columns[names[0]].T)


def _with_turned_directions(columns: Columns, linear: np.ndarray) -> Columns:
    """Normals keep their length, and rays take the pose's scale."""
    rotation = linear / np.linalg.norm(linear[0])  # a similarity scales every row alike
    turned = dict(columns)
    for find, matrix in (_normal_groups, rotation), (_ray_groups, linear):
        for names in find(columns, len(linear)):
            parts = _components(columns, names)
            vectors = np.empty((len(parts), len(parts[0])), float_type(*parts))
            for rows in blocks(len(parts[0])):
                vectors[:, rows] = matrix @ np.array([part[rows] for part in parts], np.float64)
            turned |= zip(names, vectors if len(names) > 1 else [vectors.T.copy()], strict=True)
    return turned


def _transformed(points: np.ndarray, linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """In float64, and in the points' own order in memory."""
    moved = np.empty_like(points, np.float64)
    shifts = np.empty_like(moved[:_BLOCK])  # broadcasting along rows of three is slow
    shifts[:] = shift
    for rows in blocks(len(points)):
        block = moved[rows]
        np.matmul(points[rows].astype(np.float64, copy=False), linear.T, out=block)
        block += shifts[: len(block)]
    return moved


def blocks(count: int) -> Iterator[slice]:
    """Runs of rows that stay in the cache while several operations pass over them."""
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
