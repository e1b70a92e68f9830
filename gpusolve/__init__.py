"""Nonlinear least squares and point-set registration on CUDA and CPU kernels.

Names load on first use, so that importing the package, or asking the command line for help, does
not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpusolve import io, kernels
    from gpusolve._register import register
    from gpusolve.kernels import transform_points
    from gpusolve.neighbors import PointSet
    from gpusolve.registration import Cloud, Registration, align
    from gpusolve.solver import Arctan, Cauchy, GemanMcClure, Huber, SoftL1, Tukey
    from gpusolve.status import Status

__all__ = [
    "Arctan",
    "Cauchy",
    "Cloud",
    "GemanMcClure",
    "Huber",
    "PointSet",
    "Registration",
    "SoftL1",
    "Status",
    "Tukey",
    "align",
    "io",
    "kernels",
    "register",
    "transform_points",
]

_HOMES = {
    "_register": ("register",),
    "kernels": ("transform_points",),
    "neighbors": ("PointSet",),
    "registration": ("Cloud", "Registration", "align"),
    "solver": ("Arctan", "Cauchy", "GemanMcClure", "Huber", "SoftL1", "Tukey"),
    "status": ("Status",),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gpusolve' has no attribute {name!r}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"gpusolve.{home}"), name)
            return globals()[name]
    return import_module(f"gpusolve.{name}")


def __dir__() -> list[str]:
    return __all__
