"""Finds false loop closures by graduated non-convexity (Yang, Antonante, Tzoumas and Carlone, 2020).

The aim is truncated least squares: an edge whose chi-squared passes a threshold costs no more. A surrogate
for it starts convex and hardens. At first each closure pulls with the same faint force, however wrong it
is, so the trusted edges decide the map. The force then grows, and those that stay far off are let go.

False closures that pull the same way can bend a pliant map until they fit. So the first pass has a stricter
threshold, and the edges that it rejects are then tried again, on a map that the others have stiffened.
"""

import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from gpusolve.models.graph import Graph, Space
from gpusolve.models.inputs import Where
from gpusolve.models.optimizer import GraphProblem
from gpusolve.models.parts import label_parts
from gpusolve.runtime import Team

_CONFIDENCE = 0.999  # that an edge whose information is right stays under the threshold
_HARDENING = 1.4  # for each round, as in the paper
_HARDEST = 1e4  # the surrogate then differs from the truncated cost within 0.01% of the threshold only
_STEPS = 2  # for each round: the weights change before more would pay
_FIRST_STRICTNESS = 4.0  # half as many standard deviations
_FAINT = 1e-6


def threshold_for(space: Space) -> float:
    """The chi-squared past which an edge is taken for false."""
    from scipy.special import chdtri  # takes a tenth of a second to import

    return chdtri(space.freedom, 1 - _CONFIDENCE)


def _weights(ratios: np.ndarray, hardness: float) -> np.ndarray:
    pull = np.sqrt(hardness * (hardness + 1) / np.maximum(ratios, np.finfo(np.float32).tiny))
    return np.clip(pull - hardness, 0, 1)


class Watch:
    """The user's `progress` and `max_time`, for the search."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._team = Team.of(options.get("distributed", False))
        self._progress, self._limit, self._start = (
            options.get("progress") and not self._team.rank,
            options.get("max_time"),
            time.perf_counter(),
        )

    def time_left(self) -> float | None:
        if not (isinstance(self._limit, int | float) and self._limit >= 0):
            return self._limit  # `Problem.solve` judges it
        return max(float(self._limit) - (time.perf_counter() - self._start), 0)

    def __call__(self, hardness: float, left_out: int) -> bool:
        """Report a round, and say whether time is up."""
        if self._progress:
            print(
                f"robust search: hardness {hardness:.1e}, {left_out} edges left out",
                file=sys.stderr,
                flush=True,
            )
        return any(self._team.collect(self.time_left() == 0))


class _Search:
    """`graph` has all the edges, and the present poses."""

    def __init__(self, graph: Graph, trusted: np.ndarray, where: Where, watch: Watch) -> None:
        self.graph, self.trusted, self.where, self.watch = graph, trusted, where, watch
        self.threshold = threshold_for(graph.space)
        self.whole = GraphProblem(graph, where)
        # This names any invalid information while the edges still have the user's numbers.
        self.whole.errors.cost(where["device"])
        self._model, self._is_used = self.whole, np.empty(0, bool)
        # Other edges only place the pieces that the trusted ones leave apart.
        pieces = label_parts(len(graph.poses), graph.edges[trusted])[graph.edges]
        model = self._weighted(np.where(trusted, 1, _FAINT * (pieces[:, 0] != pieces[:, 1])))
        model.start_chordal()
        self._adopt(model)

    def _weighted(self, weights: np.ndarray) -> GraphProblem:
        """Edges of no weight are left out, since false closures fill a sparse factor in."""
        is_used = weights > 0
        information = weights[is_used, None, None] * self.graph.matrices[is_used]
        if np.array_equal(is_used, self._is_used):
            self._model.errors.information = information
        else:
            graph = replace(self.graph.with_edges(is_used), information=information)
            self._model, self._is_used = GraphProblem(graph, self.where), is_used
        return self._model

    def _adopt(self, model: GraphProblem) -> None:
        self.whole.poses.value = poses = model.poses.value
        self.graph = replace(self.graph, poses=poses)
        self.ratios = self.whole.errors.chi_squared(self.where["device"]) / self.threshold

    def harden(self, believed: np.ndarray, strictness: float = 1.0) -> tuple[np.ndarray, float]:
        """Take the other edges from the convex surrogate to the truncated cost.

        Returns a mask of the edges that are then trusted or under the threshold, and the truncated cost.
        """
        # The most at which the surrogate is convex for them all.
        hardness, weights = (
            1 / (2 * strictness * self.ratios.max(where=~believed, initial=1) - 1),
            np.empty(0),
        )
        while hardness < _HARDEST:
            previous, weights = weights, np.where(believed, 1, _weights(strictness * self.ratios, hardness))
            if not weights.any() or (np.array_equal(weights, previous) and not (weights % 1).any()):
                break
            if self.watch(hardness, int((weights == 0).sum())):
                break
            model = self._weighted(weights)
            model.problem.solve(max_iterations=_STEPS, initial_damping=0, **self.where)
            self._adopt(model)
            hardness *= _HARDENING
        kept = self.trusted | (self.ratios <= 1)
        return kept, np.where(kept, self.ratios, 1).sum()


def consistent_edges(graph: Graph, trusted: np.ndarray, where: Where, watch: Watch) -> np.ndarray:
    """A mask of the edges to keep, the trusted ones among them."""
    search = _Search(graph, trusted, where, watch)
    kept, cost = search.harden(trusted, _FIRST_STRICTNESS)
    while not kept.all():
        found, found_cost = search.harden(kept)
        if found_cost >= cost or np.array_equal(found, kept):
            break
        kept, cost = found, found_cost
    if not kept.any():
        raise ValueError("Every edge disagrees with the fixed poses, so robust mode would reject them all.")
    return kept
