import numpy as np
import pytest

import gpusolve as gs
from tests import bundles, graphs

GRAPH, BUNDLE = graphs.ring(3), bundles.bundle()


def changed(array, where, value):
    copy = array.copy()
    copy[where] = value
    return copy


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"poses": GRAPH.poses[:, :3]}, r"poses must have shape \(n, 7\)"),
        ({"poses": GRAPH.poses[:150]}, r"edges\[149\] is out of range: poses has rows 0 to 149"),
        ({"poses": changed(GRAPH.poses, (4, 1), np.nan)}, r"poses: row 4 holds NaN"),
        ({"poses": changed(GRAPH.poses, 4, np.inf)}, r"poses: row 4 holds NaN"),
        ({"poses": changed(GRAPH.poses, 4, 0)}, r"poses.*4"),
        ({"poses": "graph.g2o"}, "poses must hold real numbers"),
        ({"poses": None, "fixed": [3, 8]}, r"poses\[3\] is one of several fixed"),
        ({"poses": None, "start": "given"}, r"poses\[0\] is missing"),
        ({"poses": None, "edges": changed(GRAPH.edges, (5, 1), 2**62)}, r"edges\[5\] is out of range"),
        ({"edges": GRAPH.edges.T}, r"edges must have shape \(219, 2\)"),
        ({"edges": GRAPH.edges + 0.5}, "edges must hold integers"),
        ({"edges": [[0, 1], [2]]}, "edges is not a rectangular array"),
        ({"edges": changed(GRAPH.edges, (7, 0), -1)}, r"edges\[7\] is out of range"),
        ({"edges": changed(GRAPH.edges, 7, 3)}, r"edges\[7\] joins a pose to itself"),
        ({"measurements": GRAPH.measurements[:, :6]}, "measurements must have a row for each edge"),
        ({"measurements": GRAPH.measurements[:0]}, "measurements must have a row for each edge"),
        ({"measurements": changed(GRAPH.measurements, 9, np.nan)}, r"measurements: row 9 holds NaN"),
        ({"measurements": changed(GRAPH.measurements, 9, 0)}, r"measurements.*9"),
        ({"information": GRAPH.information[1:]}, r"information must have shape \(219, 6, 6\)"),
        ({"information": np.eye(3)}, r"information must have shape \(6, 6\)"),
        ({"information": changed(GRAPH.information, (11, 2, 2), -1)}, "information.*11"),
        ({"information": changed(GRAPH.information, (11, 2, 2), np.nan), "robust": True}, "information.*11"),
        ({"fixed": [200]}, r"fixed\[0\] is out of range"),
        ({"fixed": [True, False]}, r"fixed must have shape \(200,\)"),
        ({"trusted": [0]}, "trusted has no effect"),
        ({"trusted": [219], "robust": True}, r"trusted\[0\] is out of range"),
        ({"start": "odometry"}, "Unknown start"),
        ({"precision": "half"}, "precision"),
    ],
)
def test_a_bad_graph_names_its_argument(arguments, message):
    valid = dict(zip(GRAPH._fields, GRAPH.arrays, strict=False))
    with pytest.raises(ValueError, match=message):
        gs.solve_pose_graph(**valid | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cameras": BUNDLE.cameras[:, :6]}, r"cameras must have shape \(n, 9\)"),
        ({"cameras": changed(BUNDLE.cameras, (3, 6), np.nan)}, r"cameras\[3\] is not finite"),
        ({"points": BUNDLE.points.T}, r"points must have shape \(n, 3\)"),
        ({"points": changed(BUNDLE.points, 8, np.inf)}, r"points\[8\] is not finite"),
        ({"pixels": BUNDLE.pixels[:0]}, "pixels must have shape"),
        ({"pixels": changed(BUNDLE.pixels, 5, np.nan)}, r"pixels\[5\] is not finite"),
        ({"camera_index": BUNDLE.camera_index[1:]}, r"camera_index must have shape \(2000,\)"),
        ({"camera_index": changed(BUNDLE.camera_index, 6, 20)}, r"camera_index\[6\] is out of range"),
        ({"point_index": changed(BUNDLE.point_index, 6, -1)}, r"point_index\[6\] is out of range"),
        ({"point_index": BUNDLE.point_index.astype(float)}, "point_index must hold integers"),
        ({"loss": "hubert"}, "Unknown loss"),
    ],
)
def test_a_bad_bundle_names_its_argument(arguments, message):
    valid = dict(zip(BUNDLE._fields, BUNDLE.arrays, strict=False))
    with pytest.raises(ValueError, match=message):
        gs.bundle_adjust(**valid | arguments)
