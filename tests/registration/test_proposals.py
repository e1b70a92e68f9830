"""The search's list holds the right pose, and its rivals."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from gpusolve.registration import pool
from gpusolve.registration.points import RawCloud
from gpusolve.registration.search import Prepared, propose
from gpusolve.registration.search.consistency import MATCHES, ConsistencyFilter
from gpusolve.registration.surface import prepare_surface
from tests import real_scans
from tests.scenes import make_pose, move, room
from tests.trials.generated import floor_plan, terrain
from tests.trials.recorded import lifted

IDENTITY = np.eye(4)


def indexed(device):
    return torch.empty(0, device=device).device


def proposals(source, target, device, *, seed=0, scale=1.0, voxel_size=None, dtype=torch.float32):
    device = indexed(device)
    surfaces = [
        prepare_surface(RawCloud.checked("points", points, None), voxel_size, dtype, device)
        for points in (source, target)
    ]
    return propose(*(Prepared(s.record, s.summary) for s in surfaces), dtype, device, seed, scale)


def in_space(points):
    return np.pad(points.astype(float), [(0, 0), (0, 3 - points.shape[1])])


def errors(found, truth, source):
    """Each proposal's root-mean-square displacement from the truth, in reaches."""
    points = in_space(source[:: 1 + len(source) // 200])
    gaps = np.array([move(pose, points) - move(truth, points) for pose in found.poses])
    return np.sqrt((gaps**2).sum(axis=2).mean(axis=1)) / found.reach


def ranks(source, target, truths, device, rng, reaches=1, **options):
    """With the source turned at random: where each true pose first comes in the list; -1 if it does not."""
    dimensions = source.shape[1]
    turn = Rotation.from_quat(rng.normal(size=4) * ((1, 1, 1, 1) if dimensions == 3 else (0, 0, 1, 1)))
    pose = make_pose(turn.as_rotvec(), 0)
    turned = move(pose, in_space(source))[:, :dimensions]
    found = proposals(turned, target, device, seed=int(rng.integers(1000)), **options)
    are_right = [errors(found, truth @ pose.T, turned) < reaches for truth in truths]
    return [int(is_right.argmax()) if is_right.any() else -1 for is_right in are_right]


def rooms(rng, counts=(20_000, 20_000), noise=0.002):
    return [room(rng, count, noise)[0] for count in counts]


def strewn(rng):
    return [np.vstack([p, rng.uniform(p.min(axis=0), p.max(axis=0), (2000, 3))]) for p in rooms(rng)]


def hills(rng, counts=(20_000, 20_000)):
    scene = terrain(rng)
    return [scene.sample(rng, count).points for count in counts]


def patch_of_hills(rng):
    source, target = hills(rng, (40_000, 40_000))
    distances = np.linalg.norm(source - source[0], axis=1)
    return source[distances < np.quantile(distances, 0.05)], target


def plans(rng):
    scene = floor_plan(rng)
    return [scene.sample(rng, 3000).points[:, :2] + rng.normal(0, 0.005, (3000, 2)) for _ in range(2)]


PAIRS = {
    "room": rooms,
    "unequal densities": lambda rng: rooms(rng, (2000, 20_000)),
    "300 points": lambda rng: rooms(rng, (300, 300)),
    "noisy": lambda rng: rooms(rng, noise=0.02),
    "strewn with outliers": strewn,
    "hills": hills,
    "gentle hills": lambda rng: [points * (1, 1, 0.1) for points in hills(rng)],
    "a patch in the whole": patch_of_hills,
    "the whole on a patch": lambda rng: patch_of_hills(rng)[::-1],
    "floor plan": plans,
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_true_pose_comes_first_from_any_rotation(device, name):
    for rng in np.random.default_rng(0).spawn(3):
        assert ranks(*PAIRS[name](rng), [IDENTITY], device, rng) == [0]


def test_half_overlapping_rooms(device):
    """Laying one corner on another overlaps more, so the truth need not come first."""
    for rng in np.random.default_rng(0).spawn(3):
        (source, target), axis = rooms(rng), rng.normal(size=3)
        low, high = np.quantile(source @ axis, [1 / 3, 2 / 3])
        assert ranks(source[source @ axis < high], target[target @ axis > low], [IDENTITY], device, rng) != [
            -1
        ]


def box(rng, count=10_000):
    points = rng.uniform(-0.5, 0.5, (count, 3))
    points[np.arange(count), rng.integers(3, size=count)] = rng.choice([-0.5, 0.5], count)
    return points * (3, 2, 1)


def corner(rng, count=10_000):
    return rng.random((count, 3)) * (1 - np.eye(3)[rng.integers(3, size=count)])


def test_a_box_gives_its_four_poses_even_against_its_own_copy(device):
    rng = np.random.default_rng(0)
    source, flips = box(rng), [make_pose(turn.as_rotvec(), 0) for turn in Rotation.create_group("D2")]
    for target in (box(rng), source):
        assert sorted(ranks(source, target, flips, device, rng)) == [0, 1, 2, 3]


def test_a_corner_gives_its_three_turns(device):
    rng = np.random.default_rng(0)
    turns = [make_pose(np.full(3, third * 2 * np.pi / 3**1.5), 0) for third in range(3)]
    assert sorted(ranks(corner(rng), corner(rng), turns, device, rng)) == [0, 1, 2]


def test_a_row_of_like_rooms_gives_every_shift(device):
    rng = np.random.default_rng(0)
    shifts = [make_pose(np.zeros(3), (6.5 * place, 0, 0)) for place in range(5)]
    row = np.vstack([move(shift, room(rng, 8000)[0]) for shift in shifts])
    assert sorted(ranks(room(rng)[0], row, shifts, device, rng)) == [0, 1, 2, 3, 4]


def test_proposals_are_distinct_similarities(device, pair):
    source = pair[0] / 3
    found = proposals(source, pair[1], device, scale=3)
    turns = found.poses[:, :3, :3]
    assert found.poses.shape == (32, 4, 4) and (found.poses[:, 3] == (0, 0, 0, 1)).all()
    assert np.allclose(turns @ turns.transpose(0, 2, 1), 9 * np.eye(3)) and (np.linalg.det(turns) > 0).all()
    assert all((errors(found, pose, source) < 1).sum() == 1 for pose in found.poses)


@pytest.mark.parametrize("assumed", [900, 1100])
def test_the_scale_may_be_a_tenth_off(device, assumed):
    rng = np.random.default_rng(0)
    source, target = rooms(rng)
    truth = np.diag([1000.0, 1000, 1000, 1])
    assert ranks(source / 1000, target, [truth], device, rng, reaches=2, scale=assumed) == [0]


def test_planar_proposals_only_turn_about_z(device):
    """A mirror image would fit exactly if it were turned over."""
    source, target = plans(np.random.default_rng(0))
    poses = proposals(source * (1, -1), target, device).poses
    assert len(poses) > 1 and (poses[:, 2] == (0, 0, 1, 0)).all() and (poses[:, :2, 2] == 0).all()


@pytest.mark.parametrize(
    ("unit", "origin", "dtype"),
    [(1e3, 0, torch.float32), (1e-3, 0, torch.float32), (1, (5e5, 5.4e6, 300), torch.float64)],
)
def test_units_and_origins_do_not_matter(device, unit, origin, dtype):
    source, target = rooms(np.random.default_rng(0))
    moved = source * unit + origin
    found = proposals(moved, target * unit + origin, device, dtype=dtype)
    assert errors(found, IDENTITY, moved)[0] < 0.2
    assert found.reach == pytest.approx(unit * proposals(source, target, device).reach, rel=0.01)


def test_more_surfels_than_are_sampled_and_a_far_stray(device):
    source, target = rooms(np.random.default_rng(0), (100_000, 5000))
    found = proposals(*(np.vstack([p, [1e9, 0, 0]]) for p in (source, target)), device, voxel_size=0)
    assert errors(found, IDENTITY, source)[0] < 0.2


def test_shapeless_clouds_give_finite_poses_or_none(device, pair):
    rng = np.random.default_rng(0)
    line, plane = np.outer(rng.random(500), (1, 2, 3)), rng.random((500, 3)) * (1, 1, 0)
    clouds = [np.eye(3), line, plane, rng.random((3000, 3)), pair[0][:3000] * 1e6]
    for source in clouds:
        for target in clouds:
            found = proposals(source, target, device)
            assert len(found.poses) <= 32 and np.isfinite(found.poses).all() and np.isfinite(found.reach)


def test_the_bits_depend_only_on_the_input_and_the_seed(device, pair):
    pool.clear()
    first, threads = proposals(*pair, device), torch.get_num_threads()
    assert not np.array_equal(proposals(*pair, device, seed=1).poses, first.poses)
    proposals(*plans(np.random.default_rng(0)), device)  # it leaves other values in the workspace
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            assert np.array_equal(proposals(*pair, device).poses, first.poses)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("seed", range(5))
def test_the_filter_survives_99_percent_of_wrong_matches(device, seed):
    """Lengths are in spacings. A right match is off by about one, and by about 9 degrees."""
    rng, right = np.random.default_rng(seed), MATCHES // 100
    points, images = (room(rng, MATCHES)[0] * 4 for _ in range(2))
    truth, turns = Rotation.from_quat(rng.normal(size=4)), rng.normal(size=(MATCHES, 4))
    images[:right] = points[:right] + rng.normal(0, 0.5, (right, 3))
    turns[:right] = (truth * Rotation.from_rotvec(rng.normal(0, 0.1, (right, 3)))).as_quat(scalar_first=True)
    turns *= rng.choice([-1, 1], (MATCHES, 1)) / np.linalg.norm(turns, axis=1, keepdims=True)
    matches = np.column_stack([points, truth.apply(images) + 50, turns, np.ones(MATCHES)])

    consistency = ConsistencyFilter(indexed(device))
    consistency.matches.copy_(torch.from_numpy(rng.permutation(matches).T))
    consistency.launch()
    pose = consistency.hypotheses.read_array()["pose"][0]
    turn, centre = Rotation.from_quat(pose[3:], scalar_first=True), points.mean(axis=0)
    assert np.degrees((turn * truth.inv()).magnitude()) < 6
    assert np.linalg.norm(turn.apply(centre) + pose[:3] - truth.apply(centre) - 50) < 1


@pytest.mark.usefixtures("data")
def test_real_scans(device):
    rng = np.random.default_rng(0)
    pairs = [real_scans.kitchen(), real_scans.lidar_pair(), (*real_scans.kitti(), real_scans.KITTI_POSE)]
    for source, target, truth in [*pairs, real_scans.scan_2d()]:
        assert ranks(source, target, [lifted(truth)], device, rng)[0] in range(4)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(("overlaps", "most_missed"), [((0.3,), 0), ((0.101, 0.3), 1)])
def test_bunny_pairs(device, overlaps, most_missed):
    rng, pairs = np.random.default_rng(0), real_scans.bunny_pairs(*overlaps).values()
    found = [ranks(source, target, [truth], device, rng)[0] for source, target, truth in pairs]
    assert len(found) >= 8 and found.count(-1) <= most_missed
