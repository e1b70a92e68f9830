"""More descents for the fits that stopped at a doubtful point. A result is replaced only by a better one."""

from collections.abc import Callable

import torch

from gpusolve.optimize import outcome as codes
from gpusolve.optimize.autograd import sizes_of
from gpusolve.optimize.outcome import Outcome
from gpusolve.optimize.settings import Box, Settings

LEAST_GAIN = 1e-6  # of the cost, for another minimum to count as better
_NUDGE = 1e-3  # of a parameter, or of 1 if it is zero
_SHORT_REACH = 0.25
_FEW_PARAMETERS = 32  # with more, descents are too dear to spend on long shots
_GOLDEN_RATIO = (1 + 5**0.5) / 2

Run = Callable[[torch.Tensor, Box, Settings], Outcome]  # solves these rows; the box has a row for each


class SecondLook:
    """Improves `best` in place. `box` has one row for each of its items."""

    def __init__(self, best: Outcome, box: Box, settings: Settings, run: Run) -> None:
        self._best, self._box, self._settings, self._run = best, box, settings, run

    def take(self) -> None:
        best = self._best
        is_blind = self._has(codes.SEES_NOTHING)
        for has_own_units in (True, False):
            self._start_again(has_own_units)
        self._leave_saddles(is_blind, from_start=False)
        if best.x.shape[1] <= _FEW_PARAMETERS:
            self._leave_saddles(is_blind, from_start=True)
            self._leave_kinks()
        best.stop[is_blind & self._has(codes.SEES_NOTHING)] = codes.DEGENERATE

    def _has(self, doubt: int) -> torch.Tensor:
        return (self._best.doubts & doubt != 0) & (self._best.stop == codes.CONVERGED)

    def _leave_saddles(self, is_blind: torch.Tensor, from_start: bool) -> None:
        """Each parameter moves by a different share, so that terms that are alike part."""
        rows, box = self._select(self._has(codes.LACKS_RANK))
        if not len(rows):
            return
        x = box.start if from_start else self._best.x[rows]
        shares = 1 + torch.arange(x.shape[1], dtype=x.dtype, device=x.device) * _GOLDEN_RATIO % 1
        step = (_SHORT_REACH if from_start else _NUDGE) * shares * torch.where(x == 0, 1, x)
        moved = x + step
        if box.lower is not None:
            is_inside = moved.clamp(box.lower, box.upper) == moved
            moved = torch.where(is_inside, moved, x - step).clamp(box.lower, box.upper)
        found = self._try(rows, box._replace(start=moved), self._settings)
        is_blind[rows] &= found.doubts & (codes.SEES_NOTHING | codes.HAS_FADED) == codes.SEES_NOTHING

    def _start_again(self, has_own_units: bool) -> None:
        """In short steps. With its own units, each parameter's change is damped as a share of its start."""
        best = self._best
        has_failed = (best.stop == codes.NUMERICAL_FAILURE) | (best.stop == codes.MAX_ITERATIONS)
        has_run_off = (best.doubts & codes.HAS_FADED != 0) | has_failed
        rows, box = self._select(has_run_off & (best.iterations > 0))
        if has_own_units:
            box = box._replace(units=sizes_of(box.start))
        if len(rows):
            self._try(rows, box, self._settings._replace(reach=_SHORT_REACH, is_cautious=True))

    def _leave_kinks(self) -> None:
        """A kink in one parameter spoils every step. Held there, it lets the others finish."""
        for held in range(self._best.x.shape[1]):
            rows, box = self._select(self._has(codes.STALLED))
            if not len(rows):
                return
            x = self._best.x[rows]
            lower = torch.full_like(x, -torch.inf) if box.lower is None else box.lower.clone()
            upper = torch.full_like(x, torch.inf) if box.upper is None else box.upper.clone()
            lower[:, held] = upper[:, held] = x[:, held]
            found = self._descend(rows, Box(x, lower, upper, box.units), self._settings)
            gains = found.cost < self._best.cost[rows]
            if gains.any():
                among = gains.nonzero()[:, 0]
                self._try(rows[among], box._replace(start=found.x).only(among), self._settings, least_gain=0)

    def _select(self, mask: torch.Tensor) -> tuple[torch.Tensor, Box]:
        rows = (mask & self._has_room()).nonzero()[:, 0]
        return rows, self._box.only(rows)

    def _has_room(self) -> torch.Tensor | bool:
        return self._settings.iterations is None or self._best.iterations + 1 < self._settings.iterations

    def _descend(self, rows: torch.Tensor, box: Box, settings: Settings) -> Outcome:
        """An explicit limit holds for all descents together, and each start counts against it."""
        if settings.iterations is not None:
            left = settings.iterations - 1 - self._best.iterations[rows, None].double()
            box = box._replace(allowance=left.clamp(min=0))
        found = self._run(rows, box, settings)
        self._best.iterations[rows] += found.iterations + 1
        return found._replace(iterations=self._best.iterations[rows])

    def _try(
        self, rows: torch.Tensor, box: Box, settings: Settings, least_gain: float = LEAST_GAIN
    ) -> Outcome:
        best, found = self._best, self._descend(rows, box, settings)
        rescues = (found.stop == codes.CONVERGED) & (best.stop[rows] != codes.CONVERGED)
        margin = torch.where(rescues, LEAST_GAIN, -least_gain).double()
        is_better = found.cost < best.cost[rows] * (1 + margin)
        best.put(rows[is_better], found.only(is_better))
        return found
