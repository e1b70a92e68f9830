"""What the batched fits return."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gpusolve.optimize.results import MESSAGES
from gpusolve.runtime import Array, as_array
from gpusolve.solver import STATUSES, message_table

_MESSAGES = message_table(MESSAGES)


@dataclass(frozen=True, eq=False)
class BatchFit:
    """Each array has the batch's shape, and then that of one item's value."""

    x: Array  # the best point found; the start, if the item could not begin
    covariance: Array  # as curve_fit's pcov; NaN for an item that failed
    cost: Array
    success: Array
    iterations: Array
    rank: Array  # of the Jacobian
    derivatives: str  # "traced", "autograd" or "differences"
    device: str
    _codes: Array = field(repr=False)

    # These two are made on first use: for a million items they take longer than the fits do.
    @cached_property
    def status(self) -> Any:
        """A NumPy array of gpusolve.Status."""
        return STATUSES[as_array(self._codes, "status")]

    @cached_property
    def message(self) -> Any:
        return _MESSAGES[as_array(self._codes, "status")]
