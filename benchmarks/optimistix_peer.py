"""optimistix's Levenberg-Marquardt on a batch of curves: vmap under jit, in FP64. Compiling is not timed."""

import os

import numpy as np

from benchmarks.curves import Curves
from benchmarks.harness import median_time


def fit(curves: Curves, y: np.ndarray, device: str) -> tuple[np.ndarray, float]:
    """The parameters, NaN where it fails, and the seconds that they take with the data on the device."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # read when JAX starts; torch shares the card
    import jax
    import lineax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    model = curves.written_in(jax.numpy)
    solver = optimistix.LevenbergMarquardt(1e-6, 1e-6, linear_solver=lineax.Normal(lineax.Cholesky()))

    def residuals(parameters: jax.Array, observed: jax.Array) -> jax.Array:
        return model(curves.x, *parameters) - observed

    @jax.jit
    @jax.vmap
    def solve(observed: jax.Array) -> jax.Array:
        # Under vmap every item takes as many steps as the slowest, so the limit is kept low.
        start = jax.numpy.array(curves.start, float)
        found = optimistix.least_squares(residuals, solver, start, observed, max_steps=50, throw=False)
        return jax.numpy.where(found.result == optimistix.RESULTS.successful, found.value, np.nan)

    observed = jax.device_put(y, jax.devices(device)[0])
    parameters = np.asarray(solve(observed))
    return parameters, median_time(lambda: solve(observed).block_until_ready(), "cpu", 1, warm_up=0)
