"""Writes the example graphs and bundle, and the problem files' data: python problems/make_data.py [FOLDER]"""

import sys
from itertools import accumulate
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gpusolve.io import BundleFile, CloudFile, GraphFile, write_bal, write_cloud, write_g2o, write_trajectory

Generator = np.random.Generator


def pose(axis: tuple[float, ...], degrees: float, translation: tuple[float, ...]) -> np.ndarray:
    """A rotation about `axis`, by Rodrigues' formula, and then a translation."""
    cross = np.cross(np.eye(3), np.divide(axis, np.linalg.norm(axis)))
    angle = np.radians(degrees)
    matrix = np.eye(4)
    matrix[:3, :3] += np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    matrix[:3, 3] = translation
    return matrix


def before(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points that `motion` carries to `points`."""
    return (points - motion[:3, 3]) @ motion[:3, :3]


def room(random: Generator, count: int) -> np.ndarray:
    """The floor and three walls of a 6 x 4 x 3 m room, with a box and a ball, and 2 mm of noise."""
    rectangles = np.array(  # opposite corners
        [
            [(0, 0, 0), (6, 4, 0)],
            [(0, 0, 0), (6, 0, 3)],
            [(0, 0, 0), (0, 4, 3)],
            [(6, 0, 0), (6, 4, 3)],
            [(1, 2, 0.8), (2.2, 2.8, 0.8)],
            [(1, 2, 0), (2.2, 2, 0.8)],
            [(1, 2.8, 0), (2.2, 2.8, 0.8)],
            [(1, 2, 0), (1, 2.8, 0.8)],
            [(2.2, 2, 0), (2.2, 2.8, 0.8)],
        ]
    )
    areas = np.sort(rectangles[:, 1] - rectangles[:, 0])[:, 1:].prod(axis=1)
    chosen = random.choice(rectangles, count - count // 20, p=areas / areas.sum())
    directions = random.normal(size=(count // 20, 3))
    ball = (4.3, 1.2, 0.5) + 0.5 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.vstack([random.uniform(chosen[:, 0], chosen[:, 1]), ball]) + random.normal(0, 0.002, (count, 3))


def terrain(random: Generator, count: int) -> np.ndarray:
    """A hilly 60 x 60 m site with 1 cm of noise."""
    x, y = random.uniform(-30, 30, (2, count))
    height = 3 * np.sin(x / 7) * np.cos(y / 9) + 1.5 * np.sin((x + 2 * y) / 8)
    return np.column_stack([x, y, height + random.normal(0, 0.01, count)])


def make_room(folder: Path) -> None:
    random = np.random.default_rng(1)
    truth = pose((0.2, -0.3, 1), 3, (0.08, -0.05, 0.03))
    write_cloud(folder / "room_source.ply", before(truth, room(random, 6000)).astype(np.float32))
    write_cloud(folder / "room_target.ply", room(random, 6000).astype(np.float32))
    np.savetxt(folder / "room_truth.txt", truth, "%.17g")


def make_site(folder: Path) -> None:
    """A scan in the scanner's own frame, and a map of the same ground in UTM coordinates."""
    random = np.random.default_rng(2)
    origin = (500_000, 5_400_000, 300)
    truth = pose((0.01, 0.02, 1), 41.5, (500_000.4, 5_399_999.7, 301.6))
    scan = before(truth, terrain(random, 4000) + origin).astype(np.float32)
    write_cloud(
        folder / "site_scan.ply", CloudFile(scan, {"intensity": random.integers(0, 256, 4000, np.uint8)})
    )
    write_cloud(folder / "site_map.npy", terrain(random, 4000) + origin)
    np.savetxt(folder / "site_truth.txt", truth, "%.17g")


def make_quarry(folder: Path) -> None:
    """Six scans from round a field of heaps, each reaching 12 m, with 5 mm of noise, and rough poses."""
    random = np.random.default_rng(9)
    heaps, heights = random.uniform(-20, 20, (150, 2)), random.uniform(-1, 2, 150)
    names, truth, rough = [f"station_{number}.ply" for number in range(1, 7)], [], []
    (folder / "quarry").mkdir(exist_ok=True)
    for name, angle in zip(names, np.radians(range(0, 360, 60)), strict=True):
        station = (7 * np.cos(angle), 7 * np.sin(angle), 2)
        around = 12 * np.sqrt(random.random(3000)) * np.exp(2j * np.pi * random.random(3000))
        ground = np.column_stack([around.real, around.imag]) + station[:2]
        height = np.exp(-((ground[:, None] - heaps) ** 2).sum(axis=2) / 4) @ heights
        points = np.column_stack([ground, height + random.normal(0, 0.005, 3000)])
        truth.append(pose((0, 0, 1), random.uniform(0, 360), station))
        error = pose(random.normal(size=3), 2, random.normal(0, 0.2, 3))
        rough.append(truth[-1] @ error if rough else truth[-1])
        write_cloud(folder / "quarry" / name, before(truth[-1], points).astype(np.float32))
    write_trajectory(folder / "quarry_rough.tum", rough, names)
    write_trajectory(folder / "quarry_truth.json", truth, names)


def make_markers(folder: Path) -> None:
    """Forty markers measured twice. In one copy of the second survey, six are mistaken for others."""
    random = np.random.default_rng(3)
    truth = pose((1, 2, 3), 110, (12, -7, 2))
    markers = random.uniform(-5, 5, (40, 3))
    deviations = random.choice([0.001, 0.01], (40, 1))
    source = before(truth, markers) + random.normal(0, 0.001, (40, 3))
    target = markers + random.normal(0, deviations, (40, 3))
    mixed_up = target.copy()
    mixed_up[::7] = np.roll(target[::7], 1, axis=0)
    for name, points in (("source", source), ("target", target), ("mixed_up", mixed_up)):
        write_cloud(folder / f"markers_{name}.csv", points.round(4))
    np.savetxt(folder / "markers_weights.txt", 1 / (0.001**2 + deviations**2), "%.0f")
    np.savetxt(folder / "markers_truth.txt", truth, "%.17g")


def corridor(random: Generator, count: int) -> np.ndarray:
    """Two bare walls along x, 20 m long and 2.4 m apart, with 5 mm of noise; z is zero."""
    points = np.column_stack([random.uniform(-10, 10, count), random.choice([-1.2, 1.2], count)])
    return np.pad(points + random.normal(0, 0.005, (count, 2)), [(0, 0), (0, 1)])


def make_corridor(folder: Path) -> None:
    """Two planar scans, which say nothing of the motion along the walls."""
    random = np.random.default_rng(8)
    truth = pose((0, 0, 1), 2, (0.5, 0.06, 0))
    write_cloud(folder / "corridor_source.csv", before(truth, corridor(random, 500))[:, :2].round(4))
    write_cloud(folder / "corridor_target.csv", corridor(random, 500)[:, :2].round(4))
    np.savetxt(folder / "corridor_truth.txt", truth[np.ix_([0, 1, 3], [0, 1, 3])], "%.17g")


def make_decay(folder: Path) -> None:
    """Counts from a source with a half-life of 153 s, over a background of 20. One reading was lost."""
    times = np.arange(0, 900, 15)
    counts = np.random.default_rng(7).poisson(1000 * 0.5 ** (times / 153) + 20)
    rows = [f"{time},{count}," for time, count in zip(times, counts, strict=True)]
    rows[22] = f"{times[22]},,counter reset"
    (folder / "decay.csv").write_text("\n".join(["time (s),counts,remark", *rows, ""]))


def drive(random: Generator, climb: float, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Four laps of 25 poses, each pose tied to the lap before: dead reckoning, edges, and measurements.

    `noise` holds the standard deviations of a measurement's translation and rotation vector.
    """
    angles = 2 * np.pi * np.arange(100) / 25
    truth = np.array(
        [pose((0, 0, 1), np.degrees(a) + 90, (10 * np.cos(a), 10 * np.sin(a), climb * a)) for a in angles]
    )
    edges = np.array([(i, i + step) for step in (1, 25) for i in range(100 - step)])
    errors = [
        pose(e[3:], np.degrees(np.linalg.norm(e[3:])), e[:3]) for e in random.normal(0, noise, (174, 6))
    ]
    measured = np.linalg.inv(truth[edges[:, 0]]) @ truth[edges[:, 1]] @ errors
    return np.array(list(accumulate(measured[:99], np.matmul, initial=truth[0]))), edges, measured


def write_graph(
    path: Path, title: str, poses: np.ndarray, edges: np.ndarray, measured: np.ndarray, weights: list[int]
) -> None:
    """Poses and measurements are 4x4 matrices. Three weights make a planar graph."""

    def rows(matrices: np.ndarray) -> np.ndarray:
        rotations = Rotation.from_matrix(matrices[:, :3, :3])
        if len(weights) == 3:
            return np.column_stack([matrices[:, :2, 3], rotations.as_rotvec()[:, 2]]).round(5)
        return np.hstack([matrices[:, :3, 3], np.roll(rotations.as_quat(canonical=True), 1, axis=1)]).round(5)

    ids, information = np.arange(len(poses)), np.tile(np.diag(weights), (len(edges), 1, 1))
    write_g2o(path, GraphFile(ids, rows(poses), edges, rows(measured), information, ids == 0))
    path.write_text(f"# {title}\n{path.read_text()}")


def make_ramp(folder: Path) -> None:
    graph = drive(np.random.default_rng(4), 0.5, np.repeat([0.05, 0.01], 3))
    # g2o's rotation error is half the rotation vector, so its weight is 4 / 0.01^2.
    write_graph(folder / "ramp.g2o", "Four laps up a spiral ramp.", *graph, [400] * 3 + [40_000] * 3)


def make_roundabout(folder: Path) -> None:
    poses, edges, measured = drive(np.random.default_rng(5), 0, np.array([0.05, 0.05, 0, 0, 0, 0.01]))
    edges[-3:] = [(5, 42), (18, 81), (60, 97)]
    title = "Four laps of a roundabout. The last three loop closures are false: solve with --robust."
    write_graph(folder / "roundabout.g2o", title, poses, edges, measured, [400, 400, 10_000])


def make_statue(folder: Path) -> None:
    """Eight cameras round 120 points, each seen five times, with half a pixel of noise."""
    random = np.random.default_rng(6)
    points = random.uniform(-2, 2, (120, 3))
    turns = np.column_stack([np.linspace(-1.4, 1.4, 8), random.uniform(-0.5, 0.5, (8, 2))])
    rotations = Rotation.from_euler("yxz", turns)
    shifts = random.normal((0, 0, -7), 0.5, (8, 3))  # a BAL camera looks along -z
    camera_index = np.sort(random.random((120, 8)).argsort()[:, :5]).ravel()
    point_index = np.repeat(np.arange(120), 5)
    seen = rotations[camera_index].apply(points[point_index]) + shifts[camera_index]
    pixels = -800 * seen[:, :2] / seen[:, 2:] + random.normal(0, 0.5, (600, 2))
    cameras = np.hstack([rotations.as_rotvec(), shifts, np.tile([800, 0, 0], (8, 1))])
    cameras += random.normal(0, [0.01] * 3 + [0.05] * 3 + [10, 0, 0], (8, 9))
    points += random.normal(0, 0.05, (120, 3))
    bundle = BundleFile(cameras.round(5), points.round(5), camera_index, point_index, pixels.round(2))
    write_bal(folder / "statue.bal", bundle)


if __name__ == "__main__":
    destination = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    (destination / "data").mkdir(parents=True, exist_ok=True)
    for make in (make_room, make_site, make_quarry, make_markers, make_corridor, make_decay):
        make(destination / "data")
    for make in (make_ramp, make_roundabout, make_statue):
        make(destination)
