import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gpusolve.io import Trajectory, read_trajectory, write_trajectory
from gpusolve.io.trajectory.poses import if_planar

# A quarter turn about z, and then a shift.
TURN = np.array([[0, -1, 0, 1.5], [1, 0, 0, -2], [0, 0, 1, 3], [0, 0, 0, 1]])
HALF = 0.5**0.5
NAMES = st.one_of(
    st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=6, unique=True),
    st.lists(st.integers(0, 10**19).map("{:03}.ply".format), min_size=1, max_size=6, unique=True),
)


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="poses.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_trajectory(tmp_path / name)

    return read_text


def shifts(stamps):
    """TUM rows whose x is the row's number."""
    return "".join(f"{stamp} {row} 0 0 0 0 0 1\n" for row, stamp in enumerate(stamps))


@pytest.mark.parametrize("suffix", ["json", "tum", "kitti", "npy", "tum.gz"])
@given(names=NAMES, seed=st.integers(0, 2**32), size=st.sampled_from([3, 4]))
def test_poses_come_back_to_their_scans(tmp_path_factory, suffix, names, seed, size):
    random, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / f"poses.{suffix}"
    poses = np.tile(np.eye(size), (len(names), 1, 1))
    turns = random.normal(size=(len(names), 3)) * (size == 4, size == 4, 1)
    poses[:, :-1, :-1] = Rotation.from_rotvec(turns).as_matrix()[:, : size - 1, : size - 1]
    poses[:, :-1, -1] = random.normal(5.4e6, 100, (len(names), size - 1))
    poses[1:][random.random(len(names) - 1) < 0.3] = np.nan
    write_trajectory(path, poses, names)
    order = np.arange(len(names)) if suffix in ("kitti", "npy") else random.permutation(len(names))
    found = read_trajectory(path).for_scans([names[at] for at in order])
    found = if_planar(found) if size == 3 else found
    np.testing.assert_allclose(found, poses[order], rtol=0, atol=1e-15 if "tum" in suffix else 0)


def test_the_columns_are_those_of_tum_and_kitti(tmp_path):
    poses, names = np.stack([TURN, TURN * np.nan]), ["1305031102.175304.ply", "1305031102.211214.ply"]
    for name in ("poses.tum", "poses.kitti", "poses.json"):
        write_trajectory(tmp_path / name, poses, names)
    assert np.loadtxt(tmp_path / "poses.tum") == pytest.approx(
        [1305031102.175304, 1.5, -2, 3, 0, 0, HALF, HALF], abs=1e-15
    )
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "poses.kitti"), poses[:, :3].reshape(2, 12))
    assert json.loads((tmp_path / "poses.json").read_text()) == {names[0]: TURN.tolist(), names[1]: None}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.txt",
            f"\ufeff# ground truth\r\n# timestamp tx ty tz qx qy qz qw\r\n"
            f"0.1\t1.5 -2 3 0 0 {HALF} {HALF} \r\n\r\n",
        ),
        (
            "a.csv",
            f"#timestamp [ns],p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],"
            f"q_RS_x [],q_RS_y [],q_RS_z []\n1,1.5,-2,3,{HALF},0,0,{HALF}",
        ),
        ("a.csv", "time;x;y;z;qw;qx;qy;qz\n7;1,5;-2;3;0,707;0;0;0,707\n"),
        ("a.txt", "0 -1 0 1.5 1 0 0 -2 0 0 1 3"),
        ("a.txt", "0 -1 0 1.5 1 0 0 -2 0 0 1 3 0 0 0 1"),
        ("a.txt", "0 -1 0 1.5\n1 0 0 -2\n0 0 1 3\n0 0 0 1\n"),
        ("a.G2O", f"VERTEX_SE3:QUAT 4 1.5 -2 3 0 0 {HALF} {HALF}"),
        ("a.json", json.dumps([TURN.tolist()])),
        ("a.json", json.dumps({"C:\\scans\\A.pcd": TURN[:3].tolist()})),
        (
            "a.out",
            json.dumps({"success": True, "names": ["b", "a.ply"], "T_world_scan": [None, TURN.tolist()]}),
        ),
    ],
)
def test_files_as_others_save_them(read, name, text):
    np.testing.assert_allclose(read(text, name).for_scans(["a.ply"]), [TURN], atol=1e-15)


def test_the_bunnys_poses_are_read_by_name(data):
    stored = json.loads((data / "bunny/T_world_scan.json").read_text())
    poses = read_trajectory(data / "bunny/T_world_scan.json").for_scans(["top2.ply", "bun045.ply"])
    assert poses.tolist() == [stored["top2.ply"], stored["bun045.ply"]]


@pytest.mark.parametrize(
    ("stamps", "scans", "rows", "warning"),
    [
        ([3, 1, 2], ["1.ply", "2.ply", "3.ply"], [1, 2, 0], None),
        ([0, 1, 2], ["1.ply", "2.ply", "3.ply"], [0, 1, 2], None),
        ([0.0, 0.5, 1.0], ["000000.bin", "000001.bin", "000002.bin"], [0, 1, 2], None),
        ([5, 6], ["hall.ply", "stairs.ply"], [0, 1], None),
        ([1, 3], ["scan_1.ply", "scan_2.ply", "scan_3.ply"], [0, np.nan, 1], "no pose is for scan_2.ply"),
        ([0, 1, 2, 3], ["2.ply", "3.ply"], [2, 3], "2 of the 4 poses"),
        ([9.25, 9.5, 9.75], ["9.500.ply", "9.750.ply", "10.000.ply"], [1, 2, np.nan], "10.000.ply"),
    ],
)
def test_rows_go_by_stamp_or_else_in_order(read, recwarn, stamps, scans, rows, warning):
    np.testing.assert_array_equal(read(shifts(stamps)).for_scans(scans)[:, 0, 3], rows)
    assert [warning in str(each.message) for each in recwarn] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("stamps", "scans", "cause"),
    [
        ([0, 1], ["1.ply", "2.ply", "3.ply"], "2 poses for 3 scans"),
        ([0, 0.5, 1], ["0.ply", "1.ply"], "3 poses for 2 scans"),
        ([1, 0], ["a.ply", "b.ply"], "neither rise"),
    ],
)
def test_rows_that_could_be_any_scans_are_refused(read, stamps, scans, cause):
    with pytest.raises(ValueError, match=cause):
        read(shifts(stamps)).for_scans(scans)


def test_names_that_do_not_fit():
    with pytest.raises(ValueError, match=r"poses are for a\.ply, and the scans are b\.ply"):
        Trajectory.of({"a.ply": TURN}).for_scans(["b.ply"])
    with pytest.raises(ValueError, match=r"both 'x/a\.ply' and 'y/a\.ply'"):
        Trajectory.of({"x/a.ply": TURN, "y/a.ply": TURN}).for_scans(["a.ply"])
    with pytest.raises(ValueError, match=r"could be any of a\.ply, a\.xyz"):
        Trajectory.of({"a": TURN}).for_scans(["a.ply", "a.xyz"])
    with pytest.warns(UserWarning, match=r"no pose is for b\.ply"):
        assert np.isnan(Trajectory.of({"a": TURN, "bb": TURN}).for_scans(["a.ply", "b.ply"])[1]).all()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "1 2 3 0 0 0 1", "line 1: there are 7 numbers"),
        ("a.txt", shifts([0, 1]) + "2 0 0 0 0 0", "line 3: .* has 6 values"),
        ("a.txt", shifts([0, 1, 0]), "line 3: an earlier line"),
        ("a.txt", shifts([0]) + "1 0 0 0 10 20 30 1", "line 2: the quaternion"),
        ("a.txt", shifts([0]) + "1 0 nan 0 0 0 0 1", "line 2: a number is missing"),
        ("a.txt", "t qx qy qz qw x y b\n" + shifts([0]), "the header names t qx"),
        ("a.txt", '# scan 0 is "a.ply"\n' + shifts([0, 1]), "none names the pose 1"),
        ("a.txt", "1 0 0 0 1 0 0 0 1 5 6 7", "line 1: this is not a rotation"),
        ("a.g2o", "EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1", "no VERTEX"),
        ("a.json", '{"a": null,\n"a": null}', "'a' is used 2 times"),
        ("a.json", '{"a": null,\n"b": [', "line 2: this is not valid JSON"),
        ("a.json", '{"a": [1, 2]}', "pose of 'a' must be four rows"),
        ("a.json", json.dumps({"a": TURN.T.tolist()}), "pose of 'a' is not a rotation"),
        ("a.json", json.dumps([TURN.tolist(), np.eye(3).tolist()]), "of 1 is 3x3"),
        ("a.json", '{"success": false, "status": "invalid_input"}', "no .T_world_scan"),
    ],
)
def test_a_damaged_file_is_named(read, name, text, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(text, name)


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("a.txt", ([TURN],), "does not say how"),
        ("a.json", ([TURN], None, "tum"), "name says json"),
        ("a.tum", (TURN,), r"\(n, 4, 4\)"),
        ("a.tum", ([2 * TURN],), r"poses\[0\] is not a rotation"),
        ("a.json", ([TURN], ["a", "b"]), "2 names for 1"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(tmp_path, name, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        write_trajectory(tmp_path / name, *arguments)
    assert not list(tmp_path.iterdir())
