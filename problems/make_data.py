"""Writes the data of the example problems, with their true poses: python problems/make_data.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np

from gpusolve.io import CloudFile, write_cloud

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


if __name__ == "__main__":
    destination = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data"
    destination.mkdir(exist_ok=True)
    for make in (make_room, make_site, make_markers):
        make(destination)
