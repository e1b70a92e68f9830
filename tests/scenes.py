"""Generated scenes, and how far one pose is from another."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group


def make_pose(rotation_vector, translation):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), translation
    return pose


def move(pose, points):
    return points @ pose[:3, :3].T + pose[:3, 3]


def pose_error(found, expected, source):
    """The angle in degrees, and the distance between the two images of the source's centroid."""
    found, centroid = np.asarray(found), source.mean(axis=0, dtype=float)
    angle = Rotation.from_matrix(found[:3, :3] @ expected[:3, :3].T).magnitude()
    return np.degrees(angle), np.linalg.norm(move(found, centroid) - move(expected, centroid))


def twist_between(first, second, source):
    """From one rigid pose to another, in the target's axes and about the source's centroid."""
    centroid = source.mean(axis=0, dtype=float)
    turn = Rotation.from_matrix(second[:3, :3] @ first[:3, :3].T).as_rotvec()
    return np.r_[move(second, centroid) - move(first, centroid), turn]


def thrown(source, truth, rng):
    """The source in a random frame, and the pose that then takes it to the target."""
    size = source.shape[1]
    frame = np.eye(size + 1)
    frame[:size, :size] = special_ortho_group.rvs(size, random_state=rng)
    frame[:size, size] = source.std() * rng.normal(size=size)
    return source @ frame[:size, :size].T + frame[:size, size], truth @ np.linalg.inv(frame)


def disturbed(pose, source, rng, degrees=3.0, share=0.03):
    """The pose, turned about the source's centroid and shifted by a share of its spread."""
    centroid = source.mean(axis=0, dtype=float)
    spread = np.sqrt(((source - centroid) ** 2).sum(axis=1).mean())
    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    turn = make_pose(np.radians(degrees) * axis, 0)
    turn[:3, 3] = centroid - move(turn, centroid) + share * spread * direction
    return pose @ turn


# Rectangles as a corner and two edges: the floor, three walls, and the top and sides of a box.
_FACES = np.array(
    [
        [(0, 0, 0), (6, 0, 0), (0, 4, 0)],
        [(0, 0, 0), (6, 0, 0), (0, 0, 3)],
        [(0, 0, 0), (0, 4, 0), (0, 0, 3)],
        [(6, 0, 0), (0, 4, 0), (0, 0, 3)],
        [(1, 2, 0.8), (1.2, 0, 0), (0, 0.7, 0)],
        [(1, 2, 0), (1.2, 0, 0), (0, 0, 0.8)],
        [(1, 2.7, 0), (1.2, 0, 0), (0, 0, 0.8)],
        [(1, 2, 0), (0, 0.7, 0), (0, 0, 0.8)],
        [(2.2, 2, 0), (0, 0.7, 0), (0, 0, 0.8)],
    ]
)
MOTION = make_pose(np.radians(3) * np.array([1, -2, 2]) / 3, 0.1 * np.array([2, 2, -1]) / 3)


def room(rng, count=20_000, noise=0.002):
    """A 6 x 4 x 3 m room with a box and a sphere: its points, and their true normals."""
    normals = np.cross(_FACES[:, 1], _FACES[:, 2])
    areas = np.r_[np.linalg.norm(normals, axis=1), np.pi]
    part = rng.choice(len(areas), size=count, p=areas / areas.sum())
    face, on_sphere = _FACES[part % len(_FACES)], part == len(_FACES)
    points = face[:, 0] + rng.random((count, 1)) * face[:, 1] + rng.random((count, 1)) * face[:, 2]
    normals = np.where(on_sphere[:, None], rng.normal(size=(count, 3)), normals[part % len(_FACES)])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points[on_sphere] = (4.4, 1.3, 0.9) + 0.5 * normals[on_sphere]
    return points + noise * rng.normal(size=points.shape), normals


def room_pair(seed=0, count=20_000, noise=0.002):
    """Independent samples of the room; MOTION takes the first onto the second."""
    rng = np.random.default_rng(seed)
    return move(np.linalg.inv(MOTION), room(rng, count, noise)[0]), room(rng, count, noise)[0]


def sliding_shape(rng, name, count=20_000):
    u, v = rng.random((2, count))
    wall = rng.integers(0, 2, count)
    if name == "corridor":
        return np.where(
            rng.random((count, 1)) < 0.5, np.c_[10 * u, 2 * v, 2 * wall], np.c_[10 * u, 2 * wall, 2 * v]
        )
    ring = np.c_[np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)]
    if name == "sphere":
        return np.c_[ring * np.sqrt(1 - (2 * v - 1) ** 2)[:, None], 2 * v - 1]
    return np.c_[ring, 5 * v] if name == "cylinder" else np.c_[6 * u, 4 * v, 0 * u]


def assert_near(result, expected, source, degrees, distance):
    angle, offset = pose_error(result.T_target_source, expected, source)
    assert angle <= degrees and offset <= distance, (
        f"off by {angle:.3g} degrees and {offset:.3g}: {result.message}"
    )
