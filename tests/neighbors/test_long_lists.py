"""The order of long lists of neighbours, however their distances are spread."""

import numpy as np
import pytest

import gpusolve as gs

SPREADS = {
    "even": lambda values: values,
    "tied": lambda values: np.round(5 * values),
    "equal": np.ones_like,
    "crowded": lambda values: 1e12**values,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", SPREADS)
def test_lists_run_by_distance_and_then_by_row(device, spread, dtype):
    rng = np.random.default_rng(0)
    for count in (13, 70, 2048, 2049, 7000):
        points = SPREADS[spread](rng.random((count, 3))).astype(dtype)
        members, queries = gs.PointSet(points, device=device), points[:8]
        distances = members.distance(queries)
        order = distances.argsort(axis=1, kind="stable")
        ranked = np.take_along_axis(distances, order, axis=1)
        for length, found in (
            (count, members.within(queries, 1e13)),
            (count // 2, members.nearest(queries, count // 2)),
        ):
            np.testing.assert_array_equal(found[0].reshape(8, -1), ranked[:, :length])
            np.testing.assert_array_equal(found[1].reshape(8, -1), order[:, :length])
