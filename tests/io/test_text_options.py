"""Text that needs more than a delimiter: grouped thousands, blocks, and the options that settle doubts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusolve.io import read_cloud, read_pose, read_trajectory, read_weights, write_cloud
from gpusolve.io.text.named import parse_named_table

POINTS = [[0.5, 0.1, 0.2], [0.6, 0.3, 0.1], [0.7, 0.1, 0.9]]
BLOCKS = "2\n0.5 0.1 0.2 -7\n0.6 0.3 0.1 12\n0\n1\n0.7 0.1 0.9 5\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relevé 1")

    def saved(text, name="scan.txt"):
        (folder / name).write_bytes(text.encode())
        return folder / name

    return saved


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1 0.5 0.1 0.2\n2 0.6 0.3 0.1\n5 0.7 0.1 0.9\n", "id,x,y,z"),
        ("P1,0.1,0.5,0.2\nP2,0.3,0.6,0.1\nP3,0.1,0.7,0.9\n", "id northing easting elevation"),
        ("Hoch;Rechts;Höhe\n0,1;0,5;0,2\n0,3;0,6;0,1\n0,1;0,7;0,9\n", ["y", "x", "z"]),
        ("X (m),X (ft),y,z\n0.5,1,0.1,0.2\n0.6,2,0.3,0.1\n0.7,2,0.1,0.9\n", "x,,y,z"),
    ],
)
def test_columns_settle_what_the_message_asks(saved, text, columns):
    path = saved(text)
    with pytest.raises(ValueError, match="--columns"):
        read_cloud(path)
    cloud = read_cloud(path, columns=columns)
    assert cloud.points.tolist() == POINTS
    write_cloud(path, cloud)
    assert read_cloud(path).points.tolist() == POINTS


def test_the_numbers_that_pandas_gives_rows_and_columns_are_no_points(saved):
    path = saved(",0,1,2\n0,0.5,0.1,0.2\n1,0.6,0.3,0.1\n2,0.7,0.1,0.9\n")
    with pytest.raises(ValueError, match=r"column numbers.*--columns"):
        read_cloud(path)
    with pytest.warns(UserWarning, match="Line 1"):
        assert read_cloud(path, columns="id,x,y,z").points.tolist() == POINTS


@pytest.mark.parametrize("text", ["x y z i\n1 2 3 4\n", "1 2 3\n"])
def test_columns_meant_for_another_file_do_not_change_this_one(saved, text):
    with pytest.warns(UserWarning, match="id, x, y, z"):
        assert read_cloud(saved(text), columns="id,x,y,z").points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "x,y,z"}, "4 values, and columns names 3"),
        ({"columns": "a,b,c,d"}, "must name x and y"),
        ({"columns": "x,y,a,a"}, "used 2 times"),
        ({"decimal": "comma"}, "decimal must be"),
    ],
)
def test_wrong_options_are_refused(saved, options, cause):
    with pytest.raises(ValueError, match=cause):
        read_cloud(saved("1 2 3 4\n"), **options)


def test_decimal_settles_only_what_is_in_doubt(saved):
    path = saved("1,234 2,345 3\n")
    with pytest.raises(ValueError, match="--decimal"):
        read_cloud(path)
    assert read_cloud(path, decimal=",").points.tolist() == [[1.234, 2.345, 3]]
    assert read_cloud(path, decimal=".").points.tolist() == [[1234, 2345, 3]]
    assert read_cloud(saved("1.234 0.5 3\n"), decimal=",").points.tolist() == [[1.234, 0.5, 3]]
    path = saved("1,5;2,5;3\n1.234;2;3\n")
    with pytest.raises(ValueError, match=r"line 2.*--decimal"):
        read_cloud(path)
    assert read_cloud(path, decimal=",").points[1, 0] == 1234


@given(
    points=st.lists(st.tuples(*[st.integers(-(10**9), 10**9)] * 3), min_size=1, max_size=5),
    marks=st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]),
    delimiter=st.sampled_from(";\t,"),
    header=st.sampled_from(["", "Site 4\n", '"X"D"Y"D"Z"\r\n', "xDyDz\n[m]D[m]D[m]\n"]),
)
def test_grouped_thousands(saved, points, marks, delimiter, header):
    expected = np.array(points) / 100
    quote = '"' * (delimiter == ",")
    table = str.maketrans(",.", marks)
    rows = [delimiter.join(f"{quote}{each:,.2f}{quote}".translate(table) for each in row) for row in expected]
    cloud = read_cloud(saved(header.replace("D", delimiter) + "\n".join(rows)))
    np.testing.assert_array_equal(cloud.points, expected)


@pytest.mark.parametrize("delimiter", ";\t")
def test_commas_within_millions_are_no_delimiters(saved, delimiter):
    text = "x;y;z\n1,000,000.00;2,000,000.00;3,000,000.50\n".replace(";", delimiter)
    assert read_cloud(saved(text)).points.tolist() == [[1e6, 2e6, 3_000_000.5]]


def test_grouped_whole_numbers_stay_whole(saved):
    column = read_cloud(saved("x;y;z;count\n1.500,25;2;3;1.200\n")).fields["count"]
    assert column.tolist() == [1200] and column.dtype == np.int64


def test_pts_blocks_are_read_and_written_back(saved):
    path = saved(BLOCKS, "scans.pts")
    cloud = read_cloud(path)
    assert cloud.points.tolist() == POINTS
    write_cloud(path, cloud)
    assert path.read_text() == BLOCKS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BLOCKS.replace("\n1\n", "\n4\n"), "line 5: the count is 4, and there are 1 rows"),
        ("4" + BLOCKS[1:], "is 4, and there are 2 rows"),
        ("1" + BLOCKS[1:], "is 1, and there are 2 rows"),
    ],
)
def test_each_block_is_counted(saved, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_cloud(saved(text, "scans.pts"))


def test_weights_with_decimal_commas(saved):
    assert read_weights(saved("Gewicht\r\n0,5\r\n1\r\n0,25\r\n")).tolist() == [0.5, 1, 0.25]
    path = saved("1,5\n2,5\n")
    with pytest.raises(ValueError, match="--decimal"):
        read_weights(path)
    assert read_weights(path, decimal=",").tolist() == [1.5, 2.5]
    with pytest.raises(ValueError, match="line 2: '#DIV/0!'"):
        read_weights(saved("weight\n#DIV/0!\n1\n"))


def test_poses_take_the_decimal_mark(saved):
    assert read_pose(saved("1 0 1,250\n0 1 0\n"), decimal=",")[0, 2] == 1.25
    assert read_trajectory(saved("0 1,250 0 0 0 0 0 1\n"), decimal=".").poses[0, 0, 3] == 1250


def test_a_trajectory_is_read_by_its_header(saved):
    found = read_trajectory(saved("QW,QZ,QY,QX,note,Z,Y,X,Time\n0.8,0.6,0,0,ok,3,2,1,7\n"))
    np.testing.assert_array_equal(found.poses, read_trajectory(saved("7 1 2 3 0 0 0.6 0.8\n")).poses)
    assert found.stamps.tolist() == [7]


def test_curve_data_takes_the_decimal_mark_and_any_letter_case():
    text = "TIME;Counts;E\n0;1.031;1\n15;950;2\n"
    with pytest.raises(ValueError, match="decimal ="):
        parse_named_table(text, ["time", "counts"])
    for decimal, first in ((",", 1031), (".", 1.031)):
        names, table = parse_named_table(text, ["time", "counts", "e"], decimal, exact=["e"])
        assert names == ["time", "counts", "E"] and table.numbers(1).tolist() == [first, 950]
    assert parse_named_table("T,t\n1,2\n", ["t"])[0] == ["T", "t"]
