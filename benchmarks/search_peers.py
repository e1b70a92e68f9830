"""Other libraries' registration with no guess. Each is given a voxel size, and refines its coarse pose."""

from collections.abc import Callable

import numpy as np
import torch

Solver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def kiss_matcher() -> Solver:
    """With GICP from small_gicp after it. It takes as many threads as the process may use."""
    import kiss_matcher
    import small_gicp

    def solve(source: np.ndarray, target: np.ndarray, voxel_size: float) -> np.ndarray:
        # Its binding copies row by row, which would take longer than the search. So thin the clouds first.
        threads = torch.get_num_threads()
        thinned = [
            small_gicp.voxelgrid_sampling(points, voxel_size / 2, threads).points()[:, :3]
            for points in (source, target)
        ]
        config = kiss_matcher.KISSMatcherConfig()
        unit = voxel_size / config.voxel_size  # it refuses voxels of millimetres
        found = kiss_matcher.KISSMatcher(config).estimate(*((p / unit).astype(np.float32) for p in thinned))
        start = np.eye(4)
        start[:3, :3], start[:3, 3] = found.rotation, unit * found.translation
        return small_gicp.align(
            thinned[1],
            thinned[0],
            init_T_target_source=start,
            downsampling_resolution=voxel_size / 2,
            max_correspondence_distance=voxel_size,
            num_threads=threads,
        ).T_target_source

    return solve


def open3d() -> Solver:
    """FPFH and RANSAC with the usual multiples of the voxel size, then point-to-plane ICP."""
    import open3d

    steps = open3d.pipelines.registration

    def describe(points: np.ndarray, voxel_size: float) -> tuple:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud = cloud.voxel_down_sample(voxel_size)
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(2 * voxel_size, 30))
        return cloud, steps.compute_fpfh_feature(
            cloud, open3d.geometry.KDTreeSearchParamHybrid(5 * voxel_size, 100)
        )

    def solve(source: np.ndarray, target: np.ndarray, voxel_size: float) -> np.ndarray:
        (moving, moving_features), (fixed, fixed_features) = (
            describe(p, voxel_size) for p in (source, target)
        )
        gate = 1.5 * voxel_size
        found = steps.registration_ransac_based_on_feature_matching(
            moving,
            fixed,
            moving_features,
            fixed_features,
            mutual_filter=True,
            max_correspondence_distance=gate,
            checkers=[
                steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                steps.CorrespondenceCheckerBasedOnDistance(gate),
            ],
        )
        return steps.registration_icp(
            moving, fixed, voxel_size, found.transformation, steps.TransformationEstimationPointToPlane()
        ).transformation

    return solve


PEERS = {"KISS-Matcher": kiss_matcher, "Open3D": open3d}
