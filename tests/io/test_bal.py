from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpusolve.io import BundleFile, read_bal, write_bal
from tests.bundles import bundle_cost

OBSERVATIONS = "2 3 4\n0 0     -3.5e+02 2.5\n1 0 1 2\n1 2 3 4\n0 1 5 6\n"
SMALL = OBSERVATIONS + "".join(f"{value}\n" for value in range(27))


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "bundle.txt").write_bytes(text.encode())
        return read_bal(tmp_path / "bundle.txt")

    return read_text


def assert_same(bundle, expected):
    for name, values in vars(expected).items():
        np.testing.assert_array_equal(getattr(bundle, name), values, strict=True)


def test_a_small_file(read):
    bundle = read(SMALL)
    assert bundle.cameras.tolist() == [list(range(9)), list(range(9, 18))]
    assert bundle.points.tolist() == [[18, 19, 20], [21, 22, 23], [24, 25, 26]]
    assert (bundle.camera_index.tolist(), bundle.point_index.tolist()) == ([0, 1, 1, 0], [0, 0, 2, 1])
    assert bundle.pixels.tolist() == [[-350, 2.5], [1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SMALL.replace("\n", "\r\n"),
        SMALL.replace(" ", "\t"),
        "\n" + SMALL.replace("\n", " \n\n\t\n "),
        SMALL.rstrip(),
        OBSERVATIONS + "0 1 2 3 4 5 6 7 8\n9 10 11 12 13 14 15 16 17\n18 19 20\n21 22 23\n24 25 26\n",
    ],
)
def test_the_layout_does_not_matter(read, text):
    assert_same(read(text), read(SMALL))


@given(arrays(float, 35, elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_every_bit_comes_back(tmp_path_factory, values):
    cameras, points, pixels = np.split(values, [18, 27])
    indices = np.array([[0, 1, 1, 0], [2, 2, 0, 1]])
    bundle = BundleFile(cameras.reshape(2, 9), points.reshape(3, 3), *indices, pixels.reshape(4, 2))
    path = tmp_path_factory.mktemp("bundle") / "a.bal"
    write_bal(path, bundle)
    assert_same(read_bal(path), bundle)


@pytest.mark.parametrize(
    ("number", "line", "cause"),
    [
        (1, "2 3", "line 1: expected 3 values.*starts with these three counts"),
        (1, "0.5 0.25 1.5", "line 1: '0.5' is not a whole number"),
        (1, "2 -3 4", "line 1: a BAL file needs"),
        (1, "2 3 5", "line 6: expected 4 values.*5 observations.*found 1"),
        (1, f"2 3 {10**12}", "line 6: expected 4 values.*1000000000000 observations"),
        (1, f"{10**12} {2**62} 4", "line 32: the file ends too early.*1000000000000 cameras"),
        (1, "2 3 3", "line 29: there are numbers after the last point"),
        (3, "1 0 1", "line 3: expected 4 values.*found 3"),
        (3, "1 0 1 2 3", "line 3: expected 4 values.*found 5"),
        (3, "2 0 1 2", "line 3: there is no camera 2: they are numbered from 0 to 1"),
        (3, "1 3 1 2", "line 3: there is no point 3"),
        (3, "1 -1 1 2", "line 3: there is no point -1"),
        (3, "1 0.5 1 2", "line 3: '0.5' is not a whole number"),
        (3, "1 0 NaN 2", "line 3: 'NaN' is not a finite number"),
        (20, "-inf", "line 20: '-inf' is not a finite number"),
        (20, "1_0", "line 20: '1_0' is not a finite number"),
        (20, "", "line 32: the file ends too early"),
        (32, "26\n\n27", "line 34: there are numbers after the last point"),
        (32, "26\nend", "line 33: 'end' is not a finite number"),
    ],
)
def test_a_bad_line_is_named(read, number, line, cause):
    lines = SMALL.split("\n")
    lines[number - 1] = line
    with pytest.raises(ValueError, match=rf"bundle\.txt: {cause}"):
        read("\n".join(lines))


def test_a_file_of_megabytes(read, tmp_path):
    random, count = np.random.default_rng(0), 30_000
    bundle = BundleFile(
        random.normal(size=(5, 9)),
        random.normal(size=(count, 3)),
        np.arange(count) % 5,
        np.arange(count),
        random.normal(size=(count, 2)),
    )
    write_bal(tmp_path / "large.bal", bundle)
    text = (tmp_path / "large.bal").read_text()
    assert_same(read(text), bundle)
    with pytest.raises(ValueError, match="line 29002: there is no camera 7"):
        read(text.replace("\n0 29000 ", "\n7 29000 "))
    with pytest.raises(ValueError, match=f"line {4 * count + 47}: there are numbers after"):
        read(text + "1\n")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cameras": np.zeros((2, 10))}, "cameras must be"),
        ({"points": np.diag([1, 1, np.nan])}, r"points\[2\] is not finite"),
        ({"camera_index": [0, 1, 2, 0]}, r"camera_index\[2\] is outside 0 to 1"),
        ({"point_index": [0, 1]}, "point_index must be"),
    ],
)
def test_a_bundle_that_could_not_be_read_back_is_not_written(read, tmp_path, changes, cause):
    with pytest.raises(ValueError, match=rf"out\.bal: {cause}"):
        write_bal(tmp_path / "out.bal", replace(read(SMALL), **changes))
    assert not (tmp_path / "out.bal").exists()


def test_a_public_problem_starts_at_the_cost_that_ceres_reports(data):
    bundle = read_bal(data / "bal" / "problem-49-7776-pre.txt.bz2")
    assert bundle_cost(**vars(bundle)) == pytest.approx(850_912.5, rel=1e-6)
