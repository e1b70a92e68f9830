"""A simulated laser scanner: it casts rays at a level floor and at upright solids that hide one another."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from tests.scenes import make_pose

# A box or an elliptic drum. Places on the floor, and the turn about z, are complex numbers. `half` holds the
# half sides in the solid's own axes, and `slope` the gradient of its top in the same.
SOLID = np.dtype(
    [(name, "c16") for name in ("centre", "turn", "half", "slope")]
    + [("bottom", "f8"), ("top", "f8"), ("is_round", "?")]
)
_RAYS_PER_AZIMUTH = 16


def boxes(centres, sides, top, bottom=0.0):
    solids = np.zeros(len(centres), SOLID)
    solids["centre"], solids["turn"], solids["half"] = centres, 1, np.divide(sides, 2)
    solids["bottom"], solids["top"] = bottom, top
    return solids


def _footprint_spans(solids, eye, azimuths):
    """The azimuths that cross a solid's outline, those solids, and the ranges of entry and exit."""
    offsets = solids["centre"] - eye
    sideways = (azimuths.conj()[:, None] * offsets.astype(np.complex64)).imag
    column, solid = np.nonzero(np.abs(sideways) < np.abs(solids["half"]).astype(np.float32))

    def in_half_sides(vectors):
        own, half = vectors * solids["turn"].conj()[solid], solids["half"][solid]
        return np.stack([own.real / half.real, own.imag / half.imag])

    start, heading = in_half_sides(-offsets[solid]), in_half_sides(azimuths[column])
    middles, halves = -start / heading, np.abs(1 / heading)
    speed = (heading**2).sum(axis=0)
    middle = -(start * heading).sum(axis=0) / speed
    half = np.sqrt(middle**2 - ((start**2).sum(axis=0) - 1) / speed)
    near = np.where(solids["is_round"][solid], middle - half, (middles - halves).max(axis=0))
    far = np.where(solids["is_round"][solid], middle + half, (middles + halves).min(axis=0))
    crosses = np.flatnonzero(np.maximum(near, 0) < far)
    return column[crosses], solid[crosses], near[crosses], far[crosses]


class Scanner(NamedTuple):
    reach: float
    height: float
    fan: float  # the standard deviation of the rays' slopes
    noise: float  # of the range
    ceiling: float = np.inf

    @np.errstate(divide="ignore", invalid="ignore")
    def _sweep(self, solids, eye, columns, rng):
        """The returns of one turn, from the eye and in the world's axes."""
        azimuths = np.exp(2j * np.pi * rng.random(columns)).astype(np.complex64)
        rises = self.fan * rng.standard_normal((columns, _RAYS_PER_AZIMUTH), np.float32)
        runs = np.maximum(-self.height / rises, (self.ceiling - self.height) / rises)
        column, solid, near, far = _footprint_spans(solids, eye, azimuths)
        gradient = (solids["slope"] * solids["turn"]).conj()
        top = solids["top"] + (gradient * (eye - solids["centre"])).real - self.height
        top_rise = (gradient[solid] * azimuths[column]).real
        near, far, top, top_rise, bottom = (
            values.astype(np.float32)[:, None]
            for values in (near, far, top[solid], top_rise, solids["bottom"][solid] - self.height)
        )
        for rate, room in ((rises[column] - top_rise, top), (-rises[column], -bottom)):
            crossing = room / rate
            near = np.where(rate < 0, np.maximum(near, crossing), near)
            far = np.where(rate < 0, far, np.minimum(far, crossing))
        firsts = np.flatnonzero(np.diff(column, prepend=-1))
        hits = np.minimum.reduceat(np.where((near > 0) & (near < far), near, np.inf), firsts)
        runs[column[firsts]] = np.minimum(runs[column[firsts]], hits)
        stretch = np.sqrt(1 + rises**2)
        returned = runs * stretch < self.reach
        runs += self.noise / stretch * rng.standard_normal(runs.shape, np.float32)
        across = (runs * azimuths[:, None])[returned]
        return np.column_stack([across.real, across.imag, (runs * rises)[returned]])

    def survey(self, solids, stations, points, rng, dtype):
        """A scan from each station, at any heading and not quite level, and the poses T_world_scan."""
        tree = cKDTree(np.column_stack([solids["centre"].real, solids["centre"].imag]))
        within = self.reach + np.abs(solids["half"]).max()

        def scan(eye, rng):
            pose = make_pose([0, 0, rng.uniform(-np.pi, np.pi)], [eye.real, eye.imag, self.height])
            pose = pose @ make_pose(np.radians([*rng.normal(size=2), 0]), 0)
            nearby, sweeps = solids[tree.query_ball_point([eye.real, eye.imag], within)], []
            while (missing := points - sum(map(len, sweeps))) > 0:
                sweeps.append(self._sweep(nearby, eye, 16 + 3 * missing // (2 * _RAYS_PER_AZIMUTH), rng))
            return np.concatenate(sweeps, dtype=dtype)[:points] @ pose[:3, :3].astype(dtype), pose

        # NumPy's short calls contend for the GIL, so more threads would be no quicker.
        with ThreadPoolExecutor(min(8, os.cpu_count())) as pool:
            scans, poses = zip(*pool.map(scan, stations, rng.spawn(len(stations))), strict=True)
        return list(scans), np.stack(poses)
