"""The faces of a mesh, as triangles."""

from collections.abc import Collection, Mapping

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Columns
from gpusolve.io.ply.lists import join_lists

CORNERS = "vertex_indices"
_CORNER_NAMES = (CORNERS, "vertex_index")
_MOST_CONCAVE_CORNERS = 10_000  # clipping ears takes time in proportion to the square of this


def triangles_of(cloud: CloudFile) -> np.ndarray | None:
    """The surface as (F, 3) int64 rows of `cloud.points`, or None if the cloud has no faces.

    Polygons and triangle strips are cut into triangles that wind as they do.

    Raises:
        ValueError: A face refers to a point that is not there.
    """
    triangles, _ = triangulate(cloud)
    return triangles if len(triangles) else None


def triangulate(cloud: CloudFile) -> tuple[np.ndarray, np.ndarray]:
    """The triangles, and the row of the faces that each is part of; -1 for those of strips."""
    triangles, faces = _cut_polygons(cloud.points, *checked_corners(cloud))
    strips = _cut_strips(cloud)
    if not len(strips):
        return triangles, faces
    return np.concatenate([triangles, strips]), np.concatenate([faces, np.full(len(strips), -1)])


def corners_name(table: Columns) -> str | None:
    """The column that lists each face's points."""
    return next((name for name in _CORNER_NAMES if name in table), None)


def names_beside(cloud: CloudFile, held: Mapping[str, Collection[str | None]]) -> list[str]:
    """What a format that holds only these columns of these elements leaves out of the cloud's."""
    names = []
    for element, table in cloud.elements.items():
        lost = [name for name, column in table.items() if len(column) and name not in held.get(element, ())]
        names += [element] if lost and len(lost) == len(table) else [f"{element} {name}" for name in lost]
    return names


def checked_corners(
    cloud: CloudFile, element: str = "face", lowest: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The points of all the element's rows, one after the other, and how many each row has."""
    table = cloud.elements.get(element, {})
    name = corners_name(table)
    if name is None or not len(table[name]):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    column = np.asarray(table[name])
    if column.ndim != 2 and column.dtype != object:
        raise ValueError(f"{name!r} must list the points of each {element}, and has shape {column.shape}.")
    corners, lengths = join_lists(column)
    wrong = ~((corners >= lowest) & (corners < len(cloud.points)))
    if corners.dtype.kind == "f":
        wrong |= corners != np.floor(corners)
    if wrong.any():
        row = np.searchsorted(np.cumsum(lengths), wrong.argmax(), side="right")
        raise ValueError(
            f"{element} {row} refers to point {corners[wrong.argmax()]}, "
            f"and the points are 0 to {len(cloud.points) - 1}."
        )
    return corners.astype(np.int64), lengths


def _cut_strips(cloud: CloudFile) -> np.ndarray:
    """In a strip, each point makes a triangle with the two before it. -1 starts a new strip."""
    corners, lengths = checked_corners(cloud, "tristrips", lowest=-1)
    corners = np.insert(corners, np.cumsum(lengths) - lengths, -1)
    places = np.arange(len(corners))
    since_start = (places - np.maximum.accumulate(np.where(corners < 0, places, 0)))[2:]
    triangles = np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
    triangles = np.where(since_start[:, None] % 2, triangles, triangles[:, [1, 0, 2]])
    # Strips are stitched together by repeating a point.
    return triangles[(since_start >= 3) & (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def _cut_polygons(
    points: np.ndarray, corners: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if (lengths == 3).all():
        return corners.reshape(-1, 3), np.arange(len(lengths))
    counts = np.maximum(lengths - 2, 0)
    first_corners, first_triangles = np.cumsum(lengths) - lengths, np.cumsum(counts) - counts
    triangles = np.empty((counts.sum(), 3), np.int64)
    for size in np.unique(lengths[lengths >= 3]):
        rows = np.flatnonzero(lengths == size)
        polygons = corners[first_corners[rows, None] + np.arange(size)]
        with np.errstate(over="ignore", invalid="ignore"):  # absurd coordinates get some cut or other
            cuts = _cuts(_flattened(points[polygons]))
        places = first_triangles[rows, None] + np.arange(size - 2)
        triangles[places] = np.take_along_axis(polygons[:, None], cuts, axis=2)
    return triangles, np.repeat(np.arange(len(lengths)), counts)


def _flattened(polygons: np.ndarray) -> np.ndarray:
    """(n, size, 2): each polygon as seen along the axis nearest its normal, winding anticlockwise."""
    local = np.zeros((*polygons.shape[:2], 3))
    local[..., : polygons.shape[2]] = np.nan_to_num(polygons, posinf=0, neginf=0)
    local -= local[:, :1].copy()
    normals = np.cross(local[:, :-1], local[:, 1:]).sum(axis=1)
    axis = np.abs(normals).argmax(axis=1)[:, None]
    kept = (axis + np.where(np.take_along_axis(normals, axis, axis=1) < 0, (2, 1), (1, 2))) % 3
    return np.take_along_axis(local, kept[:, None], axis=2)


def _cuts(flat: np.ndarray) -> np.ndarray:
    """(n, size - 2, 3): the corners of each polygon's triangles."""
    size = flat.shape[1]
    fan = np.column_stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)])
    cuts = np.empty((len(flat), size - 2, 3), np.int64)
    rows = np.arange(len(flat))
    for hub in (0, 1):  # one of these two fans covers any quadrilateral
        cuts[rows] = turned = (fan + hub) % size
        areas = _area(*(flat[rows][:, corner] for corner in turned.T))
        rows = rows[(areas < 0).any(axis=1)]
    if len(rows) and size > _MOST_CONCAVE_CORNERS:
        raise ValueError(f"a concave face has {size} corners, and the limit is {_MOST_CONCAVE_CORNERS:,}.")
    for row in rows:
        cuts[row] = _clip_ears(flat[row])
    return cuts


def _clip_ears(flat: np.ndarray) -> list[np.ndarray]:
    """Cut off, one by one, convex corners whose triangle holds no other corner (Meisters, 1975)."""
    left, triangles, tried = np.arange(len(flat)), [], 0
    while len(left) > 3:
        a, b, c = ear = flat[left[:3]]
        others = flat[left[3:]]
        inside = (_area(a, b, others) >= 0) & (_area(b, c, others) >= 0) & (_area(c, a, others) >= 0)
        # The bridge to a hole visits its two ends twice.
        is_blocked = not (others[inside, None] == ear).all(axis=2).any(axis=1).all()
        area = _area(a, b, c)
        # A polygon that crosses itself may have no ear.
        if area == 0 or (area > 0 and not is_blocked) or tried >= len(left):
            triangles.append(left[:3])
            left = np.roll(np.delete(left, 1), 1)  # only its two neighbours can have become ears
            tried = tried if tried > len(left) else 0
        else:
            tried += 1
            left = np.roll(left, -1)
    return [*triangles, left]


def _area(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Twice the signed area of triangles in the plane."""
    u, v = b - a, c - a
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]
