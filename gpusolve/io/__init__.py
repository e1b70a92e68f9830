"""Point clouds and poses in files: arrays in, arrays out, without importing torch."""

from gpusolve.io.arrays import read_pose, read_weights
from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.formats import check_destination, read_cloud, write_cloud

__all__ = ["CloudFile", "check_destination", "read_cloud", "read_pose", "read_weights", "write_cloud"]
