"""The trials are what they claim to be, or the counts measured on them would mean nothing."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from tests.scenes import make_pose, room
from tests.trials import KINDS, constraint, is_wrong, trial
from tests.trials.generated import GENERATED
from tests.trials.surfaces import Samples, dot, rectangle, sampler, spread_of, walls


def test_a_number_and_a_seed_fix_a_trial():
    assert np.array_equal(trial(3).source, trial(3).source)
    assert not np.array_equal(trial(3).source[:100], trial(3, seed=1).source[:100])


def test_the_truth_lays_the_source_on_the_target_and_starts_are_as_named():
    trials = [trial(number) for number in range(50)]
    assert {each.kind for each in trials} == set(KINDS)
    for each in trials:
        size = each.source.shape[1]
        start = each.init if isinstance(each.init, np.ndarray) else np.eye(size + 1)
        assert is_wrong(each, start) == (each.truth is None or not each.kind.endswith("near"))
        if each.truth is not None:
            assert not is_wrong(each, each.truth)
            moved = each.source[::10] @ each.truth[:size, :size].T + each.truth[:size, size]
            is_close = cKDTree(each.target).query(moved)[0] < 0.1 * spread_of(each.source)
            assert is_close.mean() > each.overlap - 0.15


@pytest.mark.parametrize("family", GENERATED)
def test_normals_stand_on_the_surface(family):
    rng = np.random.default_rng(0)
    points, normals = GENERATED[family](rng).sample(rng, 20_000)
    distances, rows = cKDTree(points).query(points[::20], k=[2])
    sines = np.abs(dot(points[rows[:, 0]] - points[::20], normals[::20])) / distances[:, 0]
    assert np.median(sines) < 0.05


def test_only_enough_of_a_furnished_room_is_well_constrained():
    rng = np.random.default_rng(0)
    furnished = Samples(*room(rng, 2000, noise=0))
    shaft = walls(rectangle((0, 0), (4, 3)), 0, 5)
    corridor = sampler([shaft])(rng, 1000).moved(make_pose([np.pi / 2, 0, 0], 0))
    assert constraint.is_well_constrained(1.0, furnished, 3)
    assert not constraint.is_well_constrained(0.2, furnished, 3)
    assert constraint.resistance(corridor, 3) < 1e-6
    bare = furnished.rows((furnished.points == 0).any(axis=1))
    assert constraint.resistance(bare, 3) > 0.2 and not constraint.is_well_constrained(1.0, bare, 3)
