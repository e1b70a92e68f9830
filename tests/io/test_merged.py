import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData

from gpusolve.io import CloudFile, merge_clouds, read_cloud, write_cloud, write_merged
from gpusolve.io.merged import cloud as merging

TURN = np.array([[0, -1, 0, 5e5], [1, 0, 0, 5.4e6], [0, 0, 1, 300], [0, 0, 0, 1]])
POINTS = np.float32([[0.001, 0, 0], [0, 0.002, 0], [np.nan, 0, 0]])
TYPES = ["uint8", "int16", "int32", "uint32", "int64", "float32", "float64", "bool"]


@pytest.mark.parametrize("suffix", ["ply", "npy", "csv"])
def test_placed_scans_are_moved_with_their_fields(tmp_path, suffix):
    along_x = np.float32(np.eye(3)[[0, 0, 0]].T)
    for name, normals in (("a", ("nx", "ny", "nz")), ("b", ("normal_x", "normal_y", "normal_z"))):
        fields = dict(zip(normals, along_x, strict=True)) | {"class": np.uint8([1, 2, 3])}
        write_cloud(tmp_path / f"{name}.ply", CloudFile(POINTS, fields))
    scans = [tmp_path / f"{name}.ply" for name in ("a", "never_read", "b")]
    write_merged(tmp_path / f"merged.{suffix}", scans, [np.eye(4), TURN * np.nan, TURN])
    merged = read_cloud(tmp_path / f"merged.{suffix}")
    expected = np.vstack([POINTS + 0 * POINTS[:, :1], POINTS @ TURN[:3, :3].T + TURN[:3, 3]])
    np.testing.assert_array_equal(merged.points, expected)
    assert merged.normals.tolist() == [[1, 0, 0]] * 3 + [[0, 1, 0]] * 3
    assert merged.fields["class"].tolist() == [1, 2, 3] * 2
    assert merged.fields["scan_index"].tolist() == [0, 0, 0, 2, 2, 2]


@pytest.mark.filterwarnings("ignore:Only some")
@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.dictionaries(st.sampled_from("abc"), st.sampled_from(TYPES))),
        min_size=1,
        max_size=7,
    ),
    st.sampled_from([2, 3]),
)
def test_ply_written_scan_by_scan_holds_every_value(tmp_path_factory, layouts, size):
    random, path = np.random.default_rng(0), tmp_path_factory.getbasetemp() / "merged.ply"
    scans = [
        CloudFile(
            random.normal(size=(rows, size)),
            {
                name: (random.integers(0, 2**40, rows) >> random.integers(40)).astype(kind)
                for name, kind in types.items()
            },
        )
        for rows, types in layouts
    ]
    write_merged(path, scans, [np.eye(size + 1)] * len(scans))
    rows = PlyData.read(path, mmap=False)["vertex"].data
    assert set(rows.dtype.names) == {
        *"xyz"[:size],
        "scan_index",
        *(name for _, types in layouts for name in types),
    }
    assert len(rows) == sum(count for count, _ in layouts)
    for index, scan in enumerate(scans):
        for name, column in scan.columns().items():
            assert rows[name][rows["scan_index"] == index].tolist() == column.tolist()


def test_what_only_some_scans_have_is_filled_in_and_named():
    first = CloudFile(POINTS, {"time": np.ones(3), "ring": np.uint8([4, 5, 6]), "rgb": np.eye(3)})
    first.elements = {"face": {"vertex_indices": np.array([[0, 1, 2]])}}
    with pytest.warns(UserWarning) as caught:
        merged = merge_clouds([POINTS, first], [np.eye(4)] * 2)
    assert "'time', 'ring', 'rgb_0'" in str(caught[0].message) and "'face'" in str(caught[1].message)
    np.testing.assert_array_equal(merged.fields["time"], [np.nan] * 3 + [1] * 3)
    assert merged.fields["ring"].tolist() == [0, 0, 0, 4, 5, 6] and merged.fields["ring"].dtype == np.uint8


def test_text_that_ply_cannot_hold_is_named(tmp_path):
    with pytest.warns(UserWarning, match="cannot hold 'label'"):
        write_merged(tmp_path / "a.ply", [CloudFile(POINTS, {"label": np.array([*"abc"])})], [TURN])


def test_merging_merged_clouds_keeps_both_indices():
    once = merge_clouds([POINTS[:1]] * 2, [np.eye(4)] * 2)
    fields = merge_clouds([once] * 2, [np.eye(4)] * 2).fields
    assert (fields["earlier_scan_index"].tolist(), fields["scan_index"].tolist()) == (
        [0, 1, 0, 1],
        [0, 0, 1, 1],
    )


@pytest.mark.parametrize("stray", [0.0, 1e9, 1e300, np.nan])
@pytest.mark.parametrize("size", [2, 3])
def test_thinning_keeps_the_first_point_of_each_voxel(monkeypatch, stray, size):
    monkeypatch.setattr(merging, "_LEAST_PENDING", 100)
    points = np.random.default_rng(1).normal(size=(2000, size))
    points[700] = stray
    scans = [CloudFile(points[rows], {"row": rows}) for rows in np.split(np.arange(2000), 10)]
    merged = merge_clouds(scans, [np.eye(size + 1)] * 10, voxel_size=0.4)
    firsts = np.sort(np.unique(np.floor(points / 0.4), axis=0, return_index=True)[1])
    firsts = firsts[np.isfinite(points[firsts, 0])]
    np.testing.assert_array_equal(merged.fields["row"], firsts)
    np.testing.assert_array_equal(merged.fields["scan_index"], firsts // 200)
    np.testing.assert_array_equal(merged.points, points[firsts])


def test_ply_needs_the_memory_of_a_few_scans(tmp_path):
    write_cloud(tmp_path / "scan.ply", np.zeros((5000, 3)))
    tracemalloc.start()
    write_merged(tmp_path / "merged.ply", [tmp_path / "scan.ply"] * 200, [TURN] * 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "merged.ply").stat().st_size / 5


@pytest.mark.parametrize(
    ("name", "scans", "poses", "voxel_size", "cause"),
    [
        ("a.ply", [POINTS, "cut.ply"], [TURN] * 2, None, r"cut\.ply: .*end_header"),
        ("a.ply", [POINTS, POINTS[:, :2]], [TURN] * 2, None, r"scans\[1\] is a 2D cloud"),
        ("a.ply", [POINTS], [TURN] * 2, None, "2 poses for 1 scans"),
        ("a.ply", [POINTS], [TURN * np.nan], None, "No scan has a pose"),
        ("a.ply", [POINTS], [TURN], -1, "voxel size"),
        ("a.bin", [POINTS], [TURN], None, "KITTI"),
    ],
)
def test_a_failure_leaves_the_earlier_file(tmp_path, monkeypatch, name, scans, poses, voxel_size, cause):
    monkeypatch.chdir(tmp_path)
    for each in (name, "cut.ply"):
        (tmp_path / each).write_text("ply\n")
    with pytest.raises(ValueError, match=cause):
        write_merged(name, scans, poses, voxel_size)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["ply\n"] * 2
