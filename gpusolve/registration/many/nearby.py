"""Which scans lie near each other at given poses, in time that grows with the scans and not their square."""

from typing import NamedTuple

import numpy as np
import torch

from gpusolve.kernels import transform_points
from gpusolve.neighbors import PointSet
from gpusolve.registration.many.scans import Scans
from gpusolve.runtime import constant, load, send

_MARKERS = constant("registration/many/markers.h", "kMarkers")
_NEIGHBOURS = 16
_REACH = 1.5  # in distances between a scan's markers, which is also how far off a pose may be
_AMPLE = 1 / 3  # of the votes of a scan's best pair


class Nearby(NamedTuple):
    """Rows of two scans, those that share the most first."""

    pairs: np.ndarray
    votes: np.ndarray

    def ample(self) -> np.ndarray:
        """The pairs that may share enough to be registered."""
        best = np.zeros(self.pairs.max(initial=0) + 1, np.int64)
        np.maximum.at(best, self.pairs, self.votes[:, None])
        return self.pairs[self.votes >= _AMPLE * best[self.pairs].min(axis=1)]


class Markers:
    """A few points of each scan. Each votes for the scans of its nearest others."""

    def __init__(self, scans: Scans, device: torch.device) -> None:
        self._device, count, surveys = device, len(scans.numbers), scans.summaries["survey"]
        self._points = torch.empty((count, _MARKERS, 3), dtype=torch.float64, device=device)
        kernels = load("registration/many/markers.h", device, Real=scans.dtype, kDimension=3, kScaled=0)
        kernels.pick_markers(count * _MARKERS, scans.surfaces_on_device, count, self._points)
        spacings = surveys["length"] / _MARKERS if scans.is_planar else np.sqrt(surveys["area"] / _MARKERS)
        self._reaches = send(torch.from_numpy(_REACH * spacings), device)
        self._margin = 2 * float(self._points.norm(dim=2).max() + self._reaches.max())

    def nearby(self, poses: np.ndarray, frames: np.ndarray) -> Nearby:
        """Among scans with the same label in `frames`. Each frame is moved clear of the others."""
        count, device = len(poses), self._device
        _, firsts, frames = np.unique(frames, return_index=True, return_inverse=True)
        shifts = poses[:, :3] - poses[firsts[frames], :3]
        shifts[:, 0] += frames * (np.ptp(shifts[:, 0]) + self._margin)
        turns, shifts = (send(torch.from_numpy(each), device) for each in (poses[:, 3:].copy(), shifts))
        points = transform_points(self._points, turns, shifts).view(-1, 3)
        distances, nearest = PointSet(points, device=device).nearest(points, _NEIGHBOURS)
        own = torch.arange(count, device=device).repeat_interleave(_MARKERS)[:, None]
        other = nearest // _MARKERS
        is_vote = (own != other) & (distances < torch.maximum(self._reaches[own], self._reaches[other]))
        keys = (torch.minimum(own, other) * count + torch.maximum(own, other))[is_vote]
        keys, votes = keys.unique(return_counts=True)
        votes, order = votes.sort(descending=True, stable=True)
        return Nearby(
            np.stack(np.divmod(keys[order].numpy(force=True), count), axis=1), votes.numpy(force=True)
        )


def leading(labels: np.ndarray, count: int) -> np.ndarray:
    """A mask of the rows of two labels that are among the first `count` to have one of their labels."""
    order = np.argsort(labels.ravel(), kind="stable")
    ranks, in_order = np.empty(labels.size, np.int64), labels.ravel()[order]
    ranks[order] = np.arange(labels.size) - np.searchsorted(in_order, in_order)
    return np.minimum(ranks[::2], ranks[1::2]) < count
