"""A pose graph as a `Problem`, and its start."""

import math

import numpy as np

from gpusolve.models.chordal import chordal_rotations
from gpusolve.models.graph import Graph
from gpusolve.models.inputs import Where
from gpusolve.models.parts import find_parts
from gpusolve.solver import Problem


class GraphProblem:
    def __init__(self, graph: Graph, where: Where) -> None:
        self.graph, self.where, self.parts = graph, where, find_parts(graph)
        self._relaxation = Problem()  # solved first, and it links the poses alike
        self.problem = Problem(like=self._relaxation)
        self.poses = self.problem.add_parameters(graph.poses, graph.space.manifold, constant=self.parts.held)
        ends = (self.poses[end] for end in graph.edges.T)
        self.errors = self.problem.add_residuals(
            graph.space.error, *ends, graph.measured, information=graph.information
        )

    def start_chordal(self) -> float:
        """Move to the chordal start, and return its cost."""
        graph, parts, dimension = self.graph, self.parts, self.graph.space.dimension
        start = graph.poses[parts.leaders].take(parts.labels, axis=0)
        start[:, dimension:] = chordal_rotations(self._relaxation, graph, parts.anchors, self.where)
        del self._relaxation  # frees its memory once the analysis is handed on
        start[parts.anchors] = graph.poses[parts.anchors]
        self.poses.value = start
        # With all positions in one place, turning a pose moves no other. So one linear step both finds the
        # positions and refines the rotations. Anchors elsewhere spoil that, and the rotations are then held.
        if is_spread := len(parts.anchors) > len(parts.leaders):
            self.poses.constant = parts.held[:, None] | (np.arange(graph.space.freedom) >= dimension)
        cost = self.problem.solve(max_iterations=1, initial_damping=0, **self.where).cost
        if is_spread:
            self.poses.constant = parts.held
        return cost

    def choose_start(self, start: str) -> tuple[str, float]:
        """Move to a start. Returns its name, and the cost of the given poses: NaN if any is missing."""
        given_cost = self.problem.cost(self.where["device"]) if self.graph.known.all() else math.nan
        if start == "given":
            return "given", given_cost
        if given_cost <= self.start_chordal():
            self.poses.value = self.graph.poses
            return "given", given_cost
        return "chordal", given_cost
