"""Exact neighbour search."""

from gpusolve.neighbors.point_set import Neighborhoods, PointSet

__all__ = ["Neighborhoods", "PointSet"]
