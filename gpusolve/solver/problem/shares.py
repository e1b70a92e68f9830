"""Which residual blocks each rank of a team takes."""

from collections.abc import Sequence

import numpy as np

from gpusolve.runtime import Team
from gpusolve.solver.problem.parameters import Parameters
from gpusolve.solver.problem.residuals import Residuals


class Share:
    """This rank's blocks of one kind. Those that use the same eliminated block go to the same rank."""

    def __init__(self, kind: Residuals, eliminated: Sequence[Parameters], team: Team) -> None:
        self._kind, self._own, self._blocks = kind, kind, None
        self._contents: object = None
        if team.is_distributed:
            owners = [indices.tensor.numpy() for group, indices in kind.uses if group in eliminated]
            self._blocks = np.flatnonzero(team.owns(owners[0])) if owners else team.share(len(kind))

    def residuals(self) -> Residuals:
        """With the kind's present function and data."""
        if self._blocks is not None and (contents := self._kind.contents()) != self._contents:
            self._own, self._contents = self._kind.take(self._blocks), contents
        return self._own
