"""Pairs of noise-free samples in one frame: whole, cropped, partly changed or unrelated."""

import numpy as np

from tests.scenes import make_pose
from tests.trials.generated import GENERATED
from tests.trials.recorded import recorded_pair
from tests.trials.surfaces import Samples, dot, spread_of, unit

OVERLAPS = (0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.0)


def dimensions_of(family):
    return 2 if family in ("floor_plan", "scan_2d") else 3


def direction(rng, dimensions):
    return unit(rng.normal(size=3) * (np.arange(3) < dimensions))


def whole(family, counts, rng, is_for_cropping=False):
    if family in GENERATED:
        scene = GENERATED[family](rng)
        return scene.scan(0, counts[0], rng), scene.scan(1, counts[1], rng)
    # The kitchen's reference pose is good to 4 cm, which is more than 5% of the spread of a crop.
    in_halves = rng.random() < 0.3 or (is_for_cropping and family == "kitchen")
    return recorded_pair(family, counts, rng, in_halves)


def _is_in_patch(samples, share, rng):
    offsets = samples.points - samples.points[rng.integers(len(samples.points))]
    distances = dot(offsets, offsets)
    return distances <= np.quantile(distances, share)


def cropped(family, counts, rng):
    """Two sides of a scene that share a band; or, one time in five, a patch and the whole."""
    pair = list(whole(family, np.minimum(2 * counts, 40_000), rng, is_for_cropping=True))
    if rng.random() < 0.2:
        which = int(rng.random() < 0.3)
        pair[which] = pair[which].rows(_is_in_patch(pair[which], rng.uniform(0.15, 0.5), rng))
        return pair
    overlap, axis = rng.choice(OVERLAPS), direction(rng, 2)
    source, target = (samples.points @ axis for samples in pair)
    kept = 1 / (2 - overlap)  # so that the two sides are equally large
    start, end = np.quantile(source, [kept * (1 - overlap) if overlap else kept + 0.1, kept])
    return pair[0].rows(source <= end), pair[1].rows(target >= min(start, np.quantile(target, 0.8)))


def changed(family, counts, rng):
    """A tenth to a third of the source has moved, or has been replaced by a piece of another scene."""
    source, target = whole(family, counts, rng)
    is_changed = _is_in_patch(source, rng.uniform(0.1, 0.33), rng)
    patch, dimensions = source.rows(is_changed), dimensions_of(family)
    if rng.random() < 0.6:
        shift = rng.uniform(0.04, 0.2) * spread_of(source.points) * direction(rng, dimensions)
        patch = patch.moved(make_pose(np.zeros(3), shift))
    else:
        other = GENERATED["blob" if dimensions == 3 else "floor_plan"](rng)
        patch = _laid_over(other.sample(rng, len(patch.points)), patch)
    return Samples(*map(np.concatenate, zip(source.rows(~is_changed), patch, strict=True))), target


def _laid_over(samples, other):
    """With the other's centroid and spread."""
    factor = spread_of(other.points) / spread_of(samples.points)
    points = (samples.points - samples.points.mean(axis=0)) * factor + other.points.mean(axis=0)
    return Samples(points, samples.normals)


def unrelated(family, counts, rng):
    """Two scenes of one sort, which share their ground and axes; or of two sorts, at one size."""
    sibling = {"plain_room": "room", "lidar_pair": "kitti", "kitti": "lidar_pair"}.get(family, family)
    is_alike = (family in GENERATED or sibling != family) and rng.random() < 0.65
    strangers = [
        name for name in GENERATED if name != family and dimensions_of(name) == dimensions_of(family)
    ]
    other = sibling if is_alike or not strangers else str(rng.choice(strangers))
    source, target = _one_scan(other, counts[0], rng), _one_scan(family, counts[1], rng)
    # Rooms and streets are of a size as they stand, and are left on their common ground.
    is_in_place = other == sibling and family not in ("terrain", "blob", "part")
    return (source if is_in_place else _laid_over(source, target)), target


def _one_scan(family, count, rng):
    if family in GENERATED:
        return GENERATED[family](rng).scan(0, count, rng)
    return recorded_pair(family, (count, count), rng, in_halves=False)[1]
