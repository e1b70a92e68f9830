from dataclasses import replace

import numpy as np
import pytest
import trimesh

from gpusolve.io import CloudFile, read_cloud, write_cloud
from gpusolve.io.mesh import triangles_of

QUARTER_TURN = np.array([[1, 0, 0, 5e5], [0, 0, -1, 5.4e6], [0, 1, 0, 0], [0, 0, 0, 1]])
HOUSE = """\
# Haus Müller
mtllib house parts.mtl
o house
v 0.0 0.0 0.0 0.123456 0.5 1.0
v 1.0 0.0 0.0 0.0 0.0 0.0
v 1.0 1.0 0.0 0.0 0.0 0.0
v 0.0 1.0 0.0 0.0 0.0 0.0
vt 0.25 0.5
vt 0.75 0.5
vn 0.0 0.0 1.0
g floor
usemtl oak
s off
f 1/1/1 2/2/1 3/2/1 4/1/1
v 0.5 0.5 1.0
g roof top
f 1//1 2//1 5//1
usemtl slate
f 2/1 3/2 5/2
f 3 4 5
l -1 -2
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "house.obj"


@pytest.fixture
def read(path):
    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_cloud(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_file_is_written_back_as_it_was(read, path, encoding):
    write_cloud(path, read(HOUSE, encoding))
    assert path.read_bytes() == HOUSE.encode(encoding)


def test_tables_and_labels(read):
    cloud = read(HOUSE)
    face = cloud.elements["face"]
    assert triangles_of(cloud).tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 4], [1, 2, 4], [2, 3, 4]]
    assert [row.tolist() for row in face["normal_indices"]] == [[0] * 4, [0] * 3, [-1] * 3, [-1] * 3]
    assert face["material"].tolist() == ["oak", "oak", "slate", "slate"]
    assert face["group"].tolist() == ["floor"] + ["roof top"] * 3
    assert cloud.fields["red"].tolist() == [31, 0, 0, 0, 255] and cloud.fields["red"].dtype == np.uint8


def test_moving_changes_only_points_and_normals(read, path):
    write_cloud(path, read(HOUSE).moved(QUARTER_TURN))
    changed = [
        new for old, new in zip(HOUSE.split("\n"), path.read_text().split("\n"), strict=True) if old != new
    ]
    assert len(changed) == 6 and changed[-2:] == ["vn 0.0 -1.0 0.0", "v 500000.5 5399999.0 0.5"]


@pytest.mark.parametrize(
    "text",
    [
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\nv 0 0 1\nf -4 2 -1",
        "\ufeff  v\t0 0 0 # a\r\n\r\nv 1 0 0\r\nv 0 1 0\r\nv 0 0 1e0\r\nf 1 2 3 # base\r\nf\t1/ 2/ 4/\r\n",
        "# from C:\\scans\\\nv 0 0 0\nv 1 0 \\\n 0\nv 0 1 0\nv 0 0 1\nf 1 \\\n2 \\\n3\nf 1// 2// 4//",
        "f 1 2 3\nf 1 2 4\nv 0 0 0 1\nv 1 0 0\nv 0 1 0\nv 0 0 1",
    ],
)
def test_spellings_of_the_same_mesh(read, text):
    cloud = read(text)
    assert cloud.points.tolist() == [[0, 0, 0], *np.eye(3).tolist()]
    assert triangles_of(cloud).tolist() == [[0, 1, 2], [0, 1, 3]]


def test_reads_and_writes_as_trimesh_does(path):
    ball = trimesh.creation.icosphere(5)  # more than one batch of lines
    ball.visual.vertex_colors = colours = np.random.default_rng(0).integers(0, 256, (len(ball.vertices), 3))
    ball.export(path, include_normals=True)
    cloud = read_cloud(path)
    np.testing.assert_array_equal(triangles_of(cloud), ball.faces)
    np.testing.assert_allclose(cloud.normals, ball.vertex_normals, atol=1e-7)
    write_cloud(path, CloudFile(cloud.points, cloud.fields, cloud.elements).moved(QUARTER_TURN))
    theirs = trimesh.load(path, process=False)
    np.testing.assert_allclose(
        theirs.triangles, ball.apply_transform(QUARTER_TURN).triangles, atol=1e-7, rtol=0
    )
    np.testing.assert_allclose(theirs.vertex_normals, ball.vertex_normals, atol=1e-6)
    np.testing.assert_array_equal(theirs.visual.vertex_colors[:, :3], colours)


def test_an_edited_mesh_keeps_its_labels_and_names_what_it_loses(read, path):
    cloud = read(HOUSE)
    face = {name: column[[3, 0]] for name, column in cloud.elements["face"].items()}
    with pytest.warns(UserWarning, match="'l lines', 's lines'"):
        write_cloud(path, replace(cloud, elements=cloud.elements | {"face": face}))
    assert "mtllib house parts.mtl\n" in path.read_text()
    assert read_cloud(path).elements["face"]["material"].tolist() == ["slate", "oak"]


def test_textures_and_normals_survive_a_visit_to_ply(read, path):
    with pytest.warns(UserWarning, match="'object', 'group', 'material'"):
        write_cloud(path.with_suffix(".ply"), read(HOUSE))
    write_cloud(path, read_cloud(path.with_suffix(".ply")))
    for keyword in ("vt ", "vn ", "f "):
        ours, theirs = (
            [line for line in text.split("\n") if line.startswith(keyword)]
            for text in (path.read_text(), HOUSE)
        )
        assert ours == theirs


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("f 1 2 4", "point 4, and there are 3"),
        ("f 1//1 2//1 3//1", "normal 1, and there are 0"),
        ("f -1 -2 -4", "counts back"),
        ("f 0 1 2", "count from 1"),
        ("f 1 2", "three or more"),
        ("f 1/1/1/1 2 3", "not a face"),
        ("f 1 2 3.5", "not a face"),
        ("v 1 2", "not 2"),
        ("v 1,5 2 3", "decimal points"),
        ("1 2 3", "not a statement"),
    ],
)
def test_damage_is_named(read, line, cause):
    with pytest.raises(ValueError, match=rf"house\.obj: line 5: .*{cause}"):
        read(f"v 0 0 0\nv 1 0 0\nv 0 1 0\n\n{line}\nf 1 2 3\n")
