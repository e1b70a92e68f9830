"""The Stanford polygon format (Turk, 1994): ASCII or binary, with any elements and properties."""

from gpusolve.io.ply.cloud import read, write

__all__ = ["read", "write"]
