"""Stereolithography files (3D Systems, 1988): loose triangles with their normals, binary or ASCII."""

from gpusolve.io.stl.cloud import read, write

__all__ = ["read", "write"]
