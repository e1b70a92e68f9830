"""Nonlinear least squares and point-set registration on CUDA and CPU kernels.

Names load on first use, so that importing the package, or asking the command line for help, does
not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpusolve import io, kernels, report
    from gpusolve._register import register
    from gpusolve._register_many import PlacedScans, register_many
    from gpusolve.kernels import transform_points
    from gpusolve.models import BundleSolution, PoseGraphSolution, bundle_adjust, solve_pose_graph
    from gpusolve.neighbors import DubinsPaths, Mesh, PointSet, dubins_paths, metrics
    from gpusolve.optimize import BatchFit, curve_fit, curve_fit_batch, least_squares, least_squares_batch
    from gpusolve.registration import Cloud, Registration, align, register_batch
    from gpusolve.registration.many import MultiRegistration
    from gpusolve.runtime import OutOfMemoryError
    from gpusolve.solver import (
        SE2,
        SE3,
        SO2,
        SO3,
        Arctan,
        Cauchy,
        DerivativeCheck,
        Euclidean,
        GemanMcClure,
        Huber,
        Iteration,
        Parameters,
        Problem,
        Product,
        RankWarning,
        Residuals,
        Sim3,
        SoftL1,
        Sphere,
        Summary,
        TraceError,
        Tukey,
        where,
    )
    from gpusolve.status import Status

__all__ = [
    "SE2",
    "SE3",
    "SO2",
    "SO3",
    "Arctan",
    "BatchFit",
    "BundleSolution",
    "Cauchy",
    "Cloud",
    "DerivativeCheck",
    "DubinsPaths",
    "Euclidean",
    "GemanMcClure",
    "Huber",
    "Iteration",
    "Mesh",
    "MultiRegistration",
    "OutOfMemoryError",
    "Parameters",
    "PlacedScans",
    "PointSet",
    "PoseGraphSolution",
    "Problem",
    "Product",
    "RankWarning",
    "Registration",
    "Residuals",
    "Sim3",
    "SoftL1",
    "Sphere",
    "Status",
    "Summary",
    "TraceError",
    "Tukey",
    "align",
    "bundle_adjust",
    "curve_fit",
    "curve_fit_batch",
    "dubins_paths",
    "io",
    "kernels",
    "least_squares",
    "least_squares_batch",
    "metrics",
    "register",
    "register_batch",
    "register_many",
    "report",
    "solve_pose_graph",
    "transform_points",
    "where",
]

_PACKAGES = ("io", "kernels", "report")
# Lightest first.
_HOMES = (
    "status",
    "runtime",
    "kernels",
    "neighbors",
    "solver",
    "registration",
    "_register",
    "models",
    "registration.many",
    "_register_many",
    "optimize",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gpusolve' has no attribute {name!r}")
    if name in _PACKAGES:
        return import_module(f"gpusolve.{name}")
    homes = (vars(import_module(f"gpusolve.{home}")) for home in _HOMES)
    globals()[name] = next(home[name] for home in homes if name in home)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
