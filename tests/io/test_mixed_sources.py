"""What one format's conventions mean in another: withheld points, scales of intensity, and fine colours."""

import numpy as np
import pye57
import pytest

import gpusolve as gs
from gpusolve.io import CloudFile, merge_clouds, move_file, read_cloud, write_cloud, write_merged
from tests.scenes import MOTION, assert_near, move, room_pair

POINTS = np.random.default_rng(0).uniform(0, 5, (4, 3))
FRACTIONS = np.array([0, 0.2, 0.6, 1], np.float32)


@pytest.mark.parametrize("extension", [".las", ".laz", ".ply"])
def test_withheld_points_take_no_part(tmp_path, extension):
    source, target = room_pair(count=3000)
    decoy, flags = room_pair(1, 6000)[1], np.repeat(np.uint8([0, 1]), [3000, 6000])
    write_cloud(path := tmp_path / f"scan{extension}", CloudFile(np.r_[source, decoy], {"withheld": flags}))
    result = gs.register(path, target)
    assert result.dropped["source"] == 6000
    assert_near(result, MOTION, source, 0.1, 0.005)
    many = gs.register_many([target, path], [np.eye(4)] * 2)
    np.testing.assert_allclose(move(many.T_world_scan[1], source), move(MOTION, source), atol=0.01)
    assert gs.register(path, target, source_where="withheld=0,1").dropped["source"] == 0


@pytest.mark.filterwarnings("ignore:Only some")
def test_thinning_keeps_a_withheld_point_only_where_there_is_no_other(tmp_path):
    def along_x(*places):
        return np.outer(places, [1, 0, 0]) + 0.125

    flags = {"withheld": np.uint8([1, 0, 0, 1, 1, 1, 1])}
    write_cloud(tmp_path / "first.las", CloudFile(along_x(0, 0.25, 0.5, 1, 2, 3, 3.25), flags))
    scans = [
        tmp_path / "first.las",
        CloudFile(along_x(1.5, 3.5), {"withheld": np.uint8([0, 1])}),
        along_x(2.5),
    ]
    write_merged(tmp_path / "merged.las", scans, [np.eye(4)] * 3, voxel_size=1)
    merged = read_cloud(tmp_path / "merged.las")
    np.testing.assert_allclose(merged.points, along_x(0.25, 3, 1.5, 2.5), atol=1e-3)
    assert merged.fields["withheld"].tolist() == [0, 1, 0, 0]


def test_scans_that_had_no_flag_count_in_a_merged_cloud():
    source, target = room_pair(count=3000)
    flags = np.repeat([np.nan, 0, 1], 1000)
    assert gs.register(CloudFile(source, {"withheld": flags}), target).dropped["source"] == 1000


@pytest.mark.filterwarnings("ignore:Only some")
@pytest.mark.parametrize("output", [".ply", ".laz", ".npy"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("most", "top"), [(200, 255), (4000, 4095), (60_000, 65_535)])
def test_fractions_of_intensity_take_the_scale_of_counts(tmp_path, output, step, most, top):
    counts = np.uint16([0, 7, 100, most])
    scans = {"a.e57": FRACTIONS, "b.las": counts // 2, "c.las": counts}
    for name, intensity in scans.items():
        write_cloud(tmp_path / name, CloudFile(POINTS, {"intensity": intensity}))
    write_merged(tmp_path / f"all{output}", [tmp_path / name for name in scans][::step], [np.eye(4)] * 3)
    expected = [[0, top // 5, 3 * top // 5, top], counts // 2, counts][::step]
    np.testing.assert_array_equal(
        read_cloud(tmp_path / f"all{output}").fields["intensity"], np.ravel(expected)
    )


def test_other_intensities_keep_their_numbers():
    def merged(other):
        clouds = [CloudFile(POINTS, {"intensity": each}) for each in (FRACTIONS, other)]
        np.testing.assert_array_equal(
            merge_clouds(clouds, [np.eye(4)] * 2).fields["intensity"], [*FRACTIONS, *other]
        )

    merged(FRACTIONS / 2), merged(np.zeros(4, np.uint16))
    for unknown in 1.5 * FRACTIONS, np.array([-2048, 0, 5, 2047]):
        with pytest.warns(UserWarning, match="scale that is not known"):
            merged(unknown)


@pytest.mark.parametrize("colours", [np.uint16([0, 257, 30_000, 65_535]), np.array([0, 1, 117, 255]) / 255])
def test_fine_colours_in_e57_are_exact_for_us_and_8_bits_for_pye57(tmp_path, colours):
    write_cloud(tmp_path / "a.e57", CloudFile(POINTS, dict.fromkeys(["red", "green", "blue"], colours)))
    move_file(tmp_path / "a.e57", tmp_path / "b.e57", MOTION)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_cloud(path).fields["green"], colours, strict=True)
        with pye57.E57(str(path)) as file:
            assert file.read_scan(0, colors=True, ignore_missing_fields=True)["colorGreen"].tolist() == [
                0,
                1,
                117,
                255,
            ]
            assert file.get_header(0)["colorLimits"]["colorGreenMaximum"].value() == 255
