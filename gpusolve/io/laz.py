"""LAZ: a LAS file whose points are compressed. Its header says so, and one reader serves both."""

from functools import partial

from gpusolve.io import las
from gpusolve.io.las import read

write = partial(las.write, compressed=True)

__all__ = ["read", "write"]
