"""What the tests of PCD, E57 and PTX share."""

import numpy as np
from scipy.spatial.transform import Rotation

POINTS = np.random.default_rng(0).normal(size=(60, 3))
MAP = np.array([5e5, 5.4e6, 300])


def pose(turn, shift):
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.from_rotvec(turn).as_matrix(), shift]
    return matrix


POSE = pose([0.1, -0.2, 0.7], MAP)


def assert_same(cloud, expected, atol=0.0):
    assert cloud.points.dtype == expected.points.dtype
    np.testing.assert_allclose(cloud.points, expected.points, rtol=0, atol=atol)
    assert cloud.fields.keys() == expected.fields.keys()
    for name, column in expected.fields.items():
        assert cloud.fields[name].dtype == column.dtype, name
        if atol and name in ("nx", "ny", "nz"):
            np.testing.assert_allclose(cloud.fields[name], column, atol=1e-6)
        else:
            np.testing.assert_array_equal(cloud.fields[name], column, name)
