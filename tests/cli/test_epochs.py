"""Two surveys of one site, as a surveyor has them: LAZ files in map coordinates."""

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from pyproj import CRS

from tests.io.las_files import UTM, assert_same_fields, fields_of, pose_of, survey

NOISE = 0.01
DISPLACEMENT = pose_of((0.1, -0.15, 0.4), (0.6, -0.4, 0.25), about=UTM)


def terrain(seed, count=30_000):
    random = np.random.default_rng(seed)
    x, y = random.uniform(-50, 50, (2, count))
    z = (
        3 * np.sin(x / 9) * np.cos(y / 13)
        + np.sin((x + 2 * y) / 7)
        + 6 * np.exp(-((x - 15) ** 2 + y**2) / 90)
    )
    return UTM + np.column_stack([x, y, z]) + random.normal(0, NOISE, (count, 3))


def epoch(path, points, crs):
    las = survey(
        7, points=points, extras=[laspy.ExtraBytesParams("amplitude", "i2", scales=[0.01], offsets=[0])]
    )
    las.withheld[:] = 0
    las.header.add_crs(CRS(crs))
    las.evlrs = VLRList([laspy.VLR("survey", 1, "flight log", b"calm and clear")])
    las.write(path)
    return las


def test_one_command_puts_an_epoch_on_another_with_every_field(gpusolve):
    truth = terrain(1)
    source = epoch("a.laz", truth @ DISPLACEMENT[:3, :3].T + DISPLACEMENT[:3, 3], "EPSG:32632")
    epoch("b.laz", terrain(2), "EPSG:25832")
    finished = gpusolve("register", "a.laz", "b.laz", "--output", "out.laz")
    assert finished.status == 0, finished.stderr
    found = laspy.read("out.laz")
    assert np.linalg.norm(found.xyz - truth, axis=1).max() < NOISE
    assert_same_fields(fields_of(found), fields_of(source))
    assert found.points.array.dtype == source.points.array.dtype
    assert found.header.scales.tolist() == [0.001] * 3
    assert found.header.parse_crs() == CRS("EPSG:25832")
    assert list(found.evlrs) == list(source.evlrs)


@pytest.mark.parametrize(("crs", "reason"), [("EPSG:2263", "US survey foot"), ("EPSG:4326", "degrees")])
def test_epochs_in_other_units_are_refused(gpusolve, tmp_path, crs, reason):
    epoch("a.laz", terrain(1, 500), crs)
    epoch("b.laz", terrain(2, 500), "EPSG:32632")
    finished = gpusolve("register", "a.laz", "b.laz", "--output", "out.laz")
    assert finished.status == 2
    assert reason in finished.stderr
    assert not (tmp_path / "out.laz").exists()
