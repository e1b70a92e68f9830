"""Generated sets of many scans, in metres with z up, and how far found poses are from the truth.

Each set is a list of (points, 3) scans in their scanners' frames, and their (count, 4, 4) poses T_world_scan.
"""

import numpy as np
from scipy.spatial import cKDTree

from gpusolve.io.trajectory.poses import in_space
from tests.scanner import Scanner, boxes
from tests.scenes import make_pose, move, pose_error, thrown

OUTDOORS = Scanner(reach=20.0, height=2.0, fan=0.2, noise=0.005)
INDOORS = Scanner(reach=8.0, height=1.4, fan=0.5, noise=0.002, ceiling=3.0)
_YARD_STEP, _RING_STEP, _INDOOR_STEP = 7.0, 3.0, 1.8
_AREA_PER_STRUCTURE = 18.0
_CLEARANCE = 0.8  # around a scanner

# The least and the greatest length, width and height; the share that are round; the steepness of the top.
_STRUCTURES = np.array(
    [
        [2.5, 2.0, 2.2, 6.0, 4.0, 5.0, 0.1, 0.3],  # sheds and tanks
        [2.0, 0.2, 0.8, 6.0, 0.5, 2.5, 0.0, 0.1],  # walls
        [0.2, 0.2, 2.0, 0.6, 0.6, 6.0, 0.7, 0.0],  # posts
        [0.6, 0.6, 0.5, 2.5, 2.0, 1.8, 0.3, 0.1],  # crates and drums
        [1.5, 1.5, 0.3, 4.0, 3.0, 1.2, 0.3, 0.3],  # ramps and heaps
    ]
)
_FURNITURE = np.array([[0.4, 0.4, 0.4, 1.8, 1.0, 1.1, 0.2, 0.1], [0.3, 0.3, 1.2, 1.4, 0.7, 2.4, 0.3, 0.0]])


def _strewn(kinds, centres, rng):
    kind, count = rng.choice(kinds, len(centres)), len(centres)
    length, width, height = rng.uniform(kind[:, :3], kind[:, 3:6]).T
    solids = boxes(centres, length + 1j * width, height)
    solids["turn"] = np.exp(2j * np.pi * rng.random(count))
    solids["is_round"] = rng.random(count) < kind[:, 6]
    solids["slope"] = kind[:, 7] * (rng.normal(size=(count, 2)) @ [1, 1j])
    return solids


def _distances(places, stations):
    return cKDTree(np.c_[stations.real, stations.imag]).query(np.c_[places.real, places.imag])[0]


def _clear_of(stations, solids):
    return solids[_distances(solids["centre"], stations) > np.abs(solids["half"]) + _CLEARANCE]


def _site(stations, rng):
    """Structures all over what the stations can see."""
    places, margin = np.c_[stations.real, stations.imag], 1.2 * OUTDOORS.reach
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    centres = rng.uniform(low, high, (int((high - low).prod() / _AREA_PER_STRUCTURE), 2)) @ [1, 1j]
    return _strewn(_STRUCTURES, centres[_distances(centres, stations) < margin], rng)


def yard(count, points, seed=0, dtype=np.float64, side=None):
    """A site, scanned back and forth in rows of `side`. A scan overlaps as many others whatever the count."""
    rng, side = np.random.default_rng(seed), side or int(np.ceil(np.sqrt(count)))
    row, along = np.divmod(np.arange(count), side)
    stations = np.where(row % 2, side - 1 - along, along) + 1j * row
    stations = _YARD_STEP * (stations + rng.uniform(-0.15, 0.15, (count, 2)) @ [1, 1j])
    return OUTDOORS.survey(_clear_of(stations, _site(stations, rng)), stations, points, rng, dtype)


def _look_alike_stations(count, look_alikes):
    return count // 4 + np.arange(look_alikes + 1) * (3 * count // 4) // (look_alikes + 1)


def look_alike_pairs(count, look_alikes):
    """The (i, j) of a ring whose whole views are alike, though far apart. Their neighbours' mostly are."""
    return _look_alike_stations(count, look_alikes)[np.transpose(np.triu_indices(look_alikes + 1, 1))]


def ring(count, points, seed=0, look_alikes=0, dtype=np.float64):
    """A circular path. One place on it has `look_alikes` exact replicas; each takes about 25 more scans."""
    rng = np.random.default_rng(seed)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count
    stations = count * _RING_STEP / (2 * np.pi) * np.exp(1j * angles)
    solids, radius = _site(stations, rng), 1.2 * OUTDOORS.reach
    path = abs(stations[0]) * np.exp(2j * np.pi * np.arange(8 * count) / (8 * count))
    solids = _clear_of(path, solids)
    original, *replicas = stations[_look_alike_stations(count, look_alikes)]
    if look_alikes and abs(replicas[0] - original) < 2 * radius:
        raise ValueError(f"{look_alikes} look-alikes would overlap on a ring of {count} scans")
    for station in replicas:
        copies = solids[np.abs(solids["centre"] - original) < radius]
        for field in ("centre", "turn"):
            copies[field] *= station / original
        solids = np.concatenate([solids[np.abs(solids["centre"] - station) >= radius], copies])
    return OUTDOORS.survey(solids, stations, points, rng, dtype)


def corridor_loop(count=60, points=20_000, seed=0, dtype=np.float64):
    """Furnished halls on three sides of a block, and a bare corridor on the fourth.

    It also returns a mask of the scans that see nothing but the corridor. There are some from 45 scans on.
    """
    rng, hall, corridor = np.random.default_rng(seed), 6.0, 2.4
    length, width = np.array([0.3, 0.2]) * count * _INDOOR_STEP
    corners = np.array([0, length, length + 1j * width, 1j * width, 0])
    marks, middle = np.r_[0, np.abs(np.diff(corners)).cumsum()], corners[2] / 2
    steps = rng.uniform(0.6, 1.4, count)
    travelled = marks[-1] * (steps.cumsum() - steps[0]) / steps.sum() + length / 2
    stations = np.interp(travelled % marks[-1], marks, corners) + rng.uniform(-0.3, 0.3, (count, 2)) @ [1, 1j]

    outer = corners[2] + hall * (1 + 1j)
    inner = corners[2] - hall * (1 + 1j)
    beside = np.array([-1j, 1j]) * (hall + corridor) / 4
    building = [
        boxes([middle], inner, INDOORS.ceiling),
        boxes(middle + np.array([-1, 1]) * (outer.real + 1) / 2, 1 + 1j * outer.imag, INDOORS.ceiling),
        boxes(middle + np.array([-1j, 1j]) * (outer.imag + 1) / 2, outer.real + 1j, INDOORS.ceiling),
        boxes(length / 2 + 1j * width + beside, inner.real + 0.5j * (hall - corridor), INDOORS.ceiling),
    ]
    centres = middle + (
        rng.uniform(-0.5, 0.5, (int(outer.real * outer.imag / 2), 2)) * (outer.real, outer.imag)
    ) @ [1, 1j]
    from_middle = np.abs(centres.real - length / 2)
    in_halls = (from_middle > inner.real / 2 + 1) | (centres.imag < hall / 2)
    furniture = _clear_of(stations, _strewn(_FURNITURE, centres[in_halls], rng))
    is_bare = (stations.imag > width / 2) & (
        np.abs(stations.real - length / 2) < inner.real / 2 - INDOORS.reach
    )
    return *INDOORS.survey(np.concatenate([*building, furniture]), stations, points, rng, dtype), is_bare


def headed(scans, truth):
    """As from a vehicle: each scan's x axis points along the path."""
    steps = np.gradient(truth[:, :2, 3], axis=0)
    places = zip(np.arctan2(steps[:, 1], steps[:, 0]), truth[:, :3, 3], strict=True)
    poses = np.stack([make_pose([0, 0, heading], place) for heading, place in places])
    moved = map(move, np.linalg.solve(poses, truth), scans)
    return [scan.astype(scans[0].dtype) for scan in moved], poses


def _jolt(rng, degrees, distance):
    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    return make_pose(np.radians(degrees) * axis, distance * direction)


def roughened(truth, rng, degrees=2.0, distance=0.4):
    """Each pose but the first, off by that much about its own origin."""
    return np.stack([truth[0], *(pose @ _jolt(rng, degrees, distance) for pose in truth[1:])])


def drifted(truth, rng, degrees=0.5, share=0.02):
    """Odometry: each step is off by that angle and that share of its length, and the errors add up."""
    poses = [truth[0]]
    for step in np.linalg.solve(truth[:-1], truth[1:]):
        poses.append(poses[-1] @ step @ _jolt(rng, degrees, share * np.linalg.norm(step[:3, 3])))
    return np.stack(poses)


def shuffled(scans, truth, rng):
    """The scans in a random order and in random frames, and their poses."""
    pairs = [thrown(scans[i], truth[i], rng) for i in rng.permutation(len(scans))]
    return [scan.astype(scans[0].dtype) for scan, _ in pairs], np.stack([pose for _, pose in pairs])


def errors(found, truth, scans):
    """For each scan, relative to the first: the angle in degrees, and the distance of its centroid."""
    found, truth = (in_space(np.linalg.solve(poses[0], poses)) for poses in (np.asarray(found), truth))
    scans = [np.pad(scan, ((0, 0), (0, 3 - scan.shape[1]))) for scan in scans]
    return np.transpose([pose_error(*each) for each in zip(found, truth, scans, strict=True)])
