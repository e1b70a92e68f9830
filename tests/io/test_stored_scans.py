import numpy as np
import pytest

import gpusolve as gs
from gpusolve.io import (
    CloudFile,
    find_scans,
    list_scans,
    read_cloud,
    read_trajectory,
    write_cloud,
    write_merged,
)
from tests.io.scan_samples import POINTS, POSE, pose

STILL = np.tile(np.eye(4), (2, 1, 1))


@pytest.fixture(scope="module")
def quarry(request):
    """Three scans, their true poses in map coordinates, and rough ones of which the first is true."""
    data = request.config.rootpath / "problems/data"
    truth = POSE @ read_trajectory(data / "quarry_truth.json").poses[:3]
    rough = truth @ [np.eye(4), pose([0, 0, 0.02], [0.2, 0, 0]), pose([0.01, 0, 0], [0, -0.2, 0.1])]
    return [read_cloud(path) for path in find_scans(data / "quarry")[:3]], truth, rough


def assert_near(poses, truth):
    np.testing.assert_allclose(poses, truth, rtol=0, atol=0.03)


@pytest.mark.parametrize("suffix", ["e57", "ptx"])
def test_the_scans_of_one_file_start_at_their_poses_and_get_new_ones(quarry, tmp_path, suffix):
    scans, truth, rough = quarry
    site, out = tmp_path / f"site.{suffix}", tmp_path / f"placed.{suffix}"
    write_merged(site, [each.points for each in scans], rough)
    result = gs.register_many(site)
    assert result.success and list(result.names) == [f"site.{suffix}#{number}" for number in (1, 2, 3)]
    assert_near(result.T_world_scan, truth)
    result.write_cloud(out)
    for before, after, found in zip(list_scans(site), list_scans(out), result.T_world_scan, strict=True):
        np.testing.assert_allclose(after.pose, found, rtol=0, atol=1e-8)
        np.testing.assert_array_equal(after.read().points, before.read().points)
    np.testing.assert_allclose(read_cloud(out).points, result.merged().points, rtol=0, atol=1e-8)
    result.write_poses(tmp_path / "poses.tum")
    assert_near(read_trajectory(tmp_path / "poses.tum").for_scans(result.names), truth)
    with pytest.raises(ValueError, match="is the input"):
        result.write_cloud(site)


def test_scans_answer_to_their_own_names_and_init_replaces_their_poses(quarry, tmp_path):
    scans, truth, _ = quarry
    write_merged(tmp_path / "site.e57", scans, [pose([0, 0, 0], [99 * at, 0, 0]) for at in range(3)])
    init = dict(zip(["Scan 1", "site.e57#2", "Scan 3"], truth, strict=True))
    result = gs.register_many([tmp_path / "site.e57"], init, anchor="Scan 2")
    assert result.anchor == 1
    assert_near(result.T_world_scan, truth)
    assert_near(gs.register_many(tmp_path, "global").T_world_scan, np.linalg.inv(truth[0]) @ truth)


@pytest.mark.parametrize("turn", [0, 0.5])
def test_scans_that_all_stand_on_one_spot_have_no_rough_poses(quarry, tmp_path, turn):
    scans, truth, _ = quarry
    start = pose([0, 0, turn], [0, 0, 0])
    write_merged(tmp_path / "site.e57", scans, [start] * 3)
    assert_near(gs.register_many(tmp_path).T_world_scan, start @ np.linalg.inv(truth[0]) @ truth)


def test_a_folder_of_every_format_with_a_broken_file(quarry, tmp_path):
    scans, truth, _ = quarry
    for name, scan in zip(["1.PCD", "2.laz", "3.e57"], scans, strict=True):
        write_cloud(tmp_path / name, CloudFile(scan.points, crs="EPSG:32632" if name == "2.laz" else None))
    (tmp_path / "4.e57").write_bytes(b"ASTM-E57")
    result = gs.register_many(tmp_path, [*truth, truth[0]], anchor="2")
    assert result.placed.tolist() == [True, True, True, False]
    assert_near(result.T_world_scan[:3], truth)
    with pytest.warns(UserWarning, match="Only some"):
        assert result.merged().crs == read_cloud(tmp_path / "2.laz").crs
    result.write_cloud(tmp_path / "all.e57")
    assert [each.title for each in list_scans(tmp_path / "all.e57")] == ["1.PCD", "2.laz", "Scan 1"]


@pytest.mark.parametrize("suffix", ["e57", "las"])
def test_units_must_agree(tmp_path, suffix):
    for name, crs in (("metres", "EPSG:32632"), ("feet", "EPSG:2263")):
        write_cloud(tmp_path / f"{name}.{suffix}", CloudFile(POINTS, crs=crs))
    with pytest.raises(ValueError, match=r"metres\..*feet\..*units differ"):
        gs.register_many(tmp_path)
    with pytest.raises(ValueError, match="units differ"):
        gs.io.merge_clouds(find_scans(tmp_path), STILL)


@pytest.mark.filterwarnings("ignore:.*cannot hold")
@pytest.mark.parametrize("voxel_size", [None, 1e-6])
@pytest.mark.parametrize("suffix", ["ply", "pcd", "las", "laz", "e57", "ptx", "obj", "npy", "csv", "pts"])
@pytest.mark.filterwarnings("ignore:.*coordinates as doubles")
def test_the_merged_cloud_goes_into_every_format(tmp_path, suffix, voxel_size):
    scans = [CloudFile(POINTS, crs="EPSG:32633"), CloudFile(POINTS + 1, crs="EPSG:32632")]
    write_merged(tmp_path / f"all.{suffix}", scans, POSE @ STILL, voxel_size, anchor=1)
    merged = read_cloud(tmp_path / f"all.{suffix}")
    expected = CloudFile(np.r_[POINTS, POINTS + 1]).moved(POSE).points
    np.testing.assert_allclose(merged.points, expected, rtol=0, atol=1e-4 if suffix[0] == "l" else 1e-8)
    if suffix in ("las", "laz", "e57"):
        assert "32632" in merged.crs
    if suffix not in ("ptx", "obj"):
        assert merged.fields["scan_index"].tolist() == [0] * len(POINTS) + [1] * len(POINTS)


@pytest.mark.filterwarnings("ignore:.*coordinates as doubles")
def test_merged_pcd_stays_in_the_float32_that_pcl_needs_while_that_holds_it(tmp_path):
    for dtype, poses, expected in (("f4", STILL, "f4"), ("f8", STILL, "f8"), ("f4", POSE @ STILL, "f8")):
        write_merged(tmp_path / "all.pcd", [POINTS.astype(dtype)] * 2, poses)
        assert read_cloud(tmp_path / "all.pcd").points.dtype == expected


def test_colours_of_8_and_16_bits_merge_equally_bright():
    scans = [
        CloudFile(POINTS, {"red": np.full(len(POINTS), np.iinfo(each).max, each)}) for each in ("u1", "u2")
    ]
    assert set(gs.io.merge_clouds(scans, STILL).fields["red"]) == {65535}


def test_chosen_points_of_text_are_registered_and_all_are_merged(quarry, tmp_path):
    scans, truth, rough = quarry
    for at, scan in enumerate([*scans, scans[0]]):
        points = np.r_[scan.points, scans[0].points]  # the same in every scan, like the scanner's vehicle
        kinds = np.repeat([2 if at < 3 else 1, 1], len(scan.points))
        np.savetxt(tmp_path / f"{at}.xyz", np.c_[kinds, points], "%.4f")
    result = gs.register_many(tmp_path, [*rough, rough[0]], where="kind=2", columns="kind,x,y,z")
    assert_near(result.T_world_scan[:3], truth)
    assert not result.placed[3] and "no point left" in str(result.faults)
    assert len(result.merged().fields["kind"]) == 3 * len(points)
    with pytest.raises(ValueError, match="must be a file"):
        gs.register_many([POINTS, POINTS], where="kind=2")


@pytest.mark.parametrize(
    ("order", "crs", "init"),
    [
        (["map.laz", "site.e57"], None, None),
        (["site.e57", "map.laz"], "EPSG:32632", None),
        (["site.e57", "map.laz"], "EPSG:32632", "global"),
    ],
)
def test_the_first_scan_with_a_crs_or_else_the_first_stays_in_place(quarry, tmp_path, order, crs, init):
    scans, truth, rough = quarry
    write_cloud(tmp_path / "map.laz", CloudFile(scans[0].moved(truth[0]).points, crs=crs))
    write_merged(tmp_path / "site.e57", [each.points for each in scans[1:]], np.linalg.inv(POSE) @ rough[1:])
    result = gs.register_many([tmp_path / name for name in order], init)
    assert result.success and result.names[result.anchor] == "map.laz"
    np.testing.assert_array_equal(result.T_world_scan[result.anchor], np.eye(4))
    np.testing.assert_array_equal(result.T_part_scan, result.T_world_scan)
    assert_near(np.delete(result.T_world_scan, result.anchor, axis=0), truth[1:])


@pytest.mark.parametrize("split", [1, 2])
def test_files_in_unrelated_frames_join_in_that_of_the_first(quarry, tmp_path, split):
    scans, truth, rough = quarry
    write_merged(tmp_path / "a.e57", scans[:split], rough[:split])
    write_merged(tmp_path / "b.e57", scans[split:], np.linalg.inv(POSE) @ rough[split:])
    with pytest.warns(UserWarning, match="another frame"):
        result = gs.register_many(tmp_path)
    assert result.success and result.anchor == 0
    assert_near(result.T_world_scan, truth)
