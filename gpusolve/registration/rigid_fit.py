"""The part of a fit that `register` and `align` share: the solver, and the kernels between its steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from gpusolve.runtime import Records, constant, load, mailbox, record
from gpusolve.solver import DenseSteps, Euclidean, LevenbergMarquardt, Rules

# Six unknowns and thousands of residuals: the undamped step is nearly always right.
_DAMPING = 1e-9
_MOST_STRETCH = 4.0
_MANY_ITEMS = 256
_MOST_HISTORIES = 64  # as many solves as one pair's search asks for

TILE, MOST_PARTS = (constant("registration/sums.h", name) for name in ("kTile", "kMostPartials"))


def part_count(points: int) -> int:
    """How many partial sums a cloud is cut into."""
    return min(-(-points // TILE), MOST_PARTS)


def new_aims(items: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty((items, constant("registration/sums.h", "kAimSize")), dtype=dtype, device=device)


class RigidFit:
    """One pose for each of `items` pairs."""

    def __init__(
        self,
        items: int,
        dtype: torch.dtype,
        device: torch.device,
        is_scaled: bool,
        linear_solver: str,
        precision: str,
    ) -> None:
        lm = LevenbergMarquardt(items, device)
        self.solver = DenseSteps(lm, Euclidean(6 + is_scaled), 1, linear_solver, precision)
        self._kernels = load(
            "registration/advance.h", device, Real=dtype, kScaled=int(is_scaled), **self.solver.macros
        )
        length = constant("registration/sums.h", "kHistory")
        mail = mailbox(items * length, torch.float32, device) if items <= _MOST_HISTORIES else None
        self._histories = (
            np.empty((items, 0), np.float32) if mail is None else mail.numpy().reshape(items, -1)
        )
        self.record = record(
            "Pairs",
            frames=Records("Frame", device, items),
            fits=Records("Fit", device, 2 * items),
            aims=new_aims(items, dtype, device),
            histories=mail,
        )

    def histories(self, reports: np.ndarray) -> np.ndarray:
        """Of the last solve. Each row runs on past its own iterations, and is empty in a large batch."""
        return self._histories[: len(reports)].copy()

    def solving(
        self,
        begin: Callable[[], None],
        sum_terms: Callable[[], None],
        report: Callable[[], None],
        reports: Records,
        iterations_per_look: int,
    ) -> Callable[[int, float], Any]:
        """A function that solves within an iteration limit and to a tolerance, and returns the reports.

        The three functions launch the kernels that set the frames, fill the partial sums, and write a
        report for each item that has stopped.
        """
        solver, kernels = self.solver, self._kernels
        collect, renew_aim, advance = (
            partial(kernel, 1, solver.record, self.record, items=solver.lm.items)
            for kernel in (
                kernels.collect,
                kernels.renew_aim,
                kernels.advance_many if solver.lm.items >= _MANY_ITEMS else kernels.advance,
            )
        )

        def iterate() -> None:
            sum_terms()
            if solver.is_small:
                advance()
            else:
                solver.iterate(collect)
                renew_aim()

        rounds = solver.rounds(iterate, iterations_per_look, report)
        return lambda limit, tolerance: solver.lm.solve(
            rounds, Rules(limit, tolerance, 0.0, _DAMPING, _DAMPING, _MOST_STRETCH), reports, begin=begin
        )
