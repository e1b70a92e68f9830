"""Point clouds, poses, pose graphs and bundles in files: arrays in, arrays out, without importing torch."""

from gpusolve.io.arrays import read_covariance, read_deviations, read_pose, read_weights
from gpusolve.io.bal import BundleFile, read_bal, write_bal
from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.crs import check_same_units
from gpusolve.io.formats import check_destination, read_cloud, write_cloud
from gpusolve.io.g2o import GraphFile, read_g2o, write_g2o
from gpusolve.io.merged import merge_clouds, write_merged
from gpusolve.io.moving import move_file
from gpusolve.io.scan_files import find_scans
from gpusolve.io.stored_scans import StoredScan, list_scans
from gpusolve.io.trajectory import Trajectory, read_trajectory, write_trajectory

__all__ = [
    "BundleFile",
    "CloudFile",
    "GraphFile",
    "StoredScan",
    "Trajectory",
    "check_destination",
    "check_same_units",
    "find_scans",
    "list_scans",
    "merge_clouds",
    "move_file",
    "read_bal",
    "read_cloud",
    "read_covariance",
    "read_deviations",
    "read_g2o",
    "read_pose",
    "read_trajectory",
    "read_weights",
    "write_bal",
    "write_cloud",
    "write_g2o",
    "write_merged",
    "write_trajectory",
]
