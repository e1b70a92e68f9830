"""LAS and LAZ, on laspy's point formats and lazrs.

laspy rewrites the records that it knows, and replaces some of the header, so both are kept here as bytes.
"""

from gpusolve.io.las.reader import read, read_crs
from gpusolve.io.las.streaming import move
from gpusolve.io.las.writer import write

__all__ = ["move", "read", "read_crs", "write"]
