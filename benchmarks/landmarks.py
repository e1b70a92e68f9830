"""Landmark SLAM, written as a user would: a robot drives laps, and takes bearings and ranges to posts."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

import gpusolve as gs
from tests.graphs import relative

ODOMETRY_NOISE, SIGHTING_NOISE = np.array([0.02, 0.02, 0.005]), np.array([0.01, 0.05])
_LAPS, _SIGHTINGS = 3, 5


class Drive(NamedTuple):
    poses: np.ndarray  # this and the next are guesses
    landmarks: np.ndarray
    steps: np.ndarray
    pairs: np.ndarray  # a pose and a landmark
    sightings: np.ndarray  # a bearing and a range


def drive(count: int) -> Drive:
    """Poses a metre apart on a circle, with a post inside it for every fourth."""
    rng, radius = np.random.default_rng(0), count / (2 * np.pi * _LAPS)
    angles = np.arange(count) / radius
    places = radius * np.exp(1j * angles)
    posts = (radius - rng.uniform(2, 4, count // 4)) * np.exp(1j * angles[2::4])
    poses, landmarks = np.column_stack([places.real, places.imag, angles]), posts.view(float).reshape(-1, 2)
    seen = cKDTree(landmarks).query(poses[:, :2], _SIGHTINGS)[1].ravel()
    seer = np.arange(count).repeat(_SIGHTINGS)
    local = (posts[seen] - places[seer]) * np.exp(-1j * angles[seer])
    steps = relative(poses, np.arange(count - 1)[:, None] + [0, 1])
    return Drive(
        rng.normal(poses, 10 * ODOMETRY_NOISE),
        rng.normal(landmarks, 0.2),
        rng.normal(steps, ODOMETRY_NOISE),
        np.column_stack([seer, seen]),
        rng.normal(np.column_stack([np.angle(local), abs(local)]), SIGHTING_NOISE),
    )


def _odometry_error(first: Any, second: Any, step: Any) -> Any:
    return (step.inverse() @ first.inverse() @ second).log() / ODOMETRY_NOISE


def _sighting_error(pose: Any, landmark: Any, seen: Any) -> Any:
    local = pose.inverse() @ landmark
    x, y = gs.SO2().exp(-seen[:1]) @ local
    return np.stack([np.arctan2(y, x), np.linalg.norm(local) - seen[1]]) / SIGHTING_NOISE


def solve(drive: Drive, device: str, **options: Any) -> gs.Summary:
    problem, (seer, seen) = gs.Problem(), drive.pairs.T
    poses = problem.add_parameters(drive.poses, gs.SE2(), constant=np.arange(len(drive.poses)) == 0)
    landmarks = problem.add_parameters(drive.landmarks)
    problem.add_residuals(_odometry_error, poses[:-1], poses[1:], gs.SE2().wrap(drive.steps))
    problem.add_residuals(_sighting_error, poses[seer], landmarks[seen], drive.sightings)
    return problem.solve(device=device, **options)
