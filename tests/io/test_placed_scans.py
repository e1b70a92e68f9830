import pickle
import shutil

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.io import CloudFile, find_scans, read_cloud, read_trajectory


@pytest.fixture
def quarry(request, tmp_path):
    """Three scans' paths, and their true poses."""
    data = request.config.rootpath / "problems/data"
    shutil.copytree(data / "quarry", tmp_path / "quarry")
    return find_scans(tmp_path / "quarry")[:3], read_trajectory(data / "quarry_truth.json").poses[:3]


FORMS = {
    "paths": lambda paths, arrays: map(str, paths),
    "mixed": lambda paths, arrays: (paths[0], CloudFile(arrays[1]), gs.Cloud(arrays[2])),
    "stacked": lambda paths, arrays: torch.from_numpy(np.stack(arrays)),
    "packed": lambda paths, arrays: (np.vstack(arrays), [0, 3000, 6000, 9000]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_scans_is_merged_and_written(quarry, tmp_path, device, form):
    paths, truth = quarry
    arrays = [read_cloud(path).points for path in paths]
    result = gs.register_many(FORMS[form](paths, arrays), dict(enumerate(truth)), device=device)
    assert isinstance(result, gs.MultiRegistration) and result.success
    result.write_cloud(tmp_path / "all.ply")
    expected = np.vstack(
        [points @ pose[:3, :3].T + pose[:3, 3] for points, pose in zip(arrays, truth, strict=True)]
    )
    for merged in (read_cloud(tmp_path / "all.ply"), pickle.loads(pickle.dumps(result)).merged()):
        np.testing.assert_allclose(merged.points, expected, atol=0.05)
    result.write_poses(tmp_path / "poses.tum")
    result.write_graph(tmp_path / "graph.g2o")
    for name in ("poses.tum", "graph.g2o"):
        np.testing.assert_allclose(read_trajectory(tmp_path / name).for_scans(result.names), truth, atol=0.03)


def test_the_result_finds_its_files_from_elsewhere_and_spares_them(quarry, tmp_path, monkeypatch):
    paths, truth = quarry
    monkeypatch.chdir(tmp_path / "quarry")
    result = gs.register_many("*[123].ply", truth, anchor=paths[1])
    monkeypatch.chdir(tmp_path)
    assert result.anchor == 1 and len(result.merged().points) == 9000
    with pytest.raises(ValueError, match="is the input"):
        result.write_cloud("quarry/station_1.ply")


def test_a_missing_file_is_bad_input(quarry):
    with pytest.raises(FileNotFoundError, match=r"gone\.ply"):
        gs.register_many([*quarry[0], "gone.ply"])
