"""Other libraries' registration with no guess. Each is given a voxel size, and refines its coarse pose."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Solver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]

_LEAST_FITNESS = 0.3  # of a loop closure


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


class _Open3D:
    """FPFH and RANSAC with the usual multiples of the voxel size, then point-to-plane ICP."""

    def __init__(self) -> None:
        import open3d

        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
        self.library, self.steps = open3d, open3d.pipelines.registration

    def describe(self, points: np.ndarray, voxel_size: float) -> tuple:
        geometry = self.library.geometry
        cloud = geometry.PointCloud(self.library.utility.Vector3dVector(points)).voxel_down_sample(voxel_size)
        cloud.estimate_normals(geometry.KDTreeSearchParamHybrid(2 * voxel_size, 30))
        return cloud, self.steps.compute_fpfh_feature(
            cloud, geometry.KDTreeSearchParamHybrid(5 * voxel_size, 100)
        )

    def match(self, source: tuple, target: tuple, voxel_size: float) -> Any:
        (moving, moving_features), (fixed, fixed_features) = source, target
        steps, gate = self.steps, 1.5 * voxel_size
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
        )

    def pair(self, source: np.ndarray, target: np.ndarray, voxel_size: float) -> np.ndarray:
        described = (self.describe(points, voxel_size) for points in (source, target))
        return self.match(*described, voxel_size).transformation

    def multiway(self, scans: list[np.ndarray], voxel_size: float) -> np.ndarray:
        """All pairs, and then its robust pose graph, started on the tree of the pairs that overlap most."""
        steps, described = self.steps, [self.describe(points, voxel_size) for points in scans]
        pairs = itertools.combinations(range(len(scans)), 2)
        found = {(a, b): self.match(described[a], described[b], voxel_size) for a, b in pairs}
        ranked, poses, tree = sorted(found, key=lambda pair: -found[pair].fitness), {0: np.eye(4)}, []
        while len(poses) < len(scans):
            a, b = pair = next(pair for pair in ranked if (pair[0] in poses) != (pair[1] in poses))
            step = found[pair].transformation
            poses |= {a: poses[b] @ step} if b in poses else {b: poses[a] @ np.linalg.inv(step)}
            tree.append(pair)
        graph = steps.PoseGraph()
        graph.nodes.extend([steps.PoseGraphNode(poses[scan]) for scan in range(len(scans))])
        for (a, b), match in found.items():
            if (a, b) in tree or match.fitness > _LEAST_FITNESS:
                information = steps.get_information_matrix_from_point_clouds(
                    described[a][0], described[b][0], voxel_size, match.transformation
                )
                graph.edges.append(
                    steps.PoseGraphEdge(a, b, match.transformation, information, (a, b) not in tree)
                )
        steps.global_optimization(
            graph,
            steps.GlobalOptimizationLevenbergMarquardt(),
            steps.GlobalOptimizationConvergenceCriteria(),
            steps.GlobalOptimizationOption(max_correspondence_distance=voxel_size, reference_node=0),
        )
        return np.array([node.pose for node in graph.nodes])


def open3d_multiway() -> Callable[[list[np.ndarray], float], np.ndarray]:
    return _Open3D().multiway


PEERS = {"KISS-Matcher": kiss_matcher, "Open3D": lambda: _Open3D().pair}
