"""General nonlinear least squares: parameter blocks, and residual blocks written in Python."""

from gpusolve.solver.problem.covariance import RankWarning
from gpusolve.solver.problem.diagnosis import DerivativeCheck
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.problem import Problem
from gpusolve.solver.problem.residuals import Residuals
from gpusolve.solver.problem.summary import Iteration, Summary

__all__ = ["DerivativeCheck", "Iteration", "Parameters", "Problem", "RankWarning", "Residuals", "Summary"]
