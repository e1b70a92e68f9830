"""The verdict on a pose that was not beyond doubt: how it compares with the others that a search found.

The wrong poses of a scene show how well chance does in it. A right one stands out from them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusolve.registration.case import Case, Found
from gpusolve.registration.ranking import Ranked
from gpusolve.status import Status

# Leads, in the standard deviations of `Ranked.lead_over`. A pose near the start was not picked as the best of
# many, so it needs less; and if nothing speaks against it, the start may settle a tie.
SURE_LEAD, _LEAD_NEAR_START, TIE = 0.85, 0.65, 0.2
_MOST_CONTRADICTED_IN_A_TIE = 0.2  # of the matched facets
_MOST_CHANGED = 0.4  # likewise, in a scene of which a quarter has moved
_FLAWLESS = 0.03  # likewise
_FACETS_PER_MOTION = 0.5  # any pose can match this many: three planes make a corner
_ALL_COVERED = 0.85  # as nearly as two scans ever cover each other
_FAIR_DETAIL, _FAIR_COVER = 0.4, 0.25
_MOST_SHIFT = 0.5  # in spreads
_MOST_COVERED, _LEAD_IN_COVER = 0.7, 0.1


class Decision(NamedTuple):
    found: Found
    status: Status
    runners_up: Sequence[Ranked] = ()


def covers_most(own: Ranked, rivals: Sequence[Ranked]) -> bool:
    """Whether a planar pose lays most of each scan on the other, and clearly more than any rival does.

    A planar scan has so few facets that one moved box rivals all its walls. A rival that nothing
    contradicts is not dismissed so easily.
    """

    def is_outdone(rival: Ranked) -> bool:
        is_real = rival.is_sound and rival.found.evidence["is_firm"]
        most = own.covered / 2 if is_real else own.covered - _LEAD_IN_COVER
        return rival.covered < most and own.lead_over(rival.score) > -SURE_LEAD

    return own.is_planar and own.covered > _MOST_COVERED and all(map(is_outdone, rivals))


def _only_turns(case: Case, found: Found) -> bool:
    """Whether the source's origin, where a scanner stands, or its centroid is near its starting place."""
    change = found.pose[:3] - case.input["constraints"]["start"]["rows"].reshape(3, 4)
    shifts = np.linalg.norm(change @ np.array([[0, 0, 0, 1], [*case.source["centroid"], 1]]).T, axis=0)
    return bool(
        shifts.min() < _MOST_SHIFT * case.source["survey"]["spread"] * found.report["outcome"]["scale"]
    )


def _stands_out(case: Case, own: Ranked, rivals: Sequence[Ranked], lead: float, is_near_start: bool) -> bool:
    constraints, evidence = case.task.constraints, own.found.evidence
    motions = 0 if own.found.weakness else len(constraints.free) * (2 if constraints.is_planar else 1)
    has_facets = own.matched > _FACETS_PER_MOTION * motions
    widest = max([0.0, *(each.covered for each in rivals)])
    if not is_near_start:
        # A smooth patch has few facets, but a large one does not fit flawlessly by chance.
        is_flawless = own.contradicted < _FLAWLESS * own.matched and own.covered > _FAIR_COVER
        is_telling = has_facets or (is_flawless and not constraints.is_planar)
        return is_telling and lead > SURE_LEAD and (widest < _ALL_COVERED or own.covered > widest / 2)

    has_changed_in_part = (
        not constraints.is_planar
        and own.covered > _MOST_COVERED
        and own.contradicted < _MOST_CHANGED * own.matched
        and evidence["matched_detail"] > _FAIR_DETAIL
    )
    is_symmetric = widest > max(_ALL_COVERED, own.covered - _LEAD_IN_COVER)
    may_tie = evidence["is_guided"] or not is_symmetric
    if (own.is_sound or has_changed_in_part) and has_facets and may_tie:
        return lead > -TIE / 2
    return lead > (_LEAD_NEAR_START if has_facets else SURE_LEAD) and (has_facets or own.is_sound)


def judge(case: Case, own: Ranked, rivals: Sequence[Ranked], is_near_start: bool) -> Decision:
    """`rivals` are distinct from it, and in order."""
    found = own.found
    if found.status is not Status.CONVERGED:
        return Decision(found, found.status)
    if found.weakness is not None:  # others of its kind differ only where the prior has spoken
        rivals = [each for each in rivals if each.found.evidence["is_firm"]]
    lead = own.lead_over(max([0.0, *(each.score for each in rivals)]))
    # Two halves of a bare hall also cover each other, the wrong way round. So cover alone proves nothing.
    is_widest = covers_most(own, rivals)
    if _stands_out(case, own, rivals, lead, is_near_start) or (is_widest and _only_turns(case, found)):
        return Decision(found, Status.CONVERGED)
    close = [each for each in rivals if own.lead_over(each.score) < min(max(lead, 0) + 2 * TIE, SURE_LEAD)]
    is_tied = (
        bool(close) and lead > -SURE_LEAD and own.contradicted < _MOST_CONTRADICTED_IN_A_TIE * own.matched
    )
    return Decision(found, Status.AMBIGUOUS if is_tied or (is_widest and close) else Status.POOR_FIT, close)
