"""Conjugate gradients with a Jacobi preconditioner."""

import torch

from gpusolve.kernels import set_zero
from gpusolve.linear.system import DampedSystem, empty_results
from gpusolve.runtime import Records, Replay, load, record

_TOLERANCES = {torch.float32: 1e-6, torch.float64: 1e-12}  # of the residual, relative to the right side
_STEPS_PER_LOOK = 8
# Exact arithmetic needs n steps at most; rounding delays that on ill-conditioned systems. FP32 gives up
# sooner, since FP64 stands behind it.
_STEPS_PER_UNKNOWN = {torch.float32: 4, torch.float64: 100}


class ConjugateGradients:
    """Alpha and beta stay on the device, each item stops by itself, and the host looks every few steps."""

    def __init__(self, system: DampedSystem) -> None:
        right_side = system.right_side
        (items, size), dtype, device = right_side.shape, right_side.dtype, right_side.device
        kernels = load("linear/cg.h", device, Real=dtype)
        self._system, self._states = system, Records("CgState", device, items)
        self.solution, self.outcomes = empty_results(system)
        self._inverse_diagonal, residual, direction, product = right_side.new_empty((4, items, size))
        vectors = record(
            "CgVectors",
            size=size,
            inverse_diagonal=self._inverse_diagonal,
            solution=self.solution,
            residual=residual,
            direction=direction,
            product=product,
            states=self._states,
            outcomes=self.outcomes,
        )

        def begin() -> None:
            set_zero(self.solution)
            kernels.begin(1, vectors, right_side, _TOLERANCES[dtype], items=items)

        def advance() -> None:
            for _ in range(_STEPS_PER_LOOK):
                system.multiply(direction, product)
                kernels.advance(1, vectors, _STEPS_PER_UNKNOWN[dtype] * size, items=items)

        self._begin, self._advance = Replay(device, begin), Replay(device, advance)

    def prepare(self) -> None:
        matrix, damping, _ = self._system
        torch.addcmul(
            matrix.diagonal(dim1=1, dim2=2), damping, damping, out=self._inverse_diagonal
        ).reciprocal_()

    def solve(self) -> None:
        self._begin()
        self._advance()
        while self._states.read_array()["is_running"].any():
            self._advance()
