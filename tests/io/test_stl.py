from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from gpusolve.io import CloudFile, read_cloud, write_cloud
from gpusolve.io.mesh import triangles_of

BALL = trimesh.creation.icosphere(1)
TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_rotvec([0.3, -0.2, 1.1]).as_matrix()
FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "part.stl"


def corners(cloud):
    return cloud.points[triangles_of(cloud)]


def normals(cloud):
    return np.column_stack([cloud.elements["face"][name] for name in ("nx", "ny", "nz")])


@pytest.mark.parametrize("kind", ["stl", "stl_ascii"])
def test_reads_and_writes_as_trimesh_does(path, kind):
    BALL.export(path, kind)
    cloud = read_cloud(path)
    np.testing.assert_array_equal(corners(cloud), trimesh.load(path, process=False).triangles)
    assert len(cloud.points) == len(BALL.vertices)
    write_cloud(path, cloud.moved(TURN))
    assert path.read_bytes().startswith(b"solid") == (kind == "stl_ascii")
    theirs = trimesh.load(path)
    assert theirs.is_watertight
    np.testing.assert_allclose(theirs.triangles, BALL.triangles @ TURN[:3, :3].T, atol=1e-6)
    np.testing.assert_allclose(normals(read_cloud(path)), BALL.face_normals @ TURN[:3, :3].T, atol=1e-6)


def test_a_binary_file_that_starts_with_solid_is_written_back_whole(path):
    content = bytearray(BALL.export(file_type="stl"))
    content[:80] = b"solid bracket COLOR=\xff\x00\x10\xff".ljust(80)
    content[132:134] = b"\x1f\x80"
    path.write_bytes(content)
    cloud = read_cloud(path)
    assert cloud.elements["face"]["attribute"][:2].tolist() == [0x801F, 0]
    write_cloud(path, cloud)
    assert path.read_bytes()[:84] == content[:84]
    back = read_cloud(path)
    np.testing.assert_array_equal(corners(back), corners(cloud))
    np.testing.assert_equal(back.elements, cloud.elements)
    path.write_bytes(content[:-60])
    with pytest.raises(ValueError, match=r"declares 80 triangles.*after 78"):
        read_cloud(path)


def test_solids_keep_their_names_in_any_encoding(path):
    text = f"solid Geh\xe4use 1\n{FACET}endsolid\n\nSOLID lid\n{FACET.upper() * 2}ENDSOLID lid"
    path.write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    write_cloud(path, read_cloud(path))
    assert path.read_bytes().startswith(b"solid Geh\xe4use 1\n") and b"\nsolid lid\n" in path.read_bytes()
    assert read_cloud(path).elements["face"]["solid"].tolist() == [0, 1, 1]


def test_map_coordinates_are_written_as_text(path):
    BALL.export(path)
    pose = TURN.copy()
    pose[:3, 3] = 5e5, 5.4e6, 300
    moved = read_cloud(path).moved(pose)
    write_cloud(path, moved)
    np.testing.assert_array_equal(trimesh.load(path, process=False).triangles, corners(moved))


def test_polygons_are_cut_and_what_is_lost_is_named(path):
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [7, 7, 7]], float)
    face = {"vertex_indices": np.array([[0, 1, 2, 3]]), "quality": np.ones(1)}
    cloud = CloudFile(points, {"red": np.zeros(5)}, {"face": face})
    with pytest.warns(UserWarning, match="'red', 'face quality', 'points on no face'"):
        write_cloud(path, cloud)
    assert normals(read_cloud(path)).tolist() == [[0, 0, 1]] * 2
    with pytest.raises(ValueError, match=r"only triangles.*\.ply"):
        write_cloud(path, replace(cloud, elements={}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"solid\n{FACET}", "ends before 'endsolid'"),
        (f"solid\n{FACET.replace('1 0 0', '1,5 0 0')}endsolid", "line 5: expected a number.*'1,5'"),
        (f"solid\n{FACET.replace('endloop', 'vertex 1 1 0 endloop')}endsolid", "line 7: expected 'endloop'"),
        (f"solid\n{FACET}facet normal\nendsolid", "line 10: the last facet"),
        (f"solid\n{FACET}endsolid\n{FACET}", "line 10.*follows"),
        ("solid\nendsolid", "no triangles"),
        ("hello", "no STL"),
    ],
)
def test_damage_is_named(path, text, cause):
    path.write_text(text)
    with pytest.raises(ValueError, match=rf"part\.stl: .*{cause}"):
        read_cloud(path)
