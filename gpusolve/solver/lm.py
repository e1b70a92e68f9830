"""Batched Levenberg-Marquardt. The policy itself is `csrc/solver/step_rule.h`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.runtime import Records, constant, record
from gpusolve.status import Status


def stop_code(status: Status) -> int:
    return constant("solver/step_state.h", "k" + status.name.title().replace("_", ""))


STATUS_OF_CODE = {stop_code(status): status for status in Status}
# The same as a table, which a batch's codes index at once.
STATUSES = np.array([STATUS_OF_CODE.get(code) for code in range(max(STATUS_OF_CODE) + 1)], dtype=object)
LEAST_DAMPING_OF_QR = 1e-32  # where J itself is factorised, and not J^T J


def message_table(messages: dict[Status, str]) -> np.ndarray:
    """The messages by stop code."""
    return np.array([messages.get(status) for status in STATUSES], dtype=object)


class Rules(NamedTuple):
    """The members of the record StepRules. The defaults solve as far as FP64 allows."""

    max_iterations: int = 200
    function_tolerance: float = 1e-14
    step_tolerance: float = 1e-12
    initial_damping: float = 1e-4
    least_damping: float = 1e-16
    most_stretch: float = 1.0
    patient_tolerance: float = 0.0
    is_smooth: bool = False


class LevenbergMarquardt:
    """The state of a batch of minimisations, each with its own damping and status.

    The steps come from `DenseSteps` where a model sums J^T J itself, and from `SparseSteps` for a `Problem`.
    """

    def __init__(self, items: int, device: torch.device) -> None:
        self.items, self.device = items, device
        self.states, self.rules = Records("StepState", device, items), Records("StepRules", device)
        self._written_rules: Rules | None = None

    def follow(self, rules: Rules) -> None:
        if rules != self._written_rules:
            self._written_rules = None  # an interrupt may come between the next two lines
            self.rules.write(record("StepRules", **rules._asdict()))
            self._written_rules = rules

    def solve(
        self,
        advance: Callable[[], None],
        rules: Rules,
        should_stop: Callable[[Any], bool] = lambda states: False,
    ) -> Any:
        """Call `advance`, which iterates, until every item has stopped, and return the StepState records.

        `should_stop` sees the records after each call.
        """
        self.follow(rules)
        self.states.clear()
        while True:
            advance()
            states = self.states.read_array()
            if should_stop(states) or np.count_nonzero(states.getfield(np.int64)) == self.items:
                return states
