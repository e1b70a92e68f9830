"""SciPy's least_squares and curve_fit on our solver, and their batched forms.

A function is either `called` as it is from a loop on the host, or `tracing` turns it into `fused` kernels.
Both ways run `csrc/optimize/descent.h` around the one step rule, and end with the same `second_look`.
"""

from gpusolve.optimize.batch import curve_fit_batch, least_squares_batch
from gpusolve.optimize.batch_fit import BatchFit
from gpusolve.optimize.curves import curve_fit, fit_curve
from gpusolve.optimize.residuals import least_squares

__all__ = ["BatchFit", "curve_fit", "curve_fit_batch", "fit_curve", "least_squares", "least_squares_batch"]
