"""Orders the poses of one pair by the facets that speak for and against each."""

from typing import Any, NamedTuple

import numpy as np

from gpusolve.registration.case import Case, Found
from gpusolve.runtime import Records, as_record, constant, load, on_device, zeroed_records

_LEAST_SEPARATION = 0.05  # of two distinct poses: radians, plus the centroid's shift in spreads
_FEW_CONTRADICTED = 0.1  # of the matched facets
_PLANAR_VARIANCE = 2  # two lines coincide by chance more easily than two planes do
_PARTS = constant("registration/weighing.h", "kWeighingParts")


class Ranked(NamedTuple):
    found: Found
    matched: float  # facets; see csrc/registration/witnesses.h
    contradicted: float
    covered: float  # the lesser of the shares of each cloud that lie on the other
    is_planar: bool

    @property
    def score(self) -> float:
        return self.matched - self.contradicted

    @property
    def is_sound(self) -> bool:
        return self.contradicted < _FEW_CONTRADICTED * self.matched

    def lead_over(self, score: float) -> float:
        """In standard deviations, as if facets came by chance. Contradictions make it far less sure."""
        variance = (self.matched / 2 + 4 * self.contradicted) * (_PLANAR_VARIANCE if self.is_planar else 1)
        return (self.score - score) / max(variance, 1e-9) ** 0.5


def weighed(case: Case, founds: list[Found]) -> list[Ranked]:
    if not founds:
        return []
    device, contenders = case.task.device, zeroed_records("Contender", len(founds))
    outcomes = [found.report["outcome"] for found in founds]
    contenders[:] = [(each["pose"], each["scale"], each["fit"]["noise"]) for each in outcomes]
    facets = Records("Facets", device, 2 * _PARTS * len(founds))
    surfaces = (as_record(case.input[name], "Surface") for name in ("source", "target"))
    kernels = load("registration/weighing.h", device, Real=case.pairs.dtype, kDimension=3)
    kernels.weigh.on_blocks(_PARTS, *surfaces, on_device(contenders, device), facets, items=2 * len(founds))
    sums = facets.read_array().view(np.float64).reshape(len(founds), 2, _PARTS, 3).sum(axis=2)
    # The smaller cloud has more of its witnesses on what the two share.
    is_planar = case.task.constraints.is_planar
    size, power = ("length", 1) if is_planar else ("area", 2)
    source, target = case.source["survey"][size] * contenders["scale"] ** power, case.target["survey"][size]
    share = (target / (source + target))[:, None]
    totals = share * sums[:, 0] + (1 - share) * sums[:, 1]
    totals[:, 2] = sums[:, :, 2].min(axis=1)
    return [
        Ranked(found, matched, contradicted, covered, is_planar)
        for found, (matched, contradicted, covered) in zip(founds, totals.tolist(), strict=True)
    ]


def separations(case: Case, poses: Any) -> np.ndarray:
    """Between each two of some 4x4 poses of the source."""
    poses = np.asarray(poses).reshape(-1, 4, 4)
    linear = poses[:, :3, :3].reshape(-1, 9)
    scales = np.linalg.norm(linear[:, :3], axis=1)
    pairwise = np.maximum.outer(scales, scales) + 1e-300  # a scale can collapse
    places = poses[:, :3] @ np.append(case.source["centroid"], 1)
    shifts = np.linalg.norm(places[:, None] - places, axis=2) / case.source["survey"]["spread"]
    return (shifts + np.linalg.norm(linear[:, None] - linear, axis=2) / np.sqrt(2)) / pairwise


def distinct(case: Case, founds: list[Found]) -> list[int]:
    """The positions of the first of each group of like poses."""
    if len(founds) < 2:
        return list(range(len(founds)))
    is_alike = (separations(case, [found.pose for found in founds]) < _LEAST_SEPARATION).tolist()
    kept: list[int] = []
    for at, row in enumerate(is_alike):
        if not any(row[other] for other in kept):
            kept.append(at)
    return kept


def in_order(case: Case, ranked: list[Ranked]) -> list[Ranked]:
    """The distinct ones, the best first. Of like ones, one that was solved on all points is kept."""
    ranked = sorted(ranked, key=lambda each: (each.found.is_rough, -each.score))
    kept = [ranked[at] for at in distinct(case, [each.found for each in ranked])]
    return sorted(kept, key=lambda each: -each.score)


def others_than(case: Case, own: Ranked, ranked: list[Ranked]) -> list[Ranked]:
    """Those that are distinct from one pose."""
    return [ranked[at - 1] for at in distinct(case, [own.found, *(each.found for each in ranked)])[1:]]
