"""Families of random scenes, in metres with z up. Each takes a generator and returns a `Scene`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests import scenes
from tests.trials.surfaces import Samples, block, circle, dot, lid, rectangle, sampler, seen_from, unit, walls


class Scene(NamedTuple):
    sample: Callable  # (rng, count) -> Samples
    eyes: np.ndarray | None = None  # (2, 3): where the two scanners stand; None if all of it is seen
    dimensions: int = 3

    def scan(self, which, count, rng):
        if self.eyes is None:
            return self.sample(rng, count)
        # About a quarter of a surface survives culling, occlusion and thinning by range.
        pool = self.sample(rng, int(np.clip(4 * count, 10_000, 60_000)))
        return seen_from(self.eyes[which], pool, self.dimensions, rng).at_most(count, rng)


def _sometimes(rng, eyes):
    return eyes if rng.random() < 0.5 else None


def _eyes_around(rng, distance):
    """Two distant eyes above the origin, some tens of degrees apart."""
    first = unit(rng.normal(size=3) * 0.6 + (0, 0, 1))
    return distance * np.stack([first, unit(first + rng.uniform(0.1, 0.5) * unit(rng.normal(size=3)))])


def _furniture(rng, size, count):
    """The outlines of boxes and drums in a room: some askew, some against a wall."""
    for _ in range(count):
        extent = rng.uniform(0.3, np.minimum(2.0, size / 2))
        centre = rng.uniform(extent / 2, size - extent / 2)
        if rng.random() < 0.4:
            axis = rng.integers(2)
            centre[axis] = rng.choice([extent[axis] / 2, size[axis] - extent[axis] / 2])
            yield rectangle(centre, extent)
        elif rng.random() < 0.3:
            yield circle(centre, extent.min() / 2)
        else:
            yield rectangle(centre, extent, rng.uniform(0, np.pi) * rng.integers(2))


def room(rng):
    size, height = rng.uniform([3, 3], [12, 8]), rng.uniform(2.4, 4)
    floor = rectangle(size / 2, size)
    solids = [lid(floor, 0), walls(floor[::-1], 0, height)]
    if rng.random() < 0.5:
        solids.append(lid(floor[::-1], height))
    for outline in _furniture(rng, size, rng.integers(3, 6 + size.prod() // 6)):
        solids.append(block(outline, 0, rng.uniform(0.4, 1.1 if rng.random() < 0.7 else 2.2)))
    eyes = np.column_stack([rng.uniform(0.3, 0.7, (2, 2)) * size, rng.uniform(1.3, 1.9, 2)])
    return Scene(sampler(solids), _sometimes(rng, eyes))


def plain_room(rng):
    """The room of the other tests."""
    return Scene(lambda rng, count: Samples(*scenes.room(rng, count, noise=0)))


def street(rng):
    length, width = rng.uniform(40, 100), rng.uniform(10, 24)
    solids = [lid(rectangle((0, 0), (length, width + 8)), 0)]
    for side in (-1, 1):
        start = -length / 2
        while start < length / 2 - 6:
            front, depth = min(rng.uniform(6, 22), length / 2 - start), rng.uniform(3, 6)
            centre = start + front / 2, side * (width / 2 + rng.uniform(0, 3) + depth / 2)
            solids.append(walls(rectangle(centre, (front, depth)), 0, rng.uniform(3, 12)))
            start += front + rng.uniform(1, 8) * rng.integers(2)
        for along in rng.uniform(-0.5, 0.5, rng.integers(1, 5)) * length:
            pole = circle((along, side * (width / 2 - 0.8)), rng.uniform(0.08, 0.3), sides=8)
            solids.append(walls(pole, 0, rng.uniform(3, 8)))
        for along in rng.uniform(-0.45, 0.45, rng.integers(1, 5)) * length:
            centre, heading = (along, side * (width / 2 - 2.5)), rng.normal(0, 0.08)
            body = rng.uniform([3.8, 1.6], [5.2, 2])
            solids.append(block(rectangle(centre, body, heading), 0.2, 0.9))
            solids.append(block(rectangle(centre, body * (0.5, 0.9), heading), 0.9, rng.uniform(1.4, 1.9)))
    eyes = rng.uniform([-4, -1.5, 1.8], [4, 1.5, 2.2], (2, 3))
    return Scene(sampler(solids), _sometimes(rng, eyes))


def _waves(rng, wavenumbers, slope, dimensions):
    """A smooth random function of (N, dimensions) positions, giving its values and gradients."""
    vectors = wavenumbers[:, None] * unit(rng.normal(size=(len(wavenumbers), dimensions)))
    amplitudes = slope * np.sqrt(2) * unit(rng.uniform(0.3, 1, len(wavenumbers))) / wavenumbers
    shifts = rng.uniform(0, 2 * np.pi, len(wavenumbers))

    def evaluate(positions):
        phases = (positions @ vectors.T + shifts).astype(np.float32)  # NumPy's FP32 sine is far quicker
        return np.sin(phases) @ amplitudes, np.cos(phases) @ (amplitudes[:, None] * vectors)

    return evaluate


def terrain(rng):
    size = rng.uniform(30, 500) * rng.uniform(0.6, 1, 2)
    relief = _waves(rng, 2 * np.pi * np.geomspace(0.7, 9, 10) / size.max(), rng.uniform(0.1, 0.7), 2)

    def sample(rng, count):
        ground = rng.uniform(-0.5, 0.5, (count, 2)) * size
        heights, slopes = relief(ground)
        return Samples(np.column_stack([ground, heights]), unit(np.column_stack([-slopes, np.ones(count)])))

    masts = rng.uniform(-0.1, 0.1, (2, 2)) * size
    eyes = np.column_stack([masts, relief(masts)[0] + rng.uniform(0.15, 0.4) * size.max()])
    return Scene(sample, _sometimes(rng, eyes))


def blob(rng):
    """A stretched ball with smooth bumps, always seen from one side."""
    bumps = _waves(rng, np.geomspace(1.5, 9, 8), rng.uniform(0.4, 1.1), 3)
    axes = rng.uniform(0.05, 0.5) * rng.uniform(0.5, 1, 3)

    def sample(rng, count):
        directions = unit(rng.normal(size=(count, 3)))
        log_radii, slopes = bumps(directions)
        normals = directions * (1 + dot(slopes, directions))[:, None] - slopes
        return Samples(directions * np.exp(log_radii)[:, None] * axes, unit(normals / axes))

    return Scene(sample, _eyes_around(rng, 8 * axes.max()))


def part(rng):
    """A machined plate or flange with bosses, ribs and bores."""
    size = rng.uniform(0.05, 0.4) * rng.uniform(0.6, 1, 2)
    is_round, thickness = rng.random() < 0.3, size.min() * rng.uniform(0.08, 0.4)
    base = circle((0, 0), size.max() * 0.6, sides=64) if is_round else rectangle((0, 0), size)
    solids = [block(base, 0, thickness), lid(base[::-1], 0)]
    for centre in rng.uniform(-0.33, 0.33, (rng.integers(2, 6), 2)) * size:
        extent = rng.uniform(0.06, 0.34, 2) * size
        outline = circle(centre, extent.mean() / 2) if rng.random() < 0.5 else rectangle(centre, extent)
        solids.append(block(outline, thickness, thickness + size.min() * rng.uniform(0.1, 0.5)))
    bores = [(rng.uniform(-0.35, 0.35, 2) * size, size.min() * rng.uniform(0.04, 0.12)) for _ in range(3)]
    whole = sampler(solids + [walls(circle(*bore)[::-1], 0, thickness) for bore in bores])

    def sample(rng, count):
        samples = whole(rng, count)
        for centre, radius in bores:
            offsets = samples.points[:, :2] - centre
            samples = samples.rows(dot(offsets, offsets) > (0.99 * radius) ** 2)
        return samples

    return Scene(sample, _sometimes(rng, _eyes_around(rng, 4 * size.max())))


def floor_plan(rng):
    """In 2D: a hall, or an L-shaped one, with partitions and furniture."""
    size = rng.uniform([5, 4], [25, 14])
    outline = rectangle(size / 2, size)
    if rng.random() < 0.5:
        x, y = size * rng.uniform(0.65, 0.9, 2)
        notch = [complex(size[0], y), complex(x, y), complex(x, size[1])]
        outline = np.concatenate([outline[:2], notch, outline[3:]])
    outlines = [outline[::-1], *_furniture(rng, size, rng.integers(3, 10))]
    for x in rng.uniform(0.15, 0.85, rng.integers(3)) * size[0]:
        reach = rng.uniform(0.15, 0.35) * size[1]
        outlines.append(rectangle((x, reach / 2), (0.2, reach)))
    upright = sampler([walls(outline, 0, 1) for outline in outlines])

    def sample(rng, count):
        points, normals = upright(rng, count)
        return Samples(points * (1, 1, 0), normals)

    eyes = np.column_stack([rng.uniform(0.4, 0.6, (2, 2)) * size, np.zeros(2)])
    return Scene(sample, _sometimes(rng, eyes), dimensions=2)


GENERATED = {
    family.__name__: family for family in (room, plain_room, street, terrain, blob, part, floor_plan)
}
