"""Levenberg-Marquardt steps for a batch of small models that sum their own J^T J."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch

from gpusolve.linear import DampedSystem, make_dense_solver
from gpusolve.runtime import Records, load, record
from gpusolve.solver.lm import LevenbergMarquardt
from gpusolve.solver.manifolds import Manifold
from gpusolve.solver.tracing import plus_source

_LARGEST_SMALL_SIZE = 8  # unknowns whose Cholesky factor fits in a thread's registers


class DenseSteps:
    """Each item has `blocks` parameter blocks.

    A model puts its start in `trial`. Its `evaluate` then gives the cost, gradient and J^T J at `trial`
    whenever it is called, through `record` or the tensors of the same names.
    """

    def __init__(
        self, lm: LevenbergMarquardt, manifold: Manifold, blocks: int, linear_solver: str, precision: str
    ) -> None:
        stored, size = blocks * manifold.stored_size, blocks * manifold.tangent_size
        self.is_small = size <= _LARGEST_SMALL_SIZE and linear_solver != "cg"
        # With these, a model's own kernel can include the header and take a small step itself.
        self.macros: dict[str, Any] = {"MANIFOLD": plus_source(manifold), "kSmallSize": size * self.is_small}

        def empty(*shape: int) -> torch.Tensor:
            return torch.empty((lm.items, *shape), dtype=torch.float64, device=lm.device)

        self.point, self.gradient, self.hessian = empty(stored), empty(size), empty(size, size)
        self.trial, self.trial_gradient, self.trial_hessian = empty(stored), empty(size), empty(size, size)
        self.evaluations = Records("Evaluation", lm.device, lm.items)
        shared = {name: value for name, value in vars(self).items() if hasattr(value, "data_ptr")}
        self.lm, self.record = (
            lm,
            record("Iterate", tangent_size=size, states=lm.states, rules=lm.rules, **shared),
        )
        if not self.is_small:
            system = DampedSystem(empty(size, size), empty(size), empty(size))
            self._linear = make_dense_solver(system, linear_solver, precision)
            self._scaled = record(
                "ScaledSystem", **system._asdict(), scales=empty(size), solution=self._linear.solution
            )

    @cached_property
    def _kernels(self) -> SimpleNamespace:
        return load("solver/dense_steps.h", self.lm.device, **self.macros)

    def iterate(self, evaluate: Callable[[], None]) -> None:
        """Evaluate the trial point, accept or reject it, and propose the next."""
        evaluate()
        items = self.lm.items
        if self.is_small:
            self._kernels.iterate_small(1, self.record, items=items)
            return
        self._kernels.before_solve(1, self.record, self._scaled, items=items)
        self._linear.restart()
        self._linear.prepare()
        self._linear.solve(0)
        self._kernels.after_solve(1, self.record, self._scaled, self._linear.outcomes, items=items)
