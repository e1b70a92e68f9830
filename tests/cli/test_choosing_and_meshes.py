"""Registering on chosen points, and to a mesh, from files."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

import gpusolve as gs
from gpusolve.io import CloudFile, read_cloud, write_cloud
from gpusolve.io.choosing import chosen_rows, conditions
from tests.scenes import MOTION, make_pose, move, pose_error, room_pair

FIELDS = {
    "Class": np.array([2, 6, 7, 2], np.uint8),
    "scan angle": np.array([0.1, -3, np.nan, 0], np.float32),
    "label": np.array(["wall", "tree", "wall", "2"]),
}


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("class=2", [0, 3]),
        ("Class == 2, 6", [0, 1, 3]),
        ("class!=7,300", [0, 1, 3]),
        ("scan angle", [0, 1]),
        ("scan angle=0.1", [0]),
        ("scan angle<=-1", [1]),
        (["label='wall'", "z>2"], [2]),
    ],
)
def test_conditions(where, rows):
    cloud = CloudFile(np.arange(12.0).reshape(4, 3), FIELDS)
    assert np.flatnonzero(chosen_rows("scan", cloud, conditions("where", where))).tolist() == rows


@pytest.fixture
def epochs(gpusolve):
    """Most of the source has slid, and a field says which points have not."""
    source, target = room_pair()
    is_stable = np.arange(len(source)) % 4 == 0
    slid = np.where(is_stable[:, None], source, source + np.array([0.05, 0.04, 0.03]))
    write_cloud("later.ply", CloudFile(slid, {"stable": is_stable.astype(np.uint8)}))
    write_cloud("earlier.ply", target)
    return slid


@pytest.mark.parametrize("option", ["--where", "--source-where"])
def test_a_subset_is_registered_and_the_whole_file_moved(gpusolve, epochs, device, option):
    finished = gpusolve(
        "register",
        "later.ply",
        "earlier.ply",
        option,
        "stable",
        "-o",
        "out.ply",
        "--device",
        device,
        "--json",
    )
    pose = np.array(finished.record["T_target_source"])
    assert finished.status == 0 and pose_error(pose, MOTION, epochs)[1] < 0.001
    assert ("Only the source has the field" in finished.stderr) == (option == "--where")
    np.testing.assert_allclose(read_cloud("out.ply").points, move(pose, epochs), rtol=0, atol=1e-12)


def test_a_problem_file_and_python_choose_alike(gpusolve, epochs):
    Path("p.toml").write_text(
        'kind = "register"\nsource = "later.ply"\ntarget = "earlier.ply"\n[options]\nwhere = "stable=1"'
    )
    expected = gs.register(
        "later.ply", "earlier.ply", source_weights=np.ones(len(epochs)), source_where="stable"
    )
    assert (
        gpusolve("solve", "p.toml", "--json").record["T_target_source"] == expected.T_target_source.tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--where", "firm"], "has no field 'firm'. It has x, y, z, stable"),
        (["--target-where", "stable"], "target has no field 'stable'"),
        (["--where", "stable=2"], "values are [0, 1]"),
        (["--where", "stable=yes"], "compare it with numbers"),
        (["--where", "0<stable<2"], "must be a condition"),
    ],
)
def test_bad_conditions_are_named(gpusolve, epochs, arguments, cause):
    finished = gpusolve("register", "later.ply", "earlier.ply", *arguments)
    assert finished.status == 2 and cause in finished.stderr


@pytest.mark.parametrize("name", ["part.ply", "part.stl", "part.obj"])
def test_a_mesh_file_stands_for_its_surface(gpusolve, device, name):
    rng = np.random.default_rng(0)
    part = trimesh.convex.convex_hull(rng.normal(size=(30, 3)) * (3, 2, 1))
    part.export(name)
    points, owners = trimesh.sample.sample_surface(part, 10_000, seed=0)
    heights = 0.002 * rng.normal(size=len(points)) + 0.05 * (owners == 3)
    truth = make_pose([0.3, -1, 2], [5, 6, 7])
    write_cloud("scan.ply", move(np.linalg.inv(truth), points + heights[:, None] * part.face_normals[owners]))
    finished = gpusolve("register", "scan.ply", name, "--residuals", "out.ply", "--device", device)
    assert finished.status == 0 and "from the mesh" in finished.stdout
    assert np.quantile(abs(read_cloud("out.ply").fields["deviation"] - heights), 0.99) < 5e-4
