"""The verdict on a pose that was not beyond doubt: how it compares with the others that a search found.

The wrong poses of a scene show how well chance does in it. A right one stands out from them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpusolve.registration.case import Case, Found
from gpusolve.registration.ranking import Ranked
from gpusolve.status import Status

# Leads, in the standard deviations of `Ranked.lead_over`. A pose near the start was not picked as the best of
# many, so it needs less; and if nothing speaks against it, the start may settle a tie.
SURE_LEAD, _LEAD_NEAR_START, _TIE = 0.8, 0.5, 0.15
_FEW_CONTRADICTED = 0.1  # of the matched facets
_FACETS_PER_MOTION = 0.5  # any pose can match this many: three planes make a corner
# Small things get moved. A pose also stands out if it lays most of each cloud on the other, and no rival nearly does.
_MOST_COVERED, _RIVALS_COVER = 0.65, 0.75


class Decision(NamedTuple):
    found: Found
    status: Status
    runners_up: Sequence[Ranked] = ()


def covers_most(own: Ranked, rivals: Sequence[Ranked]) -> bool:
    return own.covered > _MOST_COVERED and all(
        each.covered < _RIVALS_COVER * own.covered and own.lead_over(each.score) > -SURE_LEAD
        for each in rivals
    )


def judge(case: Case, own: Ranked, rivals: Sequence[Ranked], is_near_start: bool) -> Decision:
    """`rivals` are distinct from it, and in order."""
    found, constraints = own.found, case.task.constraints
    if found.status is not Status.CONVERGED:
        return Decision(found, found.status)
    motions = len(constraints.free) * (2 if constraints.is_planar else 1)
    if found.weakness is not None:  # others of its kind differ only where the prior has spoken
        rivals, motions = [each for each in rivals if each.found.evidence["is_firm"]], 0
    lead = own.lead_over(max([0.0, *(each.score for each in rivals)]))
    is_sound = own.contradicted < _FEW_CONTRADICTED * own.matched
    needed = SURE_LEAD if not is_near_start else -_TIE if is_sound else _LEAD_NEAR_START
    if (lead > needed and own.matched > _FACETS_PER_MOTION * motions) or covers_most(own, rivals):
        return Decision(found, Status.CONVERGED)
    close = [each for each in rivals if own.lead_over(each.score) < min(max(lead, 0) + 2 * _TIE, SURE_LEAD)]
    is_tied = bool(close) and lead > -SURE_LEAD and own.contradicted < 2 * _FEW_CONTRADICTED * own.matched
    return Decision(found, Status.AMBIGUOUS if is_tied else Status.POOR_FIT, close)
