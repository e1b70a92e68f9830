import laspy
import numpy as np
import pytest
from pyproj import CRS

from gpusolve.io import CloudFile, check_same_units, move_file, read_cloud, write_cloud
from gpusolve.io.las import read_crs
from tests.io.las_files import saved, survey

CUSTOM = CRS("+proj=tmerc +lon_0=7.3 +ellps=GRS80 +units=m").to_wkt("WKT1_GDAL")


def cloud_in(crs):
    return CloudFile(np.eye(3), crs=crs)


def with_keys(path, keys):
    las = survey(1, "1.2")
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes()))
    return saved(las, path)


def with_crs(path, crs, point_format):
    las = survey(point_format, "1.4" if point_format >= 6 else "1.2")
    las.header.add_crs(CRS(crs))
    return saved(las, path)


def in_memory(source, output, pose, into):
    write_cloud(output, read_cloud(source).moved(pose, into))


@pytest.mark.parametrize(
    ("keys", "crs"),
    [
        ({1024: 1, 2048: 4326, 3072: 32632}, "EPSG:32632"),
        ({1024: 1, 3072: 26910, 3076: 9001, 4096: 5703, 4099: 9001}, "EPSG:26910+5703"),
        ({1024: 2, 2048: 4326}, "EPSG:4326"),
        ({1024: 1, 2048: 4269, 3072: 32767}, None),
        ({}, None),
    ],
)
def test_geotiff_keys_give_a_code(tmp_path, keys, crs):
    assert read_cloud(with_keys(tmp_path / "a.las", keys)).crs == crs == read_crs(tmp_path / "a.las")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({1024: 1, 3072: 26910, 3076: 9002}, "horizontal coordinates in foot"),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}, "horizontal coordinates in US survey foot"),
        ({1024: 1, 3072: 32767, 3076: 9002, 4096: 5703}, "horizontal coordinates in foot"),
        ({1024: 1, 3072: 26910, 4096: 5703, 4099: 9003}, "heights in US survey foot"),
        ({1024: 1, 3072: 26910, 4096: 5030, 4099: 9002}, "heights in foot"),
        ({1024: 1, 3072: 26910, 4099: 9002}, "heights in foot"),
        ({4099: 9002}, "heights in foot"),
        ({1024: 2, 2048: 32767, 4099: 9001}, "degrees"),
    ],
)
def test_geotiff_keys_give_their_units(tmp_path, keys, reason):
    with pytest.raises(ValueError, match=reason):
        check_same_units(read_cloud(with_keys(tmp_path / "a.las", keys)), cloud_in("EPSG:26910"))


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("EPSG:2263", "EPSG:32618", "source .* US survey foot .*Long Island.*target in metre"),
        ("EPSG:2263", "EPSG:2992", "US survey foot.*target in foot"),
        ("EPSG:26910+5703", "EPSG:26910+6360", "heights in metre"),
        ("EPSG:4326", "EPSG:4326", "source .* degrees"),
        (None, "EPSG:4326+5773", "target .* degrees"),
    ],
)
def test_units_that_differ_are_refused(source, target, reason):
    with pytest.raises(ValueError, match=reason):
        check_same_units(cloud_in(source), cloud_in(target))


@pytest.mark.parametrize("other", [None, "site grid", CUSTOM, "EPSG:32633+5703", "EPSG:4978"])
def test_units_that_agree_or_are_not_known_pass(other):
    assert check_same_units(cloud_in("EPSG:32632"), cloud_in(other)) is None


def test_a_moved_cloud_takes_the_targets_crs_if_it_has_one():
    cloud = cloud_in("EPSG:32632")
    targets = None, cloud_in(None), cloud_in("EPSG:25832")
    assert [cloud.moved(np.eye(4), into).crs for into in targets] == [
        "EPSG:32632",
        "EPSG:32632",
        "EPSG:25832",
    ]


@pytest.mark.parametrize("move", [in_memory, move_file])
@pytest.mark.parametrize("ours", [1, 6])
@pytest.mark.parametrize("theirs", [1, 6, "EPSG:25832", CUSTOM], ids=["keys", "wkt", "code", "custom"])
def test_a_moved_file_has_the_targets_crs_in_its_own_versions_form(tmp_path, move, ours, theirs):
    target = (
        cloud_in(theirs)
        if isinstance(theirs, str)
        else read_cloud(with_crs(tmp_path / "b.las", 25832, theirs))
    )
    move(with_crs(tmp_path / "a.las", 32633, ours), tmp_path / "out.laz", np.eye(4), target)
    header = laspy.read(tmp_path / "out.laz").header
    assert header.parse_crs() == CRS(target.crs) == CRS(read_cloud(tmp_path / "out.laz").crs)
    kinds = {each.record_id for each in header.vlrs} - {34737}
    assert kinds == {2112 if ours == 6 or theirs == CUSTOM else 34735}
    assert header.global_encoding.wkt == (ours == 6)


@pytest.mark.parametrize("move", [in_memory, move_file])
@pytest.mark.parametrize("ours", [1, 6])
def test_a_targets_user_defined_keys_are_taken_whole(tmp_path, move, ours):
    target = with_keys(tmp_path / "b.las", {1024: 1, 3072: 32767, 3074: 16032, 3076: 9001})
    move(with_crs(tmp_path / "a.las", 32633, ours), tmp_path / "out.las", np.eye(4), read_cloud(target))
    (found,), (expected,) = laspy.read(tmp_path / "out.las").vlrs, laspy.read(target).vlrs
    assert found.record_data_bytes() == expected.record_data_bytes()


def test_a_crs_is_written_or_else_named(tmp_path):
    write_cloud(tmp_path / "out.las", cloud_in("EPSG:32632+5703"))
    assert laspy.read(tmp_path / "out.las").header.parse_crs() == CRS("EPSG:32632+5703")
    with pytest.warns(UserWarning, match=r"cannot hold the CRS \(WGS 84 / UTM zone 32N.*\.las"):
        write_cloud(tmp_path / "out.npy", cloud_in("EPSG:32632"))
