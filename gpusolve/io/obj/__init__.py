"""Wavefront's object files: points, normals, texture places and faces, among other statements."""

from gpusolve.io.obj.reader import read
from gpusolve.io.obj.writer import write

__all__ = ["read", "write"]
