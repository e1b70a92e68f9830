"""ASTM E57: scans with their poses, images and other records, through pye57's binding of libE57Format."""

from gpusolve.io.e57.reader import list_scans, read
from gpusolve.io.e57.writer import write, write_scans

__all__ = ["list_scans", "read", "write", "write_scans"]
