"""Settles the pairs whose first solve left doubt: holds their weak motions, and searches for better poses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusolve.registration import messages
from gpusolve.registration.assembly import WITHOUT_POSE, Note
from gpusolve.registration.case import Case, Found, Pairs, Solving
from gpusolve.registration.icp import MOST_ITEMS, Solves, solve_all
from gpusolve.registration.judging import SURE_LEAD, TIE, Decision, judge
from gpusolve.registration.ranking import Ranked, in_order, others_than, weighed
from gpusolve.registration.rivals import leader_of, screened, with_leaders_refined
from gpusolve.registration.weakness import find_weakness
from gpusolve.runtime import joined, on_device
from gpusolve.solver import stop_code
from gpusolve.status import Status

_MOST_CASES = 256  # at once: each screens dozens of poses, in up to a megabyte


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


def _is_settled(case: Case, local: Found) -> bool:
    """Whether no search could change the verdict on the solve from the start."""
    if case.task.is_refinement and (local.status is not Status.CONVERGED or not case.task.challenges):
        return True
    if local.status is Status.DEGENERATE:
        return bool(local.evidence["explains_detail"])
    return local.status is Status.CONVERGED and not local.report["is_doubtful"]


def _best_of(case: Case, ranked: list[Ranked], local: Found, own: Ranked | None) -> Solving[Decision]:
    """`own` is the solve from the start, if that came to rest."""
    ranked = yield from with_leaders_refined(case, ranked)
    if not ranked:
        return Decision(local, local.status if local.status in WITHOUT_POSE else Status.POOR_FIT)
    best = leader_of(ranked)
    if (
        own is not None
        and local.status is Status.CONVERGED
        and best is ranked[0]
        and best.lead_over(own.score) < TIE
    ):
        best = own  # of equal poses, the one near the start
    rivals = others_than(case, best, ranked)
    if best.found.weakness is None:
        best = best._replace(found=(yield from _without_weak_motions(case, best.found)))
    decision = judge(case, best, rivals, is_near_start=False)
    is_no_better = (
        own is not None and decision.status is not Status.CONVERGED and best.lead_over(own.score) < SURE_LEAD
    )
    return Decision(local, local.status) if is_no_better and local.status is Status.DEGENERATE else decision


def _decide(case: Case, local: Found) -> Solving[Decision]:
    if case.task.always_searches:
        return (yield from _best_of(case, (yield from screened(case, local)), local, None))
    local = yield from _without_weak_motions(case, local)
    if _is_settled(case, local):
        return Decision(local, local.status)
    if local.status in (*WITHOUT_POSE, Status.STOPPED):
        return (yield from _best_of(case, (yield from screened(case, local)), local, None))

    (own,) = weighed(case, [local])
    rivals = others_than(case, own, (yield from screened(case, None)))
    decision = judge(case, own, rivals, is_near_start=True)
    if case.task.is_refinement or decision.status is Status.CONVERGED:
        return decision
    return (yield from _best_of(case, in_order(case, [own, *rivals]), local, own))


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
            inputs = joined(list(requests.values()))
            for first in range(0, len(inputs), MOST_ITEMS):
                solves = solve_all(pairs.task, inputs[first : first + MOST_ITEMS], pairs.dtype, True)
                founds += [Found(solves, at) for at in range(len(solves.inputs))]
        unclaimed = iter(founds)
        answers = {item: [next(unclaimed) for _ in request] for item, request in requests.items()}
    return decisions


def _note_on(case: Case, decision: Decision) -> Note:
    found, status, runners_up = decision
    poses = np.reshape([each.found.pose for each in runners_up], (-1, 4, 4))
    note = Note(messages.explain(case, found, status, poses), runners_up=poses)
    return note if found.weakness is None else note._replace(weak_directions=found.weakness.directions)


def decisions(pairs: Pairs, solves: Solves) -> Iterator[tuple[Case, Decision]]:
    """Of the pairs whose first solves left doubt."""
    reports, proposals = solves.reports, dict[Any, Any]()
    doubtful = (
        range(len(reports)) if pairs.task.always_searches else np.flatnonzero(reports["is_doubtful"]).tolist()
    )
    for first in range(0, len(doubtful), _MOST_CASES):
        cases = {
            item: Case(pairs, item, solves.inputs[item : item + 1].copy(), proposals)
            for item in doubtful[first : first + _MOST_CASES]
        }
        waiting = {item: _decide(case, Found(solves, item)) for item, case in cases.items()}
        yield from ((cases[item], decision) for item, decision in _run_together(pairs, waiting).items())


def decide_all(pairs: Pairs, solves: Solves) -> tuple[dict[int, Note], dict[int, Found]]:
    """Make the reports of the first solves final. Returns the notes, and the solves that took their place."""
    reports, notes, replaced = solves.reports, dict[int, Note](), dict[int, Found]()
    for case, decision in decisions(pairs, solves):
        item = case.item
        notes[item] = _note_on(case, decision)  # a runner-up may be the report that is replaced
        reports[item], replaced[item] = decision.found.report, decision.found
        reports["outcome"]["stop"][item] = stop_code(decision.status)
    return notes, replaced
