import numpy as np
import pytest
import torch

import gpusolve as gs
from tests import bundles
from tests.bundles import bundle_cost


def test_a_generated_bundle_reaches_the_cost_of_its_truth(device):
    bundle = bundles.bundle()
    copies, observations = [array.copy() for array in bundle.arrays], bundle.arrays[2:]
    result = gs.bundle_adjust(*bundle.arrays, device=device)
    assert all(map(np.array_equal, bundle.arrays, copies))
    assert result.success, result.message
    assert result.initial_cost == pytest.approx(bundle_cost(*bundle.arrays))
    assert result.cost == pytest.approx(bundle_cost(result.cameras, result.points, *observations))
    assert result.cost == pytest.approx(gs.bundle_adjust(*bundle.from_truth, device=device).cost, rel=1e-3)
    assert result.cost < bundle_cost(*bundle.from_truth)
    assert result.rmse == pytest.approx(np.sqrt(2 * result.cost / len(bundle.pixels)))


def test_a_loss_withstands_false_matches(device):
    bundle = bundles.bundle(points=400)
    pixels, false = bundle.pixels.copy(), np.arange(len(bundle.pixels)) % 40 == 0
    pixels[false] += np.random.default_rng(0).normal(scale=100, size=(false.sum(), 2))

    def distances(result):
        projected = bundles.project(result.cameras, result.points, *bundle.arrays[2:4])
        return np.linalg.norm(projected - pixels, axis=1)

    plain = gs.bundle_adjust(*bundle.arrays[:4], pixels, device=device)
    robust = gs.bundle_adjust(*bundle.arrays[:4], pixels, loss=gs.Cauchy(2.0), device=device)
    assert np.median(distances(robust)[~false]) < 1.2 < np.median(distances(plain)[~false]) / 2
    assert robust.rmse == pytest.approx(np.sqrt(np.mean(distances(robust) ** 2)))


def test_unseen_cameras_and_points_stay_and_a_point_seen_once_does_no_harm(device):
    bundle = bundles.bundle()
    cameras, points = np.vstack([bundle.cameras, np.ones(9)]), np.vstack([bundle.points, bundle.points[:2]])
    once = np.append(bundle.camera_index, bundle.camera_index[0]), np.append(bundle.point_index, 500)
    result = gs.bundle_adjust(cameras, points, *once, bundle.pixels[[*range(2000), 0]], device=device)
    assert result.success, result.message
    assert result.cost == pytest.approx(gs.bundle_adjust(*bundle.arrays, device=device).cost, rel=1e-3)
    np.testing.assert_array_equal(result.cameras[-1], cameras[-1])
    np.testing.assert_array_equal(result.points[-1], points[-1])


def test_tensors_in_tensors_out(device):
    bundle = bundles.bundle()
    result = gs.bundle_adjust(*(torch.tensor(array, device=device) for array in bundle.arrays))
    assert result.cameras.device.type == result.points.device.type == device
    expected = gs.bundle_adjust(*bundle.arrays, device=device)
    assert isinstance(expected.points, np.ndarray)
    np.testing.assert_array_equal(result.points.cpu(), expected.points)


@pytest.mark.parametrize("name", bundles.REFERENCE_COSTS)
def test_public_bundles_reach_their_reference_cost(device, data, name):
    file = gs.io.read_bal(data / f"bal/{name}.txt.bz2")
    observations = file.camera_index, file.point_index, file.pixels
    result = gs.bundle_adjust(file.cameras, file.points, *observations, device=device)
    assert result.success, result.message
    assert bundle_cost(result.cameras, result.points, *observations) <= 1.001 * bundles.REFERENCE_COSTS[name]
