"""Turns a number into a trial: its scene, its kind, its frames and its start."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from tests import real_scans
from tests.scenes import make_pose, move, pose_error
from tests.trials import pairs
from tests.trials.constraint import is_well_constrained, shared_surface
from tests.trials.generated import GENERATED
from tests.trials.recorded import lifted
from tests.trials.surfaces import spread_of

# Each kind's pair, and where the search starts.
KINDS = {
    "good_near": (pairs.whole, "near"),
    "good_no_guess": (pairs.whole, "none"),
    "crop_near": (pairs.cropped, "near"),
    "crop_no_guess": (pairs.cropped, "none"),
    "changed_near": (pairs.changed, "near"),
    "changed_no_guess": (pairs.changed, "none"),
    "start_random": (pairs.whole, "random"),
    "start_turned": (pairs.whole, "turned"),
    "start_shifted": (pairs.whole, "shifted"),
    "unrelated_aligned": (pairs.unrelated, "near"),
    "unrelated_no_guess": (pairs.unrelated, "none"),
}
# The two decks have 25 and 21 cards, so every 525 trials hold each combination once.
_USUAL = [
    "good_near",
    "crop_no_guess",
    "unrelated_aligned",
    "good_no_guess",
    "crop_near",
    "unrelated_no_guess",
]
_KIND_DECK = [*_USUAL, "start_turned", "changed_near", *_USUAL, "start_random", "start_shifted"]
_KIND_DECK += [*_USUAL, "start_turned", "changed_no_guess", "crop_near"]
# Each real set, and the generated family that takes its place where the data folder is absent.
_STAND_INS = {
    "bunny": "blob",
    "kitchen": "room",
    "lidar_pair": "street",
    "kitti": "street",
    "scan_2d": "floor_plan",
}
FAMILIES = [*GENERATED, *_STAND_INS]
_FAMILY_DECK = [
    *FAMILIES,
    "room",
    "street",
    "terrain",
    "blob",
    "part",
    "floor_plan",
    "bunny",
    "room",
    "street",
]


@dataclass(frozen=True, eq=False)
class Trial:
    family: str
    kind: str
    source: np.ndarray  # (N, 3) or (N, 2)
    target: np.ndarray
    truth: np.ndarray | None  # T_target_source; None for unrelated scenes
    init: np.ndarray | str | None
    overlap: float  # the share of the source that truly lies on the target
    is_well_constrained: bool  # by the rule in `constraint`


def is_wrong(trial, pose):
    """Whether the pose is off by over 5 degrees, or the source's centroid by over 5% of its spread."""
    if trial.truth is None or not np.isfinite(np.asarray(pose)).all():
        return True
    source = np.pad(trial.source, [(0, 0), (0, 3 - trial.source.shape[1])])
    degrees, distance = pose_error(lifted(pose), lifted(trial.truth), source)
    return bool(degrees > 5 or distance > 0.05 * spread_of(source))


def trial(number, seed=0):
    rng = np.random.default_rng([seed, number])
    kind, family = _KIND_DECK[number % len(_KIND_DECK)], _FAMILY_DECK[number % len(_FAMILY_DECK)]
    if not real_scans.DATA.is_dir():
        family = _STAND_INS.get(family, family)
    (make_pair, start), dimensions = KINDS[kind], pairs.dimensions_of(family)
    source, target = make_pair(family, _counts(rng, dimensions), rng)
    is_related = make_pair is not pairs.unrelated
    overlap, shared = shared_surface(source, target, rng) if is_related else (0.0, None)

    clouds = [source.points, target.points]
    if family in GENERATED:
        noise = (rng.random() < 0.9) * _log_uniform(rng, 2e-4, 5e-3) * min(map(spread_of, clouds))
        clouds = [_measured(points, noise, dimensions, rng) for points in clouds]
    unit = rng.choice([1, 1, 1, 1000, 100, 1e-3, 1 / 0.3048])
    source, target = (unit * points for points in clouds)

    # `error` moves the source, in the scene's frame, from its true place to where the start puts it.
    error, T_target_scene = _error(start, source, dimensions, rng), _frame(target, dimensions, rng)
    has_pose = start != "none" and (start != "near" or rng.random() < 0.6)
    init = _frame(source, dimensions, rng) if has_pose else np.eye(4)
    T_source_scene = np.linalg.solve(init, T_target_scene @ error)
    truth = T_target_scene @ np.linalg.inv(T_source_scene)
    kept = np.ix_(*2 * [[*range(dimensions), 3]])
    no_pose = "global" if start == "none" and rng.random() < 0.3 else None
    return Trial(
        family,
        kind,
        np.ascontiguousarray(move(T_source_scene, source)[:, :dimensions]),
        np.ascontiguousarray(move(T_target_scene, target)[:, :dimensions]),
        truth[kept] if is_related else None,
        init[kept] if has_pose else no_pose,
        overlap,
        is_well_constrained(overlap, shared, dimensions),
    )


def _log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _counts(rng, dimensions):
    """Unequal one time in three. A line needs fewer points than a surface."""
    counts = _log_uniform(rng, 2000, 40_000, 2) / (1 if dimensions == 3 else 4)
    return (counts if rng.random() < 1 / 3 else counts[[0, 0]]).astype(int)


def _measured(points, noise, dimensions, rng):
    """With noise, and up to 2% of stray points in the bounding box."""
    points = points + noise * rng.standard_normal(points.shape, np.float32) * (np.arange(3) < dimensions)
    low, high = np.array([(column.min(), column.max()) for column in points.T]).T
    return np.concatenate([points, rng.uniform(low, high, (int(rng.uniform(0, 0.02) * len(points)), 3))])


def _random_turn(rng, dimensions):
    if dimensions == 2:
        return np.array([0, 0, rng.uniform(-np.pi, np.pi)])
    return Rotation.from_quat(rng.normal(size=4)).as_rotvec()


def _frame(points, dimensions, rng):
    """Often upright, so that floors lie along a voxel grid; one time in ten, far from the origin."""
    turn = _random_turn(rng, rng.choice([2, dimensions])) * (rng.random() < 0.8)
    distance = spread_of(points) * (1000 if rng.random() < 0.1 else rng.uniform(0, 2))
    return make_pose(turn, distance * pairs.direction(rng, dimensions))


def _error(start, source, dimensions, rng):
    """A turn about the source's centroid, and a shift."""
    axis = pairs.direction(rng, 3) if dimensions == 3 else np.array([0, 0, rng.choice([-1, 1])])
    turn = np.radians(rng.uniform(0.5, 5)) * axis
    shift = rng.uniform(0.005, 0.05) * pairs.direction(rng, dimensions)
    if start in ("none", "random"):
        turn, shift = _random_turn(rng, dimensions), shift * (40 if start == "none" else 5)
    elif start == "turned":
        axes = [(0, 0, 1), (0, 0, 1), (1, 0, 0), (0, 1, 0), np.ones(3) / np.sqrt(3)]
        axis = np.array(axes[rng.integers(len(axes)) if dimensions == 3 else 0])
        turn = np.radians(rng.choice([90, 180, 180, 120]) if axis.max() == 1 else 120) * axis
        turn *= rng.choice([-1, 1])
    elif start == "shifted":
        along = np.eye(3)[rng.integers(2)] if rng.random() < 0.6 else pairs.direction(rng, dimensions)
        shift = rng.uniform(0.2, 1.2) * rng.choice([-1, 1]) * along
    error, centroid = make_pose(turn, 0), source.mean(axis=0)
    error[:3, 3] = centroid - move(error, centroid) + shift * spread_of(source)
    return error
