"""Preconditioned conjugate gradients."""

from typing import Protocol

import torch

from gpusolve.linear.system import LinearSolver
from gpusolve.runtime import Records, Replay, load, record, target_for

_LEAST_TOLERANCES = {torch.float32: 1e-6, torch.float64: 1e-12}
_STEPS_PER_LOOK = 8
# Exact arithmetic needs n steps at most; rounding delays that on ill-conditioned systems. FP32 gives up
# sooner, since FP64 stands behind it. A large system gains more from a fresh Jacobian.
_STEPS_PER_UNKNOWN = {torch.float32: 4, torch.float64: 100}
_MOST_STEPS = 10_000
_PART, _MOST_PARTS = 1024, 512  # of a vector, for one block


class Operator(Protocol):
    """A damped matrix and its preconditioner. The last two methods only launch kernels."""

    def prepare(self) -> None: ...

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None: ...

    def precondition(self, x: torch.Tensor, result: torch.Tensor) -> None: ...


class ConjugateGradients(LinearSolver):
    """Alpha and beta stay on the device, each item stops by itself, and the host looks every few steps."""

    def __init__(self, operator: Operator, right_side: torch.Tensor, most_steps: int = _MOST_STEPS) -> None:
        super().__init__(right_side)
        (items, size), dtype, device = right_side.shape, right_side.dtype, right_side.device
        self._operator, self._kernels = operator, load("linear/cg.h", device, Real=dtype)
        self._states, self._parts = Records("CgState", device, items), min(size // _PART + 1, _MOST_PARTS)
        residual, direction, product = right_side.new_empty((3, items, size))
        self._vectors = record(
            "CgVectors",
            size=size,
            parts=self._parts,
            solution=self.solution,
            residual=residual,
            direction=direction,
            product=product,
            partials=right_side.new_empty((items, self._parts), dtype=torch.float64),
            states=self._states,
            moved_states=Records("CgState", device, items),
            outcomes=self.outcomes,
        )

        def launch(name: str, *arguments: object) -> None:
            getattr(self._kernels, name).on_blocks(self._parts, self._vectors, *arguments, items=items)

        def turn() -> None:
            operator.precondition(residual, product)
            launch("multiply_parts", residual)
            launch("turn", min(_STEPS_PER_UNKNOWN[dtype] * size, most_steps))

        per_look = _STEPS_PER_LOOK if target_for(device).is_asynchronous else 1
        # A graph of several steps takes longer to build, which only a system that is tiny repays.
        per_replay = per_look if size <= _STEPS_PER_LOOK else 1

        def steps() -> None:
            for _ in range(per_replay):
                operator.multiply(direction, product)
                launch("multiply_parts", direction)
                launch("move")
                self._turn()

        self._turn = Replay(device, turn)
        self._steps, self._replays_per_look = Replay(device, steps), per_look // per_replay

    def prepare(self) -> None:
        self._operator.prepare()

    def solve(self, tolerance: float) -> None:
        tolerance = max(tolerance, _LEAST_TOLERANCES[self.right_side.dtype])
        self._kernels.begin.on_blocks(
            self._parts, self._vectors, self.right_side, tolerance, items=len(self.right_side)
        )
        self._turn()
        while True:
            for _ in range(self._replays_per_look):
                self._steps()
            if not self._states.read_array()["is_running"].any():
                return
