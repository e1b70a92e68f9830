import gzip
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpusolve.io import GraphFile, read_g2o, write_g2o
from tests.graphs import REFERENCE_COSTS

PLANAR = """\
VERTEX_SE2 0 0 0 0
VERTEX_SE2 1 1.0 0.10 0.5
VERTEX_SE2 2 2 0.3 -1e-1
EDGE_SE2 0 1 1.00 0 0.5 11 2 3 22 4 33
EDGE_SE2 2 1 -1 0 0 1 0 0 1 0 1
"""
IDENTITY_6 = " ".join(map(str, np.eye(6)[np.triu_indices(6)]))
MEMBERS = ("ids", "poses", "edges", "measurements", "information", "fixed")


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "graph.g2o").write_bytes(text.encode())
        return read_g2o(tmp_path / "graph.g2o", **options)

    return read_text


@pytest.fixture
def written(tmp_path):
    def write(graph, **changes):
        write_g2o(tmp_path / "out.g2o", replace(graph, **changes))
        return (tmp_path / "out.g2o").read_text(encoding="utf-8")

    return write


def assert_same(graph, expected):
    for name in MEMBERS:
        np.testing.assert_array_equal(getattr(graph, name), getattr(expected, name), strict=True)


def test_a_planar_graph(read):
    graph = read(PLANAR)
    assert graph.poses.tolist() == [[0, 0, 0], [1, 0.1, 0.5], [2, 0.3, -0.1]]
    assert graph.edges.tolist() == [[0, 1], [2, 1]] and graph.edge_lines.tolist() == [4, 5]
    assert graph.measurements.tolist() == [[1, 0, 0.5], [-1, 0, 0]]
    assert graph.information[0].tolist() == [[11, 2, 3], [2, 22, 4], [3, 4, 33]]
    assert not graph.fixed.any()


def test_quaternions_have_w_last_in_the_file_and_first_in_memory(read, written):
    triangle = [(900 if i == j else 0) + 10 * i + j for i in range(1, 7) for j in range(i, 7)]
    vertex = "VERTEX_SE3:QUAT 4 1.0 2.0 3.0 0.1 0.2 0.3 0.9\n"
    edge = f"EDGE_SE3:QUAT 4 9 4.0 5.0 6.0 0.4 0.5 0.6 0.7 {' '.join(f'{each}.0' for each in triangle)}\n"
    graph = read(vertex + edge)
    assert graph.poses[0].tolist() == [1, 2, 3, 0.9, 0.1, 0.2, 0.3]
    assert graph.measurements.tolist() == [[4, 5, 6, 0.7, 0.4, 0.5, 0.6]]
    assert graph.information[0, 3].tolist() == [14, 24, 34, 944, 45, 46]
    assert written(graph, text="") == vertex + edge


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "   ").replace("\n", " \n\t"),
        lambda text: text.replace("\n", "\n\n \n"),
        lambda text: "# café\n" + text.replace("\n", " # FIX 1\n  #EDGE_SE2 0\n"),
        lambda text: text.rstrip(),
        lambda text: "\n".join(text.splitlines()[i] for i in (3, 2, 0, 4, 1)),
    ],
)
def test_g2_the_layout_does_not_matter(read, change):
    assert_same(read(change(PLANAR)), read(PLANAR))


def test_g2_ids_are_exact_and_missing_vertices_are_added_above_their_first_use(read, written):
    big = 2**62
    records = f"FIX {big + 1}\nEDGE_SE2 {big + 1} 7 1 0 0 1 0 0 1 0 1\nEDGE_SE2 7 {big} 1 0 0 1 0 0 1 0 1\n"
    graph = read("# title\n" + records)
    assert graph.ids.tolist() == [7, big, big + 1] and graph.edges.tolist() == [[2, 0], [0, 1]]
    assert np.isnan(graph.poses).all() and graph.fixed.tolist() == [False, False, True]
    vertices = "".join(f"VERTEX_SE2 {each} 1.0 1.0 1.0\n" for each in (7, big, big + 1))
    assert written(graph, poses=np.ones((3, 3))) == "# title\n" + vertices + records


@pytest.mark.parametrize("fix", ["FIX 2 0\n", "FIX 0\nFIX 2\n", "FIX\t0 2 2 # ends\n"])
def test_g2_fix(read, fix):
    assert read(fix + PLANAR).fixed.tolist() == read(PLANAR + fix).fixed.tolist() == [True, False, True]


def test_only_lines_whose_values_changed_are_written_anew(read, written):
    text = "# é\n\nVERTEX_SE2 5 1 1 1  # lone\n" + PLANAR + "FIX  0 1\n# end\n"
    graph = read(text)
    assert written(graph) == text
    graph.poses[3] = [1 / 3, 2, 3]
    graph.information[1, 0, 0] = 7
    text = text.replace("5 1 1 1  #", f"5 {1 / 3} 2.0 3.0 #")
    text = text.replace("2 1 -1 0 0 1 0 0 1 0 1", "2 1 -1.0 0.0 0.0 7.0 0.0 0.0 1.0 0.0 1.0")
    assert written(graph) == text


@pytest.mark.parametrize(
    "changes",
    [
        lambda graph: {"fixed": ~graph.fixed},
        lambda graph: {"ids": graph.ids + 10},
        lambda graph: {"edges": graph.edges[::-1]},
        lambda graph: {"poses": graph.poses * [[1], [np.nan], [1]]},
        lambda graph: {name: getattr(graph, name)[1:] for name in ("edges", "measurements", "information")},
    ],
)
def test_any_change_is_written_and_comments_stay(read, written, changes):
    graph = read("# top\n" + PLANAR + "FIX 0 # origin\n")
    text = written(graph, **changes(graph))
    assert_same(read(text), replace(graph, **changes(graph)))
    assert "# top\n" in text and "# origin\n" in text


@st.composite
def graphs(draw):
    size, tangent = draw(st.sampled_from([(3, 3), (7, 6)]))
    ids = np.sort(draw(arrays(np.int64, st.integers(2, 5), unique=True)))
    numbers = st.floats(-1e300, 1e300)
    poses, measurements = draw(arrays(float, (2, len(ids), size), elements=numbers))
    poses[:, 3:4] = measurements[:, 3:4] = 0.7
    poses[draw(arrays(bool, len(ids)))] = np.nan
    roots = draw(arrays(float, (len(ids), tangent, 2), elements=st.floats(-1e6, 1e6, width=32)))
    information = (roots[:, :, None] * roots[:, None]).sum(axis=3)
    edges = np.column_stack([np.arange(len(ids)), np.roll(np.arange(len(ids)), 1)])
    return GraphFile(ids, poses, edges, measurements, information, draw(arrays(bool, len(ids))))


@given(graphs(), st.sampled_from(["a.g2o", "a.g2o.gz", "a.G2O.BZ2"]))
def test_every_bit_comes_back(tmp_path_factory, graph, name):
    path = tmp_path_factory.mktemp("graph") / name
    write_g2o(path, graph)
    assert_same(read_g2o(path), graph)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("VERTEX_SE2 3 0 0", "expected 4 values .id x y heading., and found 3"),
        ("VERTEX_SE2 3 0 0 0 0", "expected 4 values.*found 5"),
        ("EDGE_SE2 0 2 1 0 0 1 0 0 1 0", "expected 11 values.*found 10"),
        ("EDGE_SE2 0 2 1 0 0 1 0 0 0 1 0 0 0 1", "expected 11 values.*found 14"),
        ("EDGE_SE2", "EDGE_SE2 has no values"),
        ("FIX # nothing", "FIX has no values"),
        ("VERTEX_XY 3 0 0", "unknown tag 'VERTEX_XY'"),
        ("3 0 0 0", "unknown tag '3'"),
        ("VERTEX_SE2 1 0 0 0", "id 1 is repeated: line 4"),
        ("VERTEX_SE2 3.5 0 0 0", "'3.5' is not a whole number"),
        (f"VERTEX_SE2 {2**63} 0 0 0", "is not a whole number below 2.63"),
        ("VERTEX_SE2 3 nan 0 0", "'nan' is not a finite number"),
        ("VERTEX_SE2 3 0 0,5 0", "'0,5' is not a finite number. Write decimal points"),
        ("EDGE_SE2 0 2 1 0 0 1 0 0 1 0 1e999", "'1e999' is not a finite number"),
        ("EDGE_SE2 2 2 1 0 0 1 0 0 1 0 1", "joins pose 2 to itself"),
        ("EDGE_SE2 0 2 1 0 0 1 2 0 1 0 1", "negative eigenvalue.*--repair-information.*repair_information"),
        ("EDGE_SE2 0 2 1 0 0 1e8 0 0 1e8 0 -1", "negative eigenvalue"),
        ("EDGE_SE2 0 2 1 0 0 0 1 0 0 0 1", "negative eigenvalue"),
        ("VERTEX_SE3:QUAT 3 0 0 0 0 0 0 1", "VERTEX_SE3:QUAT cannot follow the 2D lines"),
        ("FIX 0 8", "FIX names id 8"),
        ("FIX 0 first", "'first' is not a whole number"),
    ],
)
def test_g3_a_bad_line_is_named(read, line, cause):
    with pytest.raises(ValueError, match=rf"graph\.g2o: line 8: .*{cause}"):
        read(f"# comment\n\n{PLANAR}{line}\nEDGE_SE2 0 2 1 0 0 1 0 0 1 0 1\n")


@pytest.mark.parametrize(
    "line", ["VERTEX_SE3:QUAT 1 1 2 3 0 0 0 0", f"EDGE_SE3:QUAT 0 1 1 2 3 0 0 0 0 {IDENTITY_6}"]
)
def test_a_zero_quaternion_is_named(read, line):
    with pytest.raises(ValueError, match="line 2: the quaternion is zero"):
        read(f"VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1\n{line}\n")


def test_lines_are_counted_across_megabytes(read):
    text = "".join(f"EDGE_SE2 {i} {i + 1} 1 0 0 1 0 0 1 0 1\n\n# {'.' * 200}\n" for i in range(12_000))
    assert read(text).edge_lines.tolist() == list(range(1, 36_000, 3))
    with pytest.raises(ValueError, match="line 33001: 'x'"):
        read(text.replace("11000 11001 1", "11000 11001 x"))


def test_singular_information_is_legal_even_with_six_digits(read):
    roots = np.random.default_rng(0).normal(size=(500, 6, 3)) * np.logspace(-2, 3, 6)[:, None]
    roots[0], roots[1, 2] = 0, 0
    triangles = (roots @ roots.mT)[:, *np.triu_indices(6)]
    lines = [f"EDGE_SE3:QUAT 0 1 0 0 0 0 0 0 1 {' '.join(f'{x:.6g}' for x in row)}\n" for row in triangles]
    graph = read("".join(lines))
    np.testing.assert_allclose(graph.information, roots @ roots.mT, rtol=1e-5)


def test_g3_repair_changes_only_the_indefinite_matrices(read, written):
    with pytest.warns(UserWarning, match="line 6: .* and so do 1 more"):
        graph = read(PLANAR + "EDGE_SE2 0 2 1 0 0 1 2 0 1 0 5\n" * 2, repair_information=True)
    np.testing.assert_allclose(graph.information[2], [[1.5, 1.5, 0], [1.5, 1.5, 0], [0, 0, 5]], atol=1e-14)
    assert written(graph).startswith(PLANAR)
    assert_same(read(written(graph)), graph)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"poses": np.zeros((3, 4))}, "poses must be"),
        ({"poses": np.zeros((2, 3))}, "poses must be"),
        ({"poses": np.diag([1, np.nan, 1])}, r"poses\[1\] is not finite"),
        ({"ids": [0.5, 1, 2]}, "ids must be"),
        ({"ids": [0, 1, 1]}, "ids must all differ"),
        ({"edges": [[0, 1], [1, 3]]}, r"edges\[1\] is outside 0 to 2"),
        ({"edges": [[0, 1], [1, 1]]}, r"edges\[1\] joins a pose to itself"),
        ({"measurements": np.full((2, 3), np.inf)}, r"measurements\[0\] is not finite"),
        ({"information": np.eye(3)}, "information must be"),
        ({"fixed": [0]}, "fixed must be"),
    ],
)
def test_a_graph_that_could_not_be_read_back_is_not_written(read, written, tmp_path, changes, cause):
    with pytest.raises(ValueError, match=rf"out\.g2o: {cause}"):
        written(read(PLANAR), **changes)
    assert not (tmp_path / "out.g2o").exists()


@pytest.mark.parametrize("name", REFERENCE_COSTS)
def test_public_graphs_come_back_byte_for_byte(data, tmp_path, name):
    path = data / "pose_graphs" / f"{name}.g2o.gz"
    write_g2o(tmp_path / "copy.g2o", read_g2o(path))
    assert (tmp_path / "copy.g2o").read_bytes() == gzip.decompress(path.read_bytes())
