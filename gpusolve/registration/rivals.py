"""The back half of the search: refines the proposed poses as a batch, and ranks them."""

import numpy as np

from gpusolve.registration.assembly import WITHOUT_POSE
from gpusolve.registration.case import Case, Found, Solving
from gpusolve.registration.constraints import rows_of
from gpusolve.registration.judging import SURE_LEAD, covers_most
from gpusolve.registration.ranking import Ranked, distinct, in_order, weighed
from gpusolve.registration.search import Prepared, Proposals, propose
from gpusolve.registration.surface_jobs import MOST_WITNESSES
from gpusolve.runtime import as_record, joined

_SCREENING_STEPS = 16
_MOST_WEIGHED, _MOST_FINALISTS = 12, 3
_LIKE_SIZES = 1.1  # the search tolerates such a ratio
_MOST_PRIOR_MISS = 27.9  # chi-squared of six motions, which a right prior exceeds once in 10,000


def _proposals(case: Case, scale: float) -> Proposals:
    key = (*(case.input[name]["surfels"].item() for name in ("source", "target")), scale)
    if key not in case.proposals:
        source, target = (
            Prepared(as_record(case.input[name], "Surface"), as_record(summary, "SurfaceSummary"))
            for name, summary in (("source", case.source), ("target", case.target))
        )
        case.proposals[key] = propose(
            source, target, case.pairs.dtype, case.task.device, case.task.seed, scale
        )
    return case.proposals[key]


def _assumed_scales(case: Case) -> list[float]:
    """That of the start; and, if the scale is free, the one that makes the clouds equally large."""
    if not case.task.constraints.is_scaled:
        return [1.0]
    given = float(np.linalg.norm(case.input["constraints"]["start"]["rows"][0, :3]))
    by_size = float(case.target["survey"]["spread"] / case.source["survey"]["spread"])
    return [by_size] if 1 / _LIKE_SIZES < by_size / given < _LIKE_SIZES else [given, by_size]


def _from_guesses(case: Case, poses: np.ndarray, reach: float) -> np.ndarray:
    inputs = case.further_inputs(len(poses))
    inputs["guess"]["rows"], inputs["reach"] = rows_of(poses), reach
    return inputs


def _plausible(case: Case, founds: list[Found]) -> list[Found]:
    """Those with a pose, and of them those that a prior allows, if it allows any."""
    founds = [found for found in founds if found.status not in WITHOUT_POSE]
    if case.task.constraints.priors is None:
        return founds
    information = case.task.constraints.information(case.item)
    misses = [found.evidence["firmness"]["miss"] for found in founds]
    return [
        f for f, miss in zip(founds, misses, strict=True) if miss @ information @ miss < _MOST_PRIOR_MISS
    ] or founds


def screened(case: Case, unfinished: Found | None) -> Solving[list[Ranked]]:
    """The proposals, refined on a sample. A solve that was cut short goes on among them."""
    # A wide gate would let the unshared parts of a small overlap pull; but a wrong scale needs one.
    widening = 2 if case.task.constraints.is_scaled else 0.5
    proposed = (_proposals(case, scale) for scale in _assumed_scales(case))
    groups = [_from_guesses(case, poses, widening * reach) for poses, reach in proposed]
    if unfinished is not None and unfinished.status not in WITHOUT_POSE:
        groups.append(
            _from_guesses(case, unfinished.pose[None], unfinished.report["outcome"]["fit"]["reach"])
        )
    inputs = joined(groups)
    if not len(inputs):
        return []
    inputs["only_samples"], inputs["most_steps"], inputs["residuals"] = True, _SCREENING_STEPS, 0
    inputs["room"] = np.minimum(inputs["room"], MOST_WITNESSES)
    founds = sorted(_plausible(case, (yield inputs)), key=lambda found: -found.evidence["matched_facets"])
    return in_order(case, weighed(case, [founds[at] for at in distinct(case, founds)[:_MOST_WEIGHED]]))


def leader_of(ranked: list[Ranked]) -> Ranked:
    """The one with the best score, unless another covers most of both clouds."""
    widest = max(ranked, key=lambda each: each.covered)
    return widest if covers_most(widest, [each for each in ranked if each is not widest]) else ranked[0]


def with_leaders_refined(case: Case, ranked: list[Ranked]) -> Solving[list[Ranked]]:
    """The list, once its leader is solved on all points. Close ones are too: they may prove the same."""
    while ranked:
        leader = leader_of(ranked)
        close = [
            each
            for each in ranked[:_MOST_FINALISTS]
            if each is not leader and leader.lead_over(each.score) < SURE_LEAD
        ]
        # A planar scan is small, and its rough poses can be far enough off to seem distinct.
        finalists = ranked if case.task.constraints.is_planar else (leader, *close)
        if rough := [each for each in finalists if each.found.is_rough]:
            fits = [each.found.report["outcome"]["fit"] for each in rough]
            inputs = _from_guesses(case, np.array([each.found.pose for each in rough]), 0)
            inputs["reach"] = [max(fit["reach"], fit["loss_scale"]) for fit in fits]
            refined = weighed(case, _plausible(case, (yield inputs)))
            ranked = in_order(
                case, refined + [each for each in ranked if all(each is not other for other in rough)]
            )
        if ranked and not leader_of(ranked).found.is_rough:
            break
    return ranked
