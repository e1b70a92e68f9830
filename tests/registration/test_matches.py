"""Every way of searching finds the same matches, and a result owns its residuals."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
from scipy.spatial import cKDTree

import gpusolve as gs
from tests.scenes import make_pose, move, room_pair

START = np.eye(4)


@pytest.mark.parametrize("count", [31, 33, 1025, 33_000, 140_000])
def test_each_row_is_matched_to_its_nearest_point(device, count):
    """The sizes end just past a span, a group of spans and the most that spans serve."""
    source, target = room_pair(count=max(count, 1000))
    source, target = source[:3000], target[:count]
    options = {"method": "point_to_point", "voxel_size": 0, "max_distance": 20, "max_iterations": 1}
    result = gs.register(source, target, init=START, device=device, **options)
    tree = cKDTree(target)
    nearest = tree.query(result.apply(source))[0]
    slack = np.sqrt(100 / count) / 32  # a match may stay while another is nearer by a 64th of the spacing
    assert (result.residuals > nearest - 1e-5).all() and (result.residuals < nearest + slack).all()


def test_ties_fall_alike_for_one_pair_and_for_many(device):
    """On the GPU, warps search for the one and threads for the many."""
    steps = np.arange(24) / 8
    floor = np.stack(np.meshgrid(steps, steps[:20], [0]), -1).reshape(-1, 3)
    target = np.unique(np.concatenate([np.roll(floor, shift, axis=1) for shift in range(3)]), axis=0)
    source = move(make_pose([0, 0, 0], [1 / 16, 1 / 16, 0]), target)
    options = {"init": START, "voxel_size": 0, "challenge": False, "device": device}
    alone = gs.register(source, target, **options)
    many = gs.register_batch(np.tile(source, (40, 1, 1)), np.tile(target, (40, 1, 1)), **options)
    assert alone.iterations > 0
    np.testing.assert_array_equal(many.T_target_source[-1], alone.T_target_source)
    np.testing.assert_array_equal(many.covariance[-1], alone.covariance)


def test_residuals_outlive_later_calls_and_copies(device):
    pairs = [room_pair(seed, count=3000) for seed in range(3)]
    expected = [gs.register(*pair, device=device).residuals for pair in pairs]
    results = [gs.register(*pair, device=device) for pair in pairs]
    copies = pickle.loads(pickle.dumps(results)), copy.deepcopy(results)
    for each in (results, *copies):
        np.testing.assert_array_equal([result.residuals for result in each], expected)


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_read_the_residuals(device):
    result, context = gs.register(*room_pair(count=3000), device=device), multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(int(result.inliers.sum())))
    child.start(), child.join()
    assert child.exitcode == 0 and answers.get() == result.inliers.sum() > 2000
