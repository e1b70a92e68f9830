"""Surfaces that have nothing in common."""

import numpy as np
import pytest

import gpusolve as gs


@pytest.mark.parametrize("init", [None, np.eye(4)], ids=["no guess", "given"])
def test_p10_a_room_does_not_match_hills_in_its_place(device, pair, init):
    u, v = np.random.default_rng(10).random((2, 20_000)) * [[6], [4]]
    hills = np.c_[u, v, 0.5 * np.sin(2 * u) * np.cos(1.5 * v) + 0.2 * np.sin(3 * v + u)]
    for source, target in (pair[0], hills), (hills, pair[1]):
        assert not gs.register(source, target, init=init, device=device).success
