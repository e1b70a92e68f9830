"""Samples of a surface with their true normals, the solids they are drawn from, and what an eye sees."""

from typing import NamedTuple

import numpy as np

from tests.scenes import move


def dot(a, b):
    return np.einsum("ij,ij->i", a, b)


def unit(vectors):
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def spread_of(points):
    """The root-mean-square distance from the centroid."""
    centred = points - np.einsum("ij->j", points) / len(points)
    return np.sqrt(dot(centred, centred).mean())


class Samples(NamedTuple):
    """Both are (N, 3). In 2D, z is zero in both."""

    points: np.ndarray
    normals: np.ndarray

    def rows(self, chosen):
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Samples(self.points.take(chosen, axis=0), self.normals.take(chosen, axis=0))

    def at_most(self, count, rng):
        total = len(self.points)
        return self if total <= count else self.rows(rng.choice(total, count, replace=False))

    def moved(self, pose):
        return Samples(move(pose, self.points), self.normals @ pose[:3, :3].T)


def rectangle(centre, size, heading=0.0):
    corners = (np.array([-1, 1, 1, -1]) * size[0] + 1j * np.array([-1, -1, 1, 1]) * size[1]) / 2
    return complex(*centre) + corners * np.exp(1j * heading)


def circle(centre, radius, sides=32):
    return complex(*centre) + radius * np.exp(2j * np.pi * np.arange(sides) / sides)


def _lifted(outline, height):
    return np.column_stack([outline.real, outline.imag, np.full(len(outline), height)])


def walls(outline, bottom, top):
    """Triangles (n, 3, 3) on an outline of complex corners; they face outwards if it runs anticlockwise."""
    following = np.append(outline[1:], outline[0])
    a, b = _lifted(outline, bottom), _lifted(following, bottom)
    c, d = _lifted(following, top), _lifted(outline, top)
    return np.hstack([a, b, c, a, c, d]).reshape(-1, 3, 3)


def lid(outline, height):
    """Triangles that fill a convex outline; they face up if it runs anticlockwise."""
    corners = _lifted(outline, height)
    return np.hstack([corners[[0] * (len(corners) - 2)], corners[1:-1], corners[2:]]).reshape(-1, 3, 3)


def block(outline, bottom, top):
    return np.concatenate([walls(outline, bottom, top), lid(outline, top)])


def sampler(solids):
    """A function of (rng, count) that samples lists of triangles evenly."""
    triangles = np.concatenate(solids)
    corners, first, second = triangles[:, 0], *(triangles[:, i] - triangles[:, i - 1] for i in (1, 2))
    normals = np.cross(first, second)
    areas, normals = np.linalg.norm(normals, axis=1), unit(normals)

    def sample(rng, count):
        counts = rng.multinomial(count, areas / areas.sum())
        along = np.sqrt(rng.random((count, 1)))
        inside = first.repeat(counts, axis=0) + rng.random((count, 1)) * second.repeat(counts, axis=0)
        return Samples(corners.repeat(counts, axis=0) + along * inside, normals.repeat(counts, axis=0))

    return sample


def seen_from(eye, samples, dimensions, rng):
    """The samples that face the eye and are not hidden, sparser with range and at grazing angles."""
    samples = samples.rows(dot(samples.points - eye, samples.normals) < 0)
    rays = samples.points - eye
    ranges = np.sqrt(dot(rays, rays))
    angles = np.arctan2(rays[:, 1], rays[:, 0]), np.arcsin(rays[:, 2] / ranges)
    side = int((len(rays) / 8) ** (1 / (dimensions - 1)))
    pixels = np.zeros(len(rays), dtype=int)
    for angle in angles[: dimensions - 1]:
        pixels = pixels * side + ((angle - angle.min()) / np.ptp(angle) * (side - 0.5)).astype(int)
    depths = np.full(pixels.max() + 1, np.inf)
    np.minimum.at(depths, pixels, ranges)
    nearest, winners = np.zeros(len(depths), dtype=int), np.flatnonzero(ranges == depths[pixels])
    nearest[pixels[winners]] = winners
    # Depth is taken behind the plane of the pixel's nearest sample, or a floor would hide itself.
    front = samples.rows(nearest[pixels])
    is_visible = dot(front.points - samples.points, front.normals) < 0.02 * spread_of(rays)
    density = -dot(rays, samples.normals) / ranges**dimensions
    is_hit = rng.random(len(rays)) * np.quantile(density[::7], 0.7) < density
    return samples.rows(is_visible & is_hit)
