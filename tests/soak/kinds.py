"""The kinds of call. Each draws its input from a Draw, and returns the call, ready to be made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import ConvexHull

import gpusolve as gs
from tests import bundles, graphs, surveys
from tests.optimize.curves import START, decay, decays
from tests.scenes import MOTION, disturbed, make_pose, move, room_pair, thrown

_LIBRARIES = {".pcd": ("pypcd4", "lzf"), ".laz": ("laspy", "lazrs"), ".e57": ("pye57",)}
_EXTENSIONS = [".ply", ".npy", ".csv", ".obj", ".ptx"]
_EXTENSIONS += [extension for extension, names in _LIBRARIES.items() if all(map(find_spec, names))]


class Shared:
    """What all threads use at once. No cloud has more than `most` points."""

    def __init__(self, device, folder, most):
        self.device, self.folder, self.most = device, Path(folder), most
        self.source, self.target = room_pair(count=most)
        self.clouds = [gs.Cloud(points, device=device) for points in (self.source, self.target)]
        self.members = gs.PointSet(self.target, device=device)
        corners = np.random.default_rng(0).normal(size=(24, 3)) * (3, 2, 1)
        self.mesh = gs.Mesh(corners, ConvexHull(corners).simplices)
        self.scans, self.poses = surveys.headed(*surveys.ring(30, 2000))


@dataclass
class Draw:
    """The choices for one call, which follow from its seed alone."""

    shared: Shared
    seed: int
    is_bad: bool

    def __post_init__(self):
        self.rng, self.device = np.random.default_rng(self.seed), self.shared.device

    def size(self, least, most=None):
        return int(least * (max(most or self.shared.most, least) / least) ** self.rng.random())

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def some(self, points, least=1000, most=None):
        return points[: self.size(least, most)]

    def given(self, array):
        """In either precision, as an array or as a tensor on the device."""
        array = array.astype(self.one_of(np.float32, np.float64))
        return self.one_of(np.asarray, partial(torch.tensor, device=self.device))(array)

    def spoiled(self, array, rows=slice(None)):
        """With NaN in these rows, if this is a bad call."""
        array = np.array(array)
        if self.is_bad:
            array[rows] = np.nan
        return array

    def path(self, extension):
        return self.shared.folder / f"{self.seed}{extension}"


class Kind(NamedTuple):
    make: Callable
    share: int  # of the mix
    error: str  # what a bad call's ValueError says
    advice: str  # what it says when memory runs out; empty if NumPy may do all its allocating


KINDS = {}


def kind(share, error, advice=""):
    return lambda make: KINDS.setdefault(make.__name__, Kind(make, share, error, advice))


@kind(20, "source has .*points", "larger voxel_size")
def guessed_pair(draw):
    source, target = draw.spoiled(draw.some(draw.shared.source)), draw.some(draw.shared.target)
    method, start = (
        draw.one_of("gicp", "gicp", "point_to_plane"),
        disturbed(MOTION, target, draw.rng, 1, 0.01),
    )
    pair = draw.given(source), draw.given(target)
    return partial(gs.register, *pair, init=start, method=method, device=draw.device)


@kind(4, "target has .*points", "larger voxel_size")
def searched_pair(draw):
    source, _ = thrown(draw.some(draw.shared.source, 2000), MOTION, draw.rng)
    target = draw.spoiled(draw.some(draw.shared.target, 2000))
    return partial(gs.register, source, target, init=draw.one_of(None, "global"), device=draw.device)


@kind(12, "init", "larger voxel_size")
def shared_clouds(draw):
    """Four voxel sizes are more than a Cloud keeps prepared."""
    start = disturbed(MOTION, draw.shared.target, draw.rng, 1, 0.01) @ np.diag([1 - 2 * draw.is_bad, 1, 1, 1])
    voxel_size = draw.one_of(None, None, None, 0.1, 0.12, 0.15)
    return partial(gs.register, *draw.shared.clouds, init=start, voxel_size=voxel_size)


@kind(4, "the Cloud has .*points", "larger voxel_size")
def new_cloud(draw):
    points = draw.given(draw.spoiled(draw.some(draw.shared.source)))
    return lambda: gs.register(gs.Cloud(points, device=draw.device), draw.shared.clouds[1], init=MOTION)


@kind(3, "sources and .* targets", "fewer pairs")
def batch_of_pairs(draw):
    count = draw.size(2, 7)
    sources = [draw.some(draw.shared.source, most=4000) for _ in range(count + draw.is_bad)]
    targets = [draw.some(draw.shared.target, most=4000) for _ in range(count)]
    return partial(gs.register_batch, sources, targets, init=MOTION, device=draw.device)


@kind(1, "init", "fewer scans")
def many_scans(draw):
    first, count = draw.rng.integers(20), draw.size(3, 6)
    rough = surveys.roughened(draw.shared.poses[first : first + count + draw.is_bad], draw.rng, 0.5, 0.1)
    return partial(gs.register_many, draw.shared.scans[first : first + count], rough, device=draw.device)


@kind(8, "row for row", "fewer rows")
def aligned_rows(draw):
    source = draw.some(draw.shared.source, 4)
    target = move(MOTION, source)[draw.is_bad :] + draw.rng.normal(0, 0.01, 3)
    return partial(gs.align, source, target, loss=draw.one_of("linear", "huber"), device=draw.device)


@kind(1, "source has .*points", "larger voxel_size")
def scan_to_mesh(draw):
    points, _ = draw.shared.mesh.sample(draw.size(1000, 2000))
    source = move(make_pose([0, 0.01, 0], 0.02), points + draw.rng.normal(0, 0.002, points.shape))
    return partial(gs.register, draw.spoiled(source), draw.shared.mesh, init=np.eye(4), device=draw.device)


@kind(2, r"points must have shape \(N, 3\)", "fewer triangles")
def mesh_deviations(draw):
    points = draw.some(draw.shared.source, 10, 4000)[:, draw.is_bad :]
    return partial(draw.shared.mesh.deviations, points, device=draw.device)


@kind(6, "ydata holds NaN")
def curve(draw):
    x = np.linspace(0, 4, draw.size(8))
    y = draw.spoiled(decays(x=x, seed=draw.seed), 5)
    return partial(gs.curve_fit, decay, x, y, START, device=draw.one_of(None, draw.device))


@kind(4, "not finite")
def new_closure(draw):
    """A new function on each call, with its own data and constant."""
    x, floor = np.linspace(0, 4, draw.size(8)), draw.rng.random()
    y = draw.spoiled(decays(x=x, seed=draw.seed), 5)
    device = draw.one_of(None, draw.device)
    return partial(
        gs.least_squares, lambda p: p[0] * np.exp(-p[1] * x) + floor - y, [1.0, 1.0], device=device
    )


@kind(5, "ydata has shape", "fewer curves")
def batch_of_curves(draw):
    x = np.linspace(0, 4, draw.size(8, 100))
    y = decays(draw.size(2, 1000), x=x, seed=draw.seed)
    return partial(gs.curve_fit_batch, decay, x[draw.is_bad :], y, START, device=draw.device)


@kind(2, "not finite", "residual blocks|whole problem")
def problem(draw):
    """Places on a chain from their gaps, by a new function on each call."""
    count, problem, weight = draw.size(3, 1000), gs.Problem(), draw.one_of(0.7, 1.3)
    start, gaps = np.zeros((count, 2)), draw.rng.normal(size=(count - 1, 2))
    floors = np.where(np.arange(count - 1) == 1, 1.0 - draw.is_bad, 1.0)
    x = problem.add_parameters(start, constant=np.arange(count) == 0)
    problem.add_residuals(
        lambda a, b, gap, floor: weight * (b - a - gap) / floor, x[:-1], x[1:], gaps, floors
    )
    solver = draw.one_of("auto", "sparse", "multilevel")

    def solve():
        x.value = start
        return (
            problem.solve(solver, device=draw.device),
            x.value,
            problem.covariance(x[1], device=draw.device),
        )

    return solve


@kind(2, "measurements", "fewer poses")
def pose_graph(draw):
    poses, edges, steps, information = graphs.ring(
        draw.one_of(2, 3), draw.size(20, 400), 5, seed=draw.seed
    ).arrays
    return partial(gs.solve_pose_graph, poses, edges, draw.spoiled(steps, 3), information, device=draw.device)


@kind(1, "pixels", "fewer observations")
def bundle(draw):
    points = draw.size(60, 400)
    *start, pixels = bundles.bundle(draw.size(6, 12), points, 4 * points, draw.seed).arrays
    return partial(gs.bundle_adjust, *start, draw.spoiled(pixels, 3), device=draw.device)


@kind(8, "queries", "fewer queries")
def shared_set(draw):
    queries, members = (
        draw.given(draw.spoiled(draw.some(draw.shared.source, 2, 4000), 1)),
        draw.shared.members,
    )
    return draw.one_of(
        partial(members.nearest, queries, draw.size(1, 20)),
        partial(members.within, queries, 0.1),
        partial(members.distance, queries[:16]),
    )


@kind(4, "points", "fewer (points|queries)")
def growing_set(draw):
    metric = draw.one_of("euclidean", gs.metrics.R2S1(0.5 + draw.rng.random()))
    first, more = draw.some(draw.shared.target, 3), draw.spoiled(draw.some(draw.shared.source, 2, 1000), 1)

    def grow():
        members = gs.PointSet(first, metric, device=draw.device)
        members.insert(more)
        return members.nearest(first[:50] + 0.01, 3)

    return grow


@kind(2, "end", "fewer paths")
def dubins(draw):
    starts = draw.some(draw.shared.source, 2, 500)
    ends, radius = draw.spoiled(draw.shared.target[: len(starts)], 1), 0.5 + draw.rng.random()
    return lambda: gs.dubins_paths(starts, ends, radius, device=draw.device).sample(1.0)


@kind(3, "quat", "fewer points")
def transform(draw):
    points, quat = draw.given(draw.some(draw.shared.source, 1)), draw.rng.normal(size=4 + draw.is_bad)
    return partial(gs.transform_points, points, quat, draw.rng.normal(size=3))


@kind(3, "dims", "part of x")
def permute(draw):
    x = draw.given(draw.rng.normal(size=[draw.size(2, 40) for _ in range(3)]))
    return partial(gs.kernels.permute, x, [2, 2 * draw.is_bad, 1])


@kind(2, "shape", "part of x")
def vectors(draw):
    x = torch.tensor(draw.rng.normal(size=draw.size(2)), device=draw.device)

    def add():
        total = gs.kernels.fp32_to_fp64(single := gs.kernels.fp64_to_fp32(x))
        gs.kernels.dsxpy(total, single[draw.is_bad :])
        return total

    return add


def _written_and_read(draw, extension, write, contents, read):
    """A bad call's file ends early, and in junk."""

    def call():
        write(path := draw.path(extension), contents)
        try:
            if draw.is_bad:
                path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] + b"\nv 1 ?\n")
            return read(path)
        finally:
            path.unlink()

    return call


@kind(4, r"\d\.\w{3}: ", "larger voxel_size")
def cloud_file(draw):
    points, extension = draw.some(draw.shared.source, most=2000).astype(np.float32), draw.one_of(*_EXTENSIONS)
    read = partial(gs.register, target=draw.shared.clouds[1], init=MOTION)
    return _written_and_read(draw, extension, gs.io.write_cloud, points, read)


@kind(1, r"\d\.g2o: line \d+")
def graph_file(draw):
    count = draw.size(20, 200)
    graph = gs.io.GraphFile(np.arange(count), *graphs.ring(3, count).arrays, np.zeros(count, bool))
    return _written_and_read(draw, ".g2o", gs.io.write_g2o, graph, gs.io.read_g2o)
