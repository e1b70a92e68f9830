"""Small, valid input for each of our parsers, and what a user does with it."""

import json
import struct
import warnings
from dataclasses import replace

import laspy
import numpy as np
import pyproj

from gpusolve import io
from gpusolve.io.choosing import chosen_rows, conditions
from gpusolve.io.files import named_errors
from gpusolve.io.mesh import triangles_of
from tests.io.test_obj import HOUSE
from tests.io.test_ptx import SITE
from tests.io.test_stl import FACET
from tests.scenes import MOTION

_POINTS = np.random.default_rng(0).uniform(0, 5, (6, 3)).astype(np.float32)
_FIELDS = {
    "intensity": np.arange(6, dtype=np.uint16),
    **dict.fromkeys(("red", "green", "blue"), np.arange(6, dtype=np.uint8)),
    **dict(zip(("nx", "ny", "nz"), np.eye(3, dtype=np.float32)[:, [0, 1, 2] * 2], strict=True)),
    "pair": np.ones((6, 2), np.int16),
}
_PLY = """ply
format {} 1.0
comment a mesh
element vertex 5
property float x
property float y
property double z
element face 2
property list uchar int vertex_indices
element tristrips 1
property list int int vertex_indices
end_header
"""
_PCD = """# .PCD v0.7
VERSION 0.7
FIELDS x y z rgb _ label
SIZE 4 4 4 4 1 2
TYPE F F F U U I
COUNT 1 1 1 1 1 2
WIDTH 2
HEIGHT 2
VIEWPOINT 0 0 0 1 0 0 0
POINTS 4
DATA ascii
0 0 0 255 0 1 2
1 2.5 3 65280 0 1 2
nan nan nan 0 0 1 2
0 0 0 7 0 -1 2
"""
_CORNERS = [(0, 0, 0), (2, 0, 0), (2, 2, 0), (1, 1, 0), (0, 2, 0)]
_LISTS = [(3, 0, 1, 2), (5, 0, 1, 2, 3, 4), (5, 0, 1, 2, -1, 3)]
_ROWS = "1 0 0 0.5\n0 0 -1 2\n0 1 0 3e1\n0 0 0 1\n"
_EDGE = " ".join(map(str, np.eye(6, dtype=int)[np.triu_indices(6)]))
_GRAPH = f"""# scan 0 is "a.ply"
# scan 1 is "b.ply"
VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1
VERTEX_SE3:QUAT 1 1 0.5 0 0 0.6 0 0.8
FIX 0
EDGE_SE3:QUAT 0 1 1 0 0 0 0 0 1 {_EDGE}
"""


def _cloud(path):
    cloud = io.read_cloud(path)
    with named_errors(path):
        triangles_of(cloud), io.check_same_units(cloud, cloud), io.list_scans(path)
    pose = MOTION if cloud.points.shape[1] == 3 else np.eye(3)
    io.write_cloud(path, cloud.moved(pose))


def _graph(path):
    io.write_g2o(path, io.read_g2o(path, repair_information=True))


def _trajectory(path):
    trajectory = io.read_trajectory(path)
    with named_errors(path):
        trajectory.for_scans(["a.ply", "b.ply"])


def _conditions(path):
    cloud = io.CloudFile(_POINTS, _FIELDS | {"label": np.array(list("abcdef")), "seen": np.ones(6, bool)})
    with named_errors(path):
        chosen_rows("source", cloud, conditions("where", path.read_text(errors="replace").split("\n")))


_TYPED = {
    "ascii.ply": (
        _cloud,
        _PLY.format("ascii") + "".join(" ".join(map(str, row)) + "\n" for row in _CORNERS + _LISTS),
    ),
    "big.ply": (
        _cloud,
        _PLY.format("binary_big_endian").encode()
        + struct.pack(">" + "ffd" * 5 + "B3iB5i6i", *(each for row in _CORNERS + _LISTS for each in row)),
    ),
    "ascii.pcd": (_cloud, _PCD),
    "ascii.stl": (_cloud, f"solid a\n{FACET}endsolid\nsolid b\n{FACET}endsolid\n"),
    "house.obj": (_cloud, HOUSE),
    "site.ptx": (_cloud, SITE),
    "bare.xyz": (_cloud, "# a title\n0.5 1 2 0 0 1\n3 4.25 5 0 0.6 0.8\n-6 7 8e1 1 0 0\n"),
    "named.csv": (
        _cloud,
        'Survey 2024\nid;X [m];Y [m];Z [m];note\n007;1.234,5;2,5;3;"a; b"\n008;4;5,25;;c\n',
    ),
    "commas.csv": (_cloud, 'x,y,z,n\nm,m,m,\n1.5,2,3,"1,234"\n4,5,NA,7\n'),
    "blocks.pts": (_cloud, "2\n1.5 2 3 -7 1 2 3\n4 5 6 9 4 5 6\n1\n7 8 9 0 7 8 9\n"),
    "plane.g2o": (_graph, "VERTEX_SE2 0 0 0 0\nFIX 0 # held\nEDGE_SE2 0 1 1 0 0.5 11 2 3 22 4 33\n"),
    "space.g2o": (_graph, _GRAPH),
    "a.bal": (io.read_bal, "1 2 2\n0 0 1.5 2\n0 1 3 4\n" + "0.5\n" * 15),
    "pose.txt": (io.read_pose, _ROWS),
    "pose.json": (io.read_pose, json.dumps({"T_target_source": np.eye(3).tolist()})),
    "covariance.json": (io.read_covariance, json.dumps({"success": True, "covariance": np.eye(4).tolist()})),
    "deviations.csv": (io.read_deviations, "x,y,yaw\n0.1,inf,2\n"),
    "weights.txt": (io.read_weights, "weight\n0,5\n1\n0,25\n"),
    "poses.tum": (_trajectory, "# timestamp tx ty tz qx qy qz qw\n0 1 2 3 0 0 0 1\n1 4 5 6 0.6 0 0 0.8\n"),
    "poses.txt": (_trajectory, "1 0 0 0.5 0 0 -1 2 0 1 0 3\n" * 2),
    "matrices.txt": (_trajectory, _ROWS * 2),
    "poses.g2o": (_trajectory, _GRAPH),
    "poses.json": (
        _trajectory,
        json.dumps({"names": ["a", "b"], "T_world_scan": [np.eye(3).tolist(), None]}),
    ),
    "where.txt": (_conditions, "intensity=1,2,3\nz<=4.5e1\nlabel!='a'\nseen\nRed>0"),
}
_WRITTEN = (
    "new.ply",
    "new.pcd",
    "new.stl",
    "new.bin",
    "new.npy",
    "new.laz",
    "packed.pcd",
    "keys.las",
    "wkt.las",
)
NAMES = [*_TYPED, *_WRITTEN]


def _write_las(path, version):
    header = laspy.LasHeader(version=version, point_format=1 if version < "1.4" else 6)
    header.add_extra_dim(laspy.ExtraBytesParams("range", "u2", scales=[0.5], offsets=[0]))
    header.add_crs(pyproj.CRS(2263))
    las = laspy.LasData(header)
    if version < "1.4":  # with keys for the unit and for heights
        keys = [(1, 1, 0, 5), (1024, 0, 1, 1), (3072, 0, 1, 2263), (3076, 0, 1, 9001), (4096, 0, 1, 5703)]
        header.vlrs[1:] = [
            laspy.VLR("LASF_Projection", 34735, "", np.uint16([*keys, (4099, 0, 1, 9002)]).tobytes())
        ]
    else:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("own", 1, "", b"data")])
    las.xyz = _POINTS
    las.write(path)


def sample(path):
    """What to do with the file of this name, and its valid contents."""
    if path.name in _TYPED:
        use, content = _TYPED[path.name]
        return use, content.encode() if isinstance(content, str) else content
    cloud = io.CloudFile(_POINTS, _FIELDS, {"face": {"vertex_indices": np.arange(6).reshape(2, 3)}})
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if path.suffix == ".las":
            _write_las(path, "1.2" if path.stem == "keys" else "1.4")
        else:
            io.write_cloud(path, cloud)
    if path.stem == "packed":
        cloud = io.read_cloud(path)
        io.write_cloud(path, replace(cloud, layout=replace(cloud.layout, encoding="binary_compressed")))
    return _cloud, path.read_bytes()
