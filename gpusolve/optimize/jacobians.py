"""SciPy's arguments that say how a Jacobian is found, and the choice among the ways."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, lsmr

from gpusolve.choices import check_choice
from gpusolve.optimize.autograd import Probe
from gpusolve.optimize.called import ComplexStep, Differences, Function, Given, Sparsity
from gpusolve.optimize.calling import Caller, as_numpy
from gpusolve.optimize.checks import per_parameter
from gpusolve.optimize.settings import Box, Settings
from gpusolve.optimize.task import Task, has_tracked
from gpusolve.runtime import CPU


class Jacobians(NamedTuple):
    jac: Any = "2-point"
    diff_step: Any = None
    jac_sparsity: Any = None
    tr_solver: str | None = None
    tr_options: dict[str, Any] | None = None

    @property
    def is_ours_to_choose(self) -> bool:
        return self.jac == "2-point" and self.diff_step is None and self.jac_sparsity is None

    def check(self, method: str) -> None:
        if not callable(self.jac):
            check_choice("jac", self.jac, ("2-point", "3-point", "cs"))
        if self.tr_solver is not None:
            check_choice("tr_solver", self.tr_solver, ("exact", "lsmr"))
        if self.jac_sparsity is not None:
            self._check_sparse("jac_sparsity", method)

    def lsmr_options(self) -> dict[str, Any]:
        """They serve where LSMR runs. As in SciPy, they are checked only if it was asked for."""
        options = {key: value for key, value in (self.tr_options or {}).items() if key != "regularize"}
        if options and self.tr_solver == "lsmr":
            inspect.signature(lsmr).bind(None, None, **options)
        return options

    def source(
        self, task: Task, caller: Caller, function: Function, box: Box, settings: Settings, mapper: Any
    ) -> Differences | Given:
        n = len(box.start)
        if callable(self.jac):
            given = Given(self._wrapped(task, caller), function)
            if not isinstance(given.at(box.start), np.ndarray):
                self._check_sparse("A jac that is sparse or an operator", settings.method)
            return given
        if self.is_ours_to_choose and (exact := _by_autograd(task, caller, function, box)):
            return exact
        steps = None if self.diff_step is None else per_parameter(self.diff_step, "diff_step", n)
        pattern = (
            None
            if self.jac_sparsity is None
            else Sparsity(self.jac_sparsity, (len(function.first_values), n))
        )
        return (ComplexStep if self.jac == "cs" else Differences)(
            function, self.jac == "3-point" or settings.is_strict, steps, pattern, mapper
        )

    def _check_sparse(self, what: str, method: str) -> None:
        if method == "lm" or self.tr_solver == "exact":
            raise ValueError(
                f"{what} cannot go with method='lm' or tr_solver='exact', which are for dense Jacobians."
            )

    def _wrapped(self, task: Task, caller: Caller) -> Callable[[np.ndarray], Any]:
        def jacobian(x: np.ndarray) -> Any:
            point = torch.from_numpy(x).to(caller.device) if caller.with_tensors else x
            found = as_numpy(task.adapter(self.jac, point, *caller.arguments))
            return task.whitening(found) if task.whitening else found

        return jacobian


def refuse_scaled_operator(derivatives: Differences | Given, start: np.ndarray, x_scale: Any) -> None:
    if (
        isinstance(x_scale, str)
        and isinstance(derivatives, Given)
        and isinstance(derivatives.at(start), LinearOperator)
    ):
        raise ValueError("x_scale='jac' needs the Jacobian's columns, which a LinearOperator does not give.")


def _by_autograd(task: Task, caller: Caller, function: Function, box: Box) -> Given | None:
    if task.home is None and not caller.with_tensors:
        return None
    shape, device = (len(function.first_values), len(box.start)), task.home or CPU
    found: Callable[[np.ndarray], np.ndarray] | None
    if caller.with_tensors:
        probe = Probe(caller.with_tensors, device, box.lower, box.upper)
        found = probe.checked_jacobian if probe.is_whole(box.start) else None
    else:
        found = _of_trace(task, *shape)
    if found is None:
        return None

    def jacobian(x: np.ndarray) -> np.ndarray:
        matrix = np.broadcast_to(found(x), shape)
        return task.whitening(matrix) if task.whitening else matrix

    return Given(jacobian, function, "autograd")


def _of_trace(task: Task, m: int, n: int) -> Callable[[np.ndarray], np.ndarray] | None:
    """For a NumPy function of tracked tensors. Differences would leave noise in how x moves with them."""
    if not has_tracked(task.arguments, task.observed, task.sigma):
        return None
    samples = task._replace(whitening=None).traced(n, "double")
    if not samples or samples.residual_count != m:
        return None
    model = samples.model
    return Probe(
        lambda x: model.evaluate(x[None], [each.detach().to(x.device) for each in model.inputs])[0],
        task.home or CPU,
    ).jacobian
