import laspy
import numpy as np
import pyproj
import pytest

from gpusolve.io import find_scans, write_merged
from tests.io.scan_samples import pose

POINTS = np.random.default_rng(0).uniform(0, 20, (50, 3)) + np.array([5e5, 5.4e6, 300])
POSES = [np.eye(4), pose([0, 0, 0], [0.12345678, 0, 0])]


def scan(path, point_format=3, scale=0.001, time_type=1):
    header = laspy.LasHeader(point_format=point_format, version="1.2" if point_format < 6 else "1.4")
    header.scales, header.offsets = [scale] * 3, [5e5, 5.4e6, 0]
    header.global_encoding.gps_time_type = time_type
    header.add_crs(pyproj.CRS(32632))
    header.vlrs.append(laspy.VLR(path.stem, 1, "", bytes(20_000)))
    header.add_extra_dim(laspy.ExtraBytesParams("range", "u2", "metres", scales=[0.5], offsets=[0]))
    las = laspy.LasData(header)
    las.xyz = POINTS
    las.range = las.gps_time = np.arange(len(POINTS))
    las.write(path)
    return path


@pytest.mark.parametrize("voxel_size", [None, 1e-6])
@pytest.mark.filterwarnings("ignore:Only some")
@pytest.mark.parametrize(("formats", "expected"), [((3, 3), 3), ((1, 3), 3), ((3, 7), 7), ((7, 3), 7)])
def test_the_file_has_the_anchors_header_and_the_finest_steps(tmp_path, formats, expected, voxel_size):
    scans = [scan(tmp_path / "a.las", formats[0], 0.001), scan(tmp_path / "b.laz", formats[1], 0.01)]
    write_merged(tmp_path / "all.laz", scans, POSES[::-1], voxel_size, anchor=1)
    merged = laspy.read(tmp_path / "all.laz")
    header = merged.header
    assert (header.point_format.id, header.global_encoding.gps_time_type) == (expected, 1)
    assert header.version.minor == (2 if expected < 6 else 4) and header.parse_crs().to_epsg() == 32632
    assert header.scales.tolist() == [0.001] * 3
    assert [each.user_id for each in header.vlrs if each.record_id == 1] == ["b"]
    assert header.point_format.dimension_by_name("range").description == "metres"
    np.testing.assert_array_equal([merged.range, merged.gps_time], [[*range(50)] * 2] * 2)
    np.testing.assert_allclose(merged.xyz[50:], laspy.read(scans[1]).xyz, rtol=0, atol=1e-8)
    assert find_scans(tmp_path, [tmp_path / "all.laz"]) == scans


def test_differing_kinds_of_time_give_a_warning(tmp_path):
    scans = [scan(tmp_path / "a.las", time_type=0), scan(tmp_path / "b.las")]
    with pytest.warns(UserWarning, match=r"b\.las has adjusted standard GPS time, and .*a\.las GPS week"):
        write_merged(tmp_path / "all.las", scans, POSES)
    assert laspy.read(tmp_path / "all.las").header.global_encoding.gps_time_type == 0


@pytest.mark.filterwarnings("ignore:Only some")
@pytest.mark.parametrize("anchor", [0, 1])
def test_a_scan_of_another_format_keeps_its_digits_beside_the_kind_of_time(tmp_path, anchor):
    write_merged(tmp_path / "all.las", [POINTS, scan(tmp_path / "b.las")], POSES, anchor=anchor)
    merged = laspy.read(tmp_path / "all.las")
    assert merged.header.global_encoding.gps_time_type == 1
    np.testing.assert_allclose(merged.xyz[:50], POINTS, rtol=0, atol=1e-6)
