"""Place recognition among scans with no poses."""

import numpy as np
import pytest
import torch

from gpusolve.registration.cloud_list import CloudList
from gpusolve.registration.many.likeness import alike_scans
from gpusolve.registration.surface_batch import prepare_surfaces
from tests import real_scans, surveys
from tests.scenes import move, thrown


def likeliest(scans, device, count=3, dtype=torch.float32):
    device = torch.empty(0, device=device).device
    batch = prepare_surfaces(CloudList.of("scans", scans), None, dtype, device)
    return alike_scans(batch.records, batch.summaries, dtype, device, count)


def distances_to(partners, truth):
    stations = truth[:, :3, 3]
    return np.linalg.norm(stations[partners] - stations[:, None], axis=2)


@pytest.fixture(scope="module")
def ring():
    return surveys.ring(140, 5000)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-3, torch.float32), (1e4, torch.float64)])
def test_partners_are_neighbours_in_any_frames_and_units(ring, device, unit, dtype):
    scans, truth = ring
    rng = np.random.default_rng(0)
    thinned = [unit * scan[: rng.integers(2500, 5000)] for scan in scans]
    partners, scores = likeliest([thrown(scan, np.eye(4), rng)[0] for scan in thinned], device, dtype=dtype)
    distances = distances_to(partners, truth)
    assert distances.min() > 0 and (distances < 0.6 * surveys.OUTDOORS.reach).mean() > 0.95
    assert (np.diff(scores) <= 0).all()


def test_planar_scans(device):
    scans, truth = surveys.ring(40, 30_000)
    worlds, rng = map(move, truth, scans), np.random.default_rng(0)
    slices = [thrown(points[abs(points[:, 2] - 0.5) < 0.1, :2], np.eye(3), rng)[0] for points in worlds]
    assert (distances_to(likeliest(slices, device)[0], truth) < 0.6 * surveys.OUTDOORS.reach).mean() > 0.9


def test_each_bunny_scan_overlaps_its_likeliest_partner(data, device):
    scans, truth = real_scans.bunny_scans()
    firsts = likeliest(scans, device)[0][:, 0]
    views = truth[:, :3, 2]
    assert (np.sum(views * views[firsts], axis=1) > 0).all()


def test_scans_with_nothing_in_common_score_below_neighbours(ring, device):
    strangers = [
        surveys.yard(1, 5000, seed=1)[0][0],
        ring[0][0] * (1, 1, 0),
        np.ones((9, 3)),
        np.empty((0, 3)),
    ]
    partners, scores = likeliest([*ring[0][:12], *strangers], device, count=32)
    assert (np.sort(np.c_[partners, np.arange(16)]) == np.arange(16)).all()
    assert scores[12:].max() < scores[:12, 0].min() and scores[-1].max() == 0


def test_one_scan_has_no_partners(ring, device):
    assert [part.shape for part in likeliest(ring[0][:1], device)] == [(1, 0), (1, 0)]


def test_the_same_bits_in_every_run_and_under_autocast(ring, device):
    expected = likeliest(ring[0][:20], device, count=19)
    with torch.autocast(device):
        np.testing.assert_array_equal(likeliest(ring[0][:20], device, count=19), expected)
