"""Exact neighbour search among points and poses, and Dubins paths."""

from gpusolve.neighbors import metrics
from gpusolve.neighbors.dubins import DubinsCandidates, DubinsPaths, dubins_paths
from gpusolve.neighbors.mesh import Mesh
from gpusolve.neighbors.point_set import Neighborhoods, PointSet

__all__ = ["DubinsCandidates", "DubinsPaths", "Mesh", "Neighborhoods", "PointSet", "dubins_paths", "metrics"]
