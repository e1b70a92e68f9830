"""A pytest plugin that puts our two functions in SciPy's place before SciPy's tests import them."""

import scipy.optimize

import gpusolve as gs

for module in (scipy.optimize, scipy.optimize._minpack_py):
    module.least_squares, module.curve_fit = gs.least_squares, gs.curve_fit
