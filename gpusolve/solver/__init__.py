"""The one nonlinear solver: Levenberg-Marquardt, manifolds and robust losses."""

from gpusolve.solver.lm import STATUS_OF_CODE, LevenbergMarquardt, Rules
from gpusolve.solver.losses import Arctan, Cauchy, GemanMcClure, Huber, Loss, SoftL1, Tukey, as_loss

__all__ = [
    "STATUS_OF_CODE",
    "Arctan",
    "Cauchy",
    "GemanMcClure",
    "Huber",
    "LevenbergMarquardt",
    "Loss",
    "Rules",
    "SoftL1",
    "Tukey",
    "as_loss",
]
