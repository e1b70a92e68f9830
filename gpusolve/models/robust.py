"""Finds false loop closures by graduated non-convexity (Yang, Antonante, Tzoumas and Carlone, 2020).

The aim is truncated least squares: an edge whose chi-squared passes a threshold costs no more. A surrogate
for it starts convex and hardens. At first each closure pulls with the same faint force, however wrong it
is, so the trusted edges decide the map. The force then grows, and those that stay far off are let go.
"""

import numpy as np

from gpusolve.models.graph import Graph
from gpusolve.models.optimizer import GraphProblem
from gpusolve.models.parts import label_parts
from gpusolve.runtime import DeviceLike

_CONFIDENCE = 0.999  # that an edge whose information is right stays under the threshold
_HARDENING = 1.4  # for each round, as in the paper
_HARDEST = 1e4  # the surrogate then differs from the truncated cost within 0.01% of the threshold only
_STEPS = 3  # for each round: the weights change before more would pay
_FAINT = 1e-6


def _weights(ratios: np.ndarray, hardness: float) -> np.ndarray:
    pull = np.sqrt(hardness * (hardness + 1) / np.maximum(ratios, np.finfo(np.float32).tiny))
    return np.clip(pull - hardness, 0, 1)


class _Search(GraphProblem):
    def __init__(self, graph: Graph, device: DeviceLike) -> None:
        from scipy.special import chdtri  # takes a tenth of a second to import

        super().__init__(graph, device)
        self.threshold = chdtri(graph.space.freedom, 1 - _CONFIDENCE)

    def weigh(self, weights: np.ndarray) -> None:
        self.errors.information = weights[:, None, None] * self.graph.matrices

    def ratios(self) -> np.ndarray:
        """Each edge's chi-squared at its full information, over the threshold."""
        errors = self.errors.evaluate(self.device)
        return np.einsum("ki,kij,kj->k", errors, self.graph.matrices, errors) / self.threshold

    def start_from(self, trusted: np.ndarray) -> None:
        """Other edges only place the pieces that the trusted ones leave apart."""
        pieces = label_parts(len(self.graph.poses), self.graph.edges[trusted])[self.graph.edges]
        weights = np.where(trusted, 1, _FAINT * (pieces[:, 0] != pieces[:, 1]))
        self.weigh(weights)
        self.start_chordal(weights)

    def harden(self, believed: np.ndarray) -> np.ndarray:
        """Take the other edges from the convex surrogate to the truncated cost. Returns the last ratios."""
        ratios, weights = self.ratios(), believed.astype(float)
        hardness = 1 / max(2 * ratios[~believed].max() - 1, 1)  # the most at which it is convex for all
        while hardness < _HARDEST:
            previous, weights = weights, np.where(believed, 1, _weights(ratios, hardness))
            if np.array_equal(weights, previous) and np.isin(weights, (0, 1)).all():
                break
            self.weigh(weights)
            self.problem.solve(device=self.device, max_iterations=_STEPS, initial_damping=0)
            ratios, hardness = self.ratios(), hardness * _HARDENING
        return ratios


def consistent_edges(graph: Graph, trusted: np.ndarray, device: DeviceLike) -> np.ndarray:
    """A mask of the edges to keep, the trusted ones among them."""
    search = _Search(graph, device)
    search.start_from(trusted)
    kept, least_cost = trusted, np.inf
    # A true closure can be let go while false ones still bend the map, so the rejected are tried again.
    while not kept.all():
        ratios = search.harden(kept)
        found = trusted | (ratios <= 1)
        cost = np.where(found, ratios, 1).sum()
        if cost >= least_cost or np.array_equal(found, kept):
            break
        kept, least_cost = found, cost
    return kept
