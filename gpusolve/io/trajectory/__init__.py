"""A pose for each of many scans, as JSON, TUM, KITTI, .npy or the vertices of a g2o graph."""

from gpusolve.io.trajectory.matching import Trajectory
from gpusolve.io.trajectory.reader import read_trajectory
from gpusolve.io.trajectory.writer import check_trajectory_destination, write_trajectory

__all__ = ["Trajectory", "check_trajectory_destination", "read_trajectory", "write_trajectory"]
