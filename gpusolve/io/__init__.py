"""Point clouds, poses, pose graphs and bundles in files: arrays in, arrays out, without importing torch."""

from gpusolve.io.arrays import read_covariance, read_deviations, read_pose, read_weights
from gpusolve.io.bal import BundleFile, read_bal, write_bal
from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.formats import check_destination, read_cloud, write_cloud
from gpusolve.io.g2o import GraphFile, read_g2o, write_g2o

__all__ = [
    "BundleFile",
    "CloudFile",
    "GraphFile",
    "check_destination",
    "read_bal",
    "read_cloud",
    "read_covariance",
    "read_deviations",
    "read_g2o",
    "read_pose",
    "read_weights",
    "write_bal",
    "write_cloud",
    "write_g2o",
]
