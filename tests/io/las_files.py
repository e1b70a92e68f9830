"""LAS files made by laspy alone."""

import laspy
import numpy as np
from scipy.spatial.transform import Rotation

UTM = np.array([5e5, 5.4e6, 300.0])


def pose_of(angles=(0, 0, 0), shift=(0, 0, 0), about=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    pose[:3, 3] = np.add(shift, about) - pose[:3, :3] @ about
    return pose


def survey(point_format=6, version="1.4", points=None, extras=(), offsets=UTM, scale=0.001, seed=0):
    """Every field holds random values from its whole range, but waveforms have one channel."""
    random = np.random.default_rng(seed)
    points = offsets + random.uniform(-50, 50, (200, 3)) if points is None else points
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.full(3, scale), np.array(offsets, float)
    header.add_extra_dims(list(extras))
    kind = header.point_format.dtype()
    records = np.frombuffer(bytearray(random.bytes(len(points) * kind.itemsize)), kind)
    for name in kind.names:
        if kind[name].base.kind == "f":
            records[name] = random.normal(size=records[name].shape)
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if point_format >= 9:
        las.scanner_channel = np.full(len(points), 2)
    if len(points):
        las.x, las.y, las.z = points.T
    return las


def saved(las, path):
    las.write(path)
    return path


def fields_of(las):
    return {name: np.asarray(las[name]) for name in list(las.point_format.dimension_names)[3:]}


def assert_same_fields(found, expected, but=()):
    assert list(found) == list(expected)
    for name in expected:
        assert found[name].dtype == expected[name].dtype, name
        if name not in but:
            np.testing.assert_array_equal(found[name], expected[name], name)


def patch(path, start, kind, value):
    contents = bytearray(path.read_bytes())
    replacement = np.array(value, kind).tobytes()
    contents[start : start + len(replacement)] = replacement
    path.write_bytes(contents)
    return path
