"""Settles the pairs whose first solve left doubt: holds weak motions, searches for better poses, and says why."""

from typing import NamedTuple

import numpy as np

from gpusolve.registration import messages
from gpusolve.registration.assembly import WITHOUT_POSE, Note
from gpusolve.registration.case import Case, Found, Pairs, Solving
from gpusolve.registration.constraints import on_device
from gpusolve.registration.icp import MOST_ITEMS, Solves, solve_all
from gpusolve.registration.ranking import Ranked, distinct, in_order, weighed
from gpusolve.registration.rivals import SURE_LEAD, screened, with_leaders_refined
from gpusolve.registration.weakness import find_weakness
from gpusolve.solver import stop_code
from gpusolve.status import Status

_TIE = 0.15  # a lead that sampling alone explains
_MOST_CONTRADICTED = 0.1  # of the matched facets, for a pose that only its start tells from others
_LEAST_FACETS = 1.5  # likewise


class Decision(NamedTuple):
    found: Found
    status: Status
    runners_up: list[Ranked] = []


def _without_weak_motions(case: Case, found: Found) -> Solving[Found]:
    """A degenerate pose, solved again with its weak motions where the start or the prior has them."""
    if found.status is not Status.DEGENERATE:
        return found
    weakness = find_weakness(found.evidence["firmness"], case.task.constraints, case.item)
    inputs, subspace = case.further_inputs(1), on_device(weakness.subspace, case.task.device)
    inputs["constraints"]["subspace"] = subspace.data_ptr()
    (held,) = yield inputs
    if held.status in (*WITHOUT_POSE, Status.POOR_FIT):  # what they share does not reach back to the start
        held, weakness = (
            found,
            find_weakness(found.evidence["firmness"], case.task.constraints._replace(priors=None), 0),
        )
    weakness.amend(held.report)
    return held._replace(weakness=weakness)


def _judge(own: Ranked, rivals: list[Ranked], is_near_start: bool) -> Decision:
    """A pose passes if it clearly beats all others. One near the caller's start need only be as good, and sound."""
    found = own.found
    if found.weakness is not None:  # its own kind differ from it only where the prior has spoken
        rivals = [each for each in rivals if each.found.evidence["is_firm"]]
    lead = own.lead_over(max([0.0, *(each.score for each in rivals)]))
    is_sound = own.contradicted < _MOST_CONTRADICTED * own.matched and own.matched > _LEAST_FACETS
    if found.status is not Status.CONVERGED:
        return Decision(found, found.status)
    if lead > SURE_LEAD or (is_near_start and is_sound and lead > -_TIE):
        return Decision(found, Status.CONVERGED)
    close = [each for each in rivals if own.lead_over(each.score) < min(max(lead, 0) + 2 * _TIE, SURE_LEAD)]
    is_tied = bool(close) and lead > -SURE_LEAD and own.contradicted < 2 * _MOST_CONTRADICTED * own.matched
    return Decision(found, Status.AMBIGUOUS if is_tied else Status.POOR_FIT, close)


def _others(case: Case, own: Ranked, ranked: list[Ranked]) -> list[Ranked]:
    return [ranked[at - 1] for at in distinct(case, [own.found, *(each.found for each in ranked)])[1:]]


def _decide(case: Case, first: Found) -> Solving[Decision]:
    task = case.task
    local = first if task.always_searches else (yield from _without_weak_motions(case, first))
    if not task.always_searches and local.status not in WITHOUT_POSE:
        if local.status is Status.CONVERGED and not local.report["is_doubtful"]:
            return Decision(local, local.status)
        if local.status is Status.DEGENERATE and local.evidence["explains_detail"]:
            return Decision(local, local.status)
    if task.is_refinement and (local.status is not Status.CONVERGED or not task.challenges):
        return Decision(local, local.status)

    is_finished = not task.always_searches and local.status not in (*WITHOUT_POSE, Status.STOPPED)
    ranked = yield from screened(case, None if is_finished or local.status in WITHOUT_POSE else local)
    own = weighed(case, [local])[0] if is_finished else None
    if own is not None:
        decision = _judge(own, ranked := _others(case, own, ranked), is_near_start=True)
        if task.is_refinement or decision.status is Status.CONVERGED:
            return decision
        ranked = in_order(case, [own, *ranked])
    ranked = yield from with_leaders_refined(case, ranked)
    ranked = [each for each in ranked if not each.found.input["only_samples"]][:1] + ranked
    if not ranked or ranked[0].found.input["only_samples"]:
        return Decision(local, Status.POOR_FIT if local.status not in WITHOUT_POSE else local.status)
    best = ranked[0]
    if own is not None and local.status is Status.DEGENERATE and best.lead_over(own.score) < SURE_LEAD:
        return Decision(local, local.status)
    if best.found.weakness is None:
        best = best._replace(found=(yield from _without_weak_motions(case, best.found)))
    return _judge(best, _others(case, best, ranked), is_near_start=False)


def _run_together(pairs: Pairs, waiting: dict[int, Solving[Decision]]) -> dict[int, Decision]:
    """Run the cases side by side, with the solves that they ask for at one time as one batch."""
    decisions: dict[int, Decision] = {}
    answers: dict[int, list[Found] | None] = dict.fromkeys(waiting)
    while answers:
        requests = {}
        for item, answer in answers.items():
            try:
                requests[item] = waiting[item].send(answer)  # type: ignore[arg-type]
            except StopIteration as done:
                decisions[item] = done.value
        founds: list[Found] = []
        if requests:
            inputs = np.concatenate(list(requests.values()))
            for first in range(0, len(inputs), MOST_ITEMS):
                solves = solve_all(pairs.task, inputs[first : first + MOST_ITEMS], pairs.dtype, True)
                founds += [Found(solves, at) for at in range(len(solves.inputs))]
        unclaimed = iter(founds)
        answers = {item: [next(unclaimed) for _ in request] for item, request in requests.items()}
    return decisions


def decide_all(pairs: Pairs, solves: Solves) -> tuple[dict[int, Note], dict[int, Found]]:
    """Make the reports of the first solves final. Returns the notes, and the solves that took their place."""
    reports = solves.reports
    doubtful = (
        range(len(reports)) if pairs.task.always_searches else np.flatnonzero(reports["is_doubtful"]).tolist()
    )
    if not doubtful:
        return {}, {}
    proposals: dict[tuple[int, int, float], object] = {}
    cases = {item: Case(pairs, item, solves.inputs[item : item + 1].copy(), proposals) for item in doubtful}
    decisions = _run_together(
        pairs, {item: _decide(case, Found(solves, item)) for item, case in cases.items()}
    )
    notes = {}
    for item, (found, status, runners_up) in decisions.items():
        reports[item] = found.report
        reports["outcome"]["stop"][item] = stop_code(status)
        poses = np.reshape([each.found.pose for each in runners_up], (-1, 4, 4))
        is_weak = status is Status.DEGENERATE and found.weakness is not None
        note = Note(messages.explain(cases[item], found, status, poses), runners_up=poses)
        notes[item] = note._replace(weak_directions=found.weakness.directions) if is_weak else note
    return notes, {item: decision.found for item, decision in decisions.items()}
