"""Ready-made problems, written with the public `Problem`: pose graphs and bundle adjustment."""

from gpusolve.models.bundle import BundleSolution, bundle_adjust
from gpusolve.models.pose_graph import PoseGraphSolution, solve_pose_graph

__all__ = ["BundleSolution", "PoseGraphSolution", "bundle_adjust", "solve_pose_graph"]
