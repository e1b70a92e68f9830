"""The Point Cloud Library's PCD: ASCII, binary and compressed, organised or not."""

from gpusolve.io.pcd.cloud import read, write

__all__ = ["read", "write"]
