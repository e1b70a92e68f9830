"""One pair whose first solve left doubt, and the further solves that it asks for."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from gpusolve.registration.icp import NEW_MEMORY, Solves
from gpusolve.registration.points import RawCloud
from gpusolve.registration.task import Task
from gpusolve.registration.weakness import Weakness
from gpusolve.solver import STATUSES
from gpusolve.status import Status

T = TypeVar("T")


class Pairs(NamedTuple):
    """The pairs of one batch of solves."""

    task: Task
    dtype: torch.dtype
    sources: np.ndarray  # a SurfaceSummary for each
    targets: np.ndarray
    clouds: Callable[[int], tuple[RawCloud, RawCloud]] | None = None  # for messages


class Found(NamedTuple):
    """One of some solves."""

    solves: Solves
    at: int
    weakness: Weakness | None = None  # if it was solved with weak motions held

    @property
    def is_rough(self) -> bool:
        """Whether it was solved on a sample only."""
        return bool(self.solves.inputs["only_samples"][self.at])

    @property
    def report(self) -> Any:
        return self.solves.reports[self.at]

    @property
    def evidence(self) -> Any:
        return self.solves.evidence[self.at]

    @property
    def status(self) -> Status:
        return STATUSES[self.report["outcome"]["stop"]]

    @property
    def pose(self) -> np.ndarray:
        return self.report["outcome"]["pose"].reshape(4, 4)

    def residuals(self) -> torch.Tensor:
        return self.solves.residuals(self.at)


class Case(NamedTuple):
    pairs: Pairs
    item: int
    input: np.ndarray  # of its first solve, as an array of one
    proposals: dict[Any, Any]  # shared by the cases of a batch, whose pairs may repeat

    @property
    def task(self) -> Task:
        return self.pairs.task

    @property
    def source(self) -> Any:
        return self.pairs.sources[self.item]

    @property
    def target(self) -> Any:
        return self.pairs.targets[self.item]

    def further_inputs(self, count: int) -> np.ndarray:
        """IcpInput records of solves that run to their end."""
        inputs = np.repeat(self.input, count)
        inputs["most_steps"] = inputs["most_travel"] = 0
        inputs["residuals"] = NEW_MEMORY if self.input["residuals"] else 0
        return inputs


# Yields IcpInput records and is sent their solves, so that those of many cases can run as one batch.
Solving = Generator[np.ndarray, list[Found], T]
