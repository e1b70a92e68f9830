import numpy as np
import pytest

from gpusolve.io import read_cloud, write_cloud

POINTS = [[1.5, -2.25, 3], [4, 5.5, -0.001]]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "scan.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_cloud(tmp_path / "scan.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n4 5.5 -1e-3",
        "  1.5 \t -2.25   3 \n\n 4 +5.5 -.001\n\n",
        "Hall 12\n1.5 -2.25 3\n4 5.5 -0.001\n\u2003\n",
        "1.5 , -2.25 , 3\n4 , 5.5 , -0.001\n",
        "1.5,-2.25,3,\n4,5.5,-0.001,\n,,,\n",
        "1.5\t-2.25\t3\r4\t5.5\t-0.001\r",
        "\ufeffX;Y;Z\r\n1,5;-2,25;3\r\n4;5,5;-0,001\r\n",
        "sep=;\nx;y;z;\n1,500;-2,250;3,000;\n4,000;5,500;-0,001;\n",
        "1,5 -2,25 3\n4 5,5 -0,001\n",
        '"x","y","z"\n"1,5","-2,25","3"\n"4","5,5","-0,001"\n',
        "2024-05-01\n1 of three\nx y z\n1.5 -2.25 3\n4 5.5 -0.001\n",
        "2024 survey\n01.05.2024\n2 points\n1.5 -2.25 3\n4 5.5 -0.001\n",
        "z,x,y\n3,1.5,-2.25\n-0.001,4,5.5\n",
        "# y x z\n-2.25,1.5,3\n# a remark\n5.5,4,-0.001\n",
        "# columns: y x z\n-2.25 1.5 3\n5.5 4 -0.001\n",
        "//X,Y,Z\n2\n1.5,-2.25,3\n4,5.5,-0.001\n",
        "Survey of hall 12 on 3 May\n\nX [m] Y [m] Z [m]\n1.5 -2.25 3\n4 5.5 -0.001\n",
        "Northing (m),Easting (m),Elevation (m)\n-2.25,1.5,3\n5.5,4,-0.001\n",
        '"Points:0","Points:1","Points:2"\n1.5,-2.25,3\n4,5.5,-0.001\n',
        "% x and y are in metres\n2\n1.5 -2.25 3\n4 5.5 -0.001\n",
    ],
)
def test_spellings_of_the_same_points(read, text):
    cloud = read(text)
    assert cloud.points.tolist() == POINTS
    assert cloud.points.dtype == np.float64 and not cloud.fields


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n\n4 5\n7 8 9\n", "line 3: '4 5' has 2 values"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1: '1 2' has 2 values"),
        ("1 2.O 3\n4 5 6\n", "line 1: '2.O' in column 2"),
        ("#N/A,2,3\n#REF!,5,6\n", "line 2: '#REF!'"),
        ("1 2 3\n4 5 6\nEnd of data\n", "line 3: 'End'"),
        ("x,y,z\na,b,c\n1,2,3\n", "line 2"),
        ("lat,lon,alt\n48.1,11.5,520\n", "line 1.*names x, y and z"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: there are 6 values"),
        ("1,234 2,345 3,456\n", "line 1.*thousands"),
        ("1,5;2,5;3,5\n1.234;2,5;3,5\n", "line 2: '1.234'"),
        ("1 0.5 0.1 0.2\n2 0.6 0.3 0.1\n5 0.7 0.1 0.9\n", "line 1.*point numbers"),
        ("0,1,2\n0.5,0.6,0.7\n0.1,0.2,0.3\n", "line 1.*column numbers"),
        ("3\n1 2 3\n4 5 6\n", "count above the data is 3, and there are 2"),
        ("x,y,z,a,a\n1,2,3,4,5\n", "'a' is used 2 times"),
        ("X (m),X (ft),y,z\n1,2,3,4\n", "could be x"),
        ('x,y,z,note\n1,2,3,"open\n4,5,6,b\n', "line 2: a quotation mark"),
        (b"x,y,z,note\n1,2,3,caf\xe9\n", "line 2.*UTF-8"),
        ("1,5, 2,5, 3,5\n", "line 1: commas seem to separate both"),
        ("1 2 3\nx y z\n4 5 6\n", "line 2"),
        ("x,y,z\n", "no rows"),
        ("1.5\n2.5\n", "one column"),
        (("0.5 " * 40 + "\n") * 3, "Transpose"),
    ],
)
def test_damage_and_ambiguity_are_named(read, text, cause):
    with pytest.raises(ValueError, match=rf"scan\.txt: .*{cause}"):
        read(text)


def test_missing_values_keep_their_rows(read):
    points = read("x,y,z\nNA,NA,NA\n1,,3\nnan,inf,6\n").points
    np.testing.assert_array_equal(points, [[np.nan] * 3, [1, np.nan, 3], [np.nan, np.inf, 6]])


def test_a_row_of_empty_cells_is_skipped_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 2"):
        assert read("1.5,-2.25,3\n,,\n4,5.5,-0.001\n").points.tolist() == POINTS


def test_one_odd_row_among_many_decides_a_column(read):
    rows = ["1,2,3,4"] * 1000
    rows[501] = "1,2.5,3,tree"
    cloud = read("\n".join(rows))
    assert cloud.points[501].tolist() == [1, 2.5, 3]
    assert cloud.fields["column_4"][500:502].tolist() == ["4", "tree"]


@pytest.mark.parametrize(
    "text",
    [
        '# hall 12\nid,Y,X,Z,stamp,note\n007,1.5,2.5,3.5,1700000000123456789,"oak, old"\n',
        "1.5\t2.5\t3.5\t255\t0.25\n",
        "# x y z red\n1.5 2.5 3.5 255\n",
    ],
)
def test_a_file_is_written_back_as_it_was(read, tmp_path, text):
    write_cloud(tmp_path / "copy.txt", read(text))
    assert (tmp_path / "copy.txt").read_text() == text


def test_unnamed_unit_vectors_are_normals_and_colours_are_not(read):
    cloud = read("0.5 1 2 255 0 0 0.6 0 0.8\n1.5 1 2 0 255 0 0 -1 0\n")
    assert cloud.normals.tolist() == [[0.6, 0, 0.8], [0, -1, 0]]
    assert read("0.5 1 2 1.0 0.0 0.0\n1.5 1 2 0.0 1.0 0.0\n").normals is None


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("formats/pdal/test.pts", {"skiprows": 1}),
        ("formats/pdal/utm17_1.txt", {"skiprows": 1, "delimiter": ","}),
        ("formats/trimesh/points_cloudcompare.xyz", {}),
        ("scan_2d/2D_oneBox.csv", {"delimiter": ","}),
        ("scan_2d/2D_twoBoxes.csv", {}),
    ],
)
def test_real_files(data, tmp_path, name, options):
    cloud = read_cloud(data / name)
    expected = np.loadtxt(data / name, **options)
    np.testing.assert_array_equal(np.column_stack([cloud.points, *cloud.fields.values()]), expected)
    copy = tmp_path / (data / name).name
    write_cloud(copy, cloud)
    np.testing.assert_equal(read_cloud(copy).columns(), cloud.columns())


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd_line", ["", "# a remark", " ", "1,2,3,0.5", "1,2,3,oak", "1,2,,4"])
def test_a_large_file_reads_as_a_small_one(read, monkeypatch, ending, odd_line):
    rows = [f"{row}.25,{row}.5,-0.125,{row % 7}" for row in range(5000)]
    text = ending.join(["\ufeffHall 12", "", "y,x,z,class", *rows[:4001], odd_line, *rows[4001:]])
    small = read(text)
    monkeypatch.setattr("gpusolve.io.text.plain._LARGE_BYTES", 100_000)
    large = read(text)
    np.testing.assert_equal(large.columns(), small.columns())
    assert large.layout == small.layout and large.fields["class"].dtype == small.fields["class"].dtype


def test_damage_in_a_large_file_is_named(read):
    rows = "1000.25 2000.5 3000.125\n" * 50_000
    with pytest.raises(ValueError, match="line 50001: '1 2' has 2 values"):
        read(rows + "1 2\n")
    with pytest.raises(ValueError, match="is 50001, and there are 50000"):
        read("50001\n" + rows)
