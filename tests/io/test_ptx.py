import numpy as np
import pytest

from gpusolve.io import CloudFile, list_scans, read_cloud, write_cloud
from tests.io.scan_samples import MAP, POINTS, POSE, assert_same

# The first scan is turned a quarter about z. The second has no colour, and a pose rounded to six digits.
SITE = """2
2
10 20 30
0 1 0
-1 0 0
0 0 1
0 1 0 0
-1 0 0 0
0 0 1 0
10 20 30 1
1.5 0 0 0.25 255 0 10
0 0 0 0.5 0 0 0
0 2 0 0.75 1 2 3
0 0 3 1 4 5 6
1
2
0 0 0
1 0 0
0 1 0
0 0 1
0.707107 0.707107 0 0
-0.707107 0.707107 0 0
0 0 1 0
0 0 0 1
0 0 0 0.5
1 0 0.1 0.125
"""
NAN = [np.nan] * 3
EXPECTED = [[10, 21.5, 30], NAN, [8, 20, 30], [10, 20, 33], NAN, [0.707107, 0.707107, 0.1]]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "site.ptx").write_text(SITE)
    return tmp_path / "site.ptx"


def numbers(text):
    return [list(map(float, line.split())) for line in text.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        SITE,
        "\ufeff" + SITE.replace("\n", " \r\n"),
        SITE.replace("\n", "\n\n").replace(" ", "\t").strip(),
        SITE.replace(".", ","),
        SITE.replace("0 0 0 0.5 0 0 0", "0.000 0.000 -0.000 0.5"),
    ],
)
def test_scans_come_in_the_common_frame_with_every_row(path, text):
    path.write_bytes(text.encode())
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.points, EXPECTED)
    assert cloud.fields["red"].dtype == np.uint8 and cloud.fields["red"].tolist() == [255, 0, 1, 4, 0, 0]
    assert cloud.fields["intensity"].tolist() == [0.25, 0.5, 0.75, 1, 0.5, 0.125]
    np.testing.assert_array_equal(list_scans(path)[1].read().points, [NAN, [1, 0, 0.1]])


@pytest.mark.parametrize("rows", [1, 2])
def test_rows_are_read_in_any_batches(path, monkeypatch, rows):
    whole = read_cloud(path)
    monkeypatch.setattr("gpusolve.io.ptx._BYTES_AT_ONCE", 20 * rows)
    path.write_text(SITE.replace("0 0 0 0.5 0 0 0", "0 0 0 0.5"))
    assert_same(read_cloud(path), whole)


def test_moving_changes_only_the_headers(path):
    moved = read_cloud(path).moved(POSE)
    write_cloud(path, moved)
    before, after = numbers(SITE), numbers(path.read_text())
    for lines in (slice(0, 2), slice(10, 16), slice(24, None)):
        assert after[lines] == before[lines]
    np.testing.assert_allclose(after[2], (POSE @ [10, 20, 30, 1])[:3], rtol=1e-15)
    np.testing.assert_allclose(after[3], POSE[:3, 1], atol=1e-15)
    assert_same(read_cloud(path), moved, 1e-8)


def test_scans_keep_their_poses_through_e57(path, tmp_path):
    write_cloud(tmp_path / "site.e57", read_cloud(path))
    assert list_scans(tmp_path / "site.e57")[0].pose[:3, 3].tolist() == [10, 20, 30]
    np.testing.assert_allclose(read_cloud(tmp_path / "site.e57").points, EXPECTED, atol=1e-13)


def test_a_cloud_from_elsewhere_keeps_every_digit_and_its_origin(path):
    fields = {"intensity": POINTS[:, 0]} | dict.fromkeys(["red", "green", "blue"], np.arange(60, dtype="u1"))
    cloud = CloudFile(np.r_[POINTS[2:] + MAP, [NAN, [0, 0, 0]]], fields)
    with pytest.warns(UserWarning, match="'time'"):
        write_cloud(path, CloudFile(cloud.points, fields | {"time": POINTS[:, 1]}))
    assert_same(read_cloud(path), cloud, 1e-29)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2\n2\n", "1000000\n1000000\n", "line|promises"),
        ("1 0 0.1 0.125\n", "", "promises 2 points"),
        ("0 2 0 0.75", "0 two 0 0.75", "line 13: 'two'"),
        ("0.75 1 2 3", "0.75 1 2", "line 13: expected 7"),
        ("0 1 0 0\n", "0 2 0 0\n", "line 7: the matrix"),
        ("2\n2\n", "2\n-2\n", "line 2"),
        (SITE[30:], "", "ends within"),
        (SITE, "\n\n", "empty"),
    ],
)
def test_faults_are_named(path, old, new, cause):
    path.write_text(SITE.replace(old, new, 1))
    with pytest.raises(ValueError, match=rf"site\.ptx.*({cause})"):
        read_cloud(path)
