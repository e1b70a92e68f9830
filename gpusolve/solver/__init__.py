"""The one nonlinear solver: Levenberg-Marquardt, general problems, manifolds and robust losses."""

from gpusolve.solver.dense_steps import DenseSteps
from gpusolve.solver.lm import (
    LEAST_DAMPING_OF_QR,
    STATUS_OF_CODE,
    STATUSES,
    LevenbergMarquardt,
    Rules,
    message_table,
    stop_code,
)
from gpusolve.solver.losses import Arctan, Cauchy, GemanMcClure, Huber, Loss, SoftL1, Tukey, as_loss
from gpusolve.solver.manifolds import SE2, SE3, SO2, SO3, Euclidean, Product, Sim3, Sphere
from gpusolve.solver.problem import (
    DerivativeCheck,
    Iteration,
    Parameters,
    Problem,
    RankWarning,
    Residuals,
    Summary,
)
from gpusolve.solver.tracing import TraceError, unchanging, where

__all__ = [
    "LEAST_DAMPING_OF_QR",
    "SE2",
    "SE3",
    "SO2",
    "SO3",
    "STATUSES",
    "STATUS_OF_CODE",
    "Arctan",
    "Cauchy",
    "DenseSteps",
    "DerivativeCheck",
    "Euclidean",
    "GemanMcClure",
    "Huber",
    "Iteration",
    "LevenbergMarquardt",
    "Loss",
    "Parameters",
    "Problem",
    "Product",
    "RankWarning",
    "Residuals",
    "Rules",
    "Sim3",
    "SoftL1",
    "Sphere",
    "Summary",
    "TraceError",
    "Tukey",
    "as_loss",
    "message_table",
    "stop_code",
    "unchanging",
    "where",
]
