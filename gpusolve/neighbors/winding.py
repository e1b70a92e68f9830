"""Turns the triangles of a mesh so that neighbours face the same way."""

from typing import Any

import numpy as np
import torch

from gpusolve.runtime import load, record, send

_CLEAR_MAJORITY = 0.75  # of a piece's area
_MOST_OPEN = 0.5  # the summed normals of a piece that has an inside, as a share of its area


def _lists(count: int, device: torch.device) -> Any:
    size = 1 << count.bit_length()
    heads = torch.full((size,), -1, dtype=torch.int32, device=device)
    return record("Lists", heads=heads, next=heads.new_empty(count), mask=size - 1)


def _neighbours(vertices: torch.Tensor, triangles: torch.Tensor) -> np.ndarray | None:
    """As `find_neighbours` gives them; None if they all agree."""
    device, count, edges = vertices.device, len(vertices), triangles.numel()
    kernels, welded, across = load("neighbors/winding.h", device), *map(triangles.new_empty, (count, edges))
    faces = record("Faces", vertices=vertices, triangles=triangles, count=len(triangles))
    kernels.list_vertices(count, vertices, count, lists := _lists(count, device))
    kernels.weld(count, vertices, count, lists, welded)
    kernels.list_edges(edges, faces, welded, lists := _lists(edges, device))
    kernels.find_neighbours(edges, faces, welded, lists, across, is_mixed := triangles.new_zeros(1))
    return across.numpy(force=True) if is_mixed.item() else None


def _pieces(across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's connected piece, and 1 or -1 for the way it faces; 0 in a piece with one side."""
    from scipy.sparse import coo_array, csgraph  # takes a tenth of a second to import

    # Triangle t has the sides 2 t and 2 t + 1, and each joins one side of each neighbour.
    edges = np.flatnonzero(across >= 0)
    own, other, count = edges // 3 * 2, across[edges], len(across) // 3 * 2
    own, other = own[own < other], other[own < other]
    links = coo_array((np.ones(2 * len(own)), (np.r_[own, own + 1], np.r_[other, other ^ 1])), (count, count))
    fronts, backs = csgraph.connected_components(links, directed=False)[1].reshape(-1, 2).T
    return np.minimum(fronts, backs), np.sign(backs - fronts)


def _are_backwards(corners: np.ndarray, pieces: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Without a clear majority, a piece faces outwards if it has an inside."""

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(pieces, values)[pieces]

    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) * ways[:, None]
    areas = np.linalg.norm(normals, axis=1)
    area, lead = totals(areas), totals(areas * ways)
    with np.errstate(invalid="ignore"):  # a piece with one side has no area here, and stays as it is
        places = corners.sum(axis=1)
        places -= np.column_stack([totals(areas * axis) / area for axis in places.T])
    volume = totals((places * normals).sum(axis=1))
    has_inside = np.linalg.norm([totals(axis) for axis in normals.T], axis=0) < _MOST_OPEN * area
    follows_volume = has_inside & (abs(lead) < (2 * _CLEAR_MAJORITY - 1) * area)
    return np.where(np.where(follows_volume, volume, lead) < 0, -ways, ways) < 0


def wound_alike(vertices: torch.Tensor, triangles: torch.Tensor) -> torch.Tensor:
    """The triangles, with the corners of some reversed."""
    if (across := _neighbours(vertices, triangles)) is None:
        return triangles
    points, indices = vertices.numpy(force=True), triangles.numpy(force=True)
    is_backwards = _are_backwards(points[indices], *_pieces(across))
    return send(
        torch.from_numpy(np.where(is_backwards[:, None], indices[:, ::-1], indices)), triangles.device
    )
