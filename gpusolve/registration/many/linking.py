"""Chooses the pairs to register.

A solve from a start costs a small share of a search. So many pairs are glanced at, and a search is spent only
on a pair that would join two parts or close a long loop.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from gpusolve.registration.assembly import CONVERGED
from gpusolve.registration.many.audit import dismiss_rivals, drop_unconfirmed
from gpusolve.registration.many.cycles import agree, confirm, solve_graph
from gpusolve.registration.many.graph import ScanGraph, ends_of, poses_of
from gpusolve.registration.many.keywords import Hints
from gpusolve.registration.many.likeness import alike_scans
from gpusolve.registration.many.nearby import Markers, Nearby, leading
from gpusolve.registration.many.pairs import PairSolver
from gpusolve.registration.many.rough import RoughPoses
from gpusolve.registration.many.sequence import register_steps

_PARTNERS, _FEW_PARTNERS, _ALIKE_PARTNERS = 4, 2, 32  # of each scan
# The searches that a part may lose before it is left alone, besides one for every two of its scans.
_PATIENCE_NEARBY, _PATIENCE_ALIKE = 3, 24
_SCANS_PER_LOOP_SEARCH = 4


class Linker:
    """`run` fills `graph`, and sets `poses` to its solution and `nearby` to the pairs that are near there."""

    poses: np.ndarray
    nearby: Nearby

    def __init__(self, solver: PairSolver, hints: Hints) -> None:
        self._solver, self._hints, self._scans = solver, hints, solver.scans
        self._agreed, self._device = solver.team.agreed, solver.task.device
        self.graph, self._markers = ScanGraph(solver.scans), Markers(solver.scans, solver.task.device)
        self._given = RoughPoses(hints, self._scans)
        self._rough = self._given.poses
        self._glanced = self._searched = np.zeros(0, np.int64)  # keys, of pairs that need not be again
        self._covered: dict[int, set[int]] = defaultdict(set)  # by a search for a loop
        self.is_sequence = bool(hints.sequence)

    def run(self) -> None:
        hints, graph, has_pose = self._hints, self.graph, self._given.has_pose
        if has_pose.any():
            self._follow_poses()
        if hints.sequence or (hints.sequence is None and graph.parts().any()):
            self._follow_order()
        if graph.parts().any() and not has_pose.any():  # they may be in one frame already
            pairs = self._between_parts(self._near(self._rough, np.zeros(graph.count, int)).pairs)
            self._glance(pairs[leading(pairs, _FEW_PARTNERS)], self._rough)
        if graph.parts().any():
            self._join(np.r_[hints.pairs, self._alike[0]], None, _PATIENCE_ALIKE)
        self._close_loops(~self._given.is_borne_out)
        edges = graph.is_held.sum()
        self._search(hints.pairs)
        if not has_pose.all():
            self._search(self._unlike_earlier(self._distant_look_alikes()))
        if graph.is_held.sum() > edges:
            self._close_loops(np.zeros(graph.count, bool))
        if drop_unconfirmed(graph, self._solver, self.poses, self.nearby.ample()):
            self._solve()
            self.nearby = self._near(self.poses, graph.parts())
        dismiss_rivals(graph, self._solver, self.poses)

    def _near(self, poses: np.ndarray, frames: np.ndarray) -> Nearby:
        return self._agreed(self._markers.nearby(poses, frames))

    def _between_parts(self, pairs: np.ndarray) -> np.ndarray:
        labels = self.graph.parts()[pairs]
        return pairs[labels[:, 0] != labels[:, 1]]

    def _add(self, ties: np.ndarray, is_guided: bool | np.ndarray) -> None:
        ties["is_guided"] = is_guided
        if len(ties) and self._given.has_pose.any():
            # A tie that closes a loop may be far from poses that have drifted. The cycles check that one.
            parts = self.graph.parts()[ends_of(ties)]
            self._given.veto(ties, (parts[:, 0] != parts[:, 1]) | (ties["is_guided"] != 0))
        self.graph.add(ties)

    def _glance(self, pairs: np.ndarray, poses: np.ndarray, is_guided: bool = False) -> None:
        ends = self.graph.oriented(pairs[~self.graph.is_trusted(pairs)])
        self._add(self._solver.glance(ends, self._scans.starts(ends, poses)), is_guided)

    def _new(self, pairs: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each pair once, but for those whose keys are `known`."""
        pairs = pairs[self.graph.firsts(pairs)]
        return pairs[~np.isin(self.graph.keys(pairs), known)]

    def _search(self, pairs: np.ndarray) -> None:
        """With no start, so once is enough."""
        pairs = self._new(pairs, self._searched)
        self._searched = np.r_[self._searched, self.graph.keys(pairs)]
        self._add(self._solver.settle(self.graph.oriented(pairs[~self.graph.is_trusted(pairs)]), None), False)

    def _by_promise(self, pairs: np.ndarray) -> np.ndarray:
        """Those that are not trusted; first the ones whose glance came to rest."""
        graph, pairs = self.graph, pairs[~self.graph.is_trusted(pairs)]
        has_rested = np.isin(
            graph.keys(pairs), graph.keys(ends_of(graph.ties))[graph.ties["stop"] == CONVERGED]
        )
        return np.r_[pairs[has_rested], pairs[~has_rested]]

    def _follow_poses(self) -> None:
        has_pose = self._given.has_pose
        near = self._near(self._rough, np.where(has_pose, 0, np.arange(len(has_pose)) + 1)).pairs
        pairs = near[leading(near, _PARTNERS)]
        self._glance(pairs, self._rough, True)
        self._glanced = self.graph.keys(pairs[self._given.is_borne_out[pairs].all(axis=1)])
        self._join(self._by_promise(near), self._rough, _PATIENCE_NEARBY)

    def _join(self, candidates: np.ndarray, poses: np.ndarray | None, patience: int) -> None:
        """Try pairs in order until the parts are joined, or given up. From poses, the joints must be firm."""
        graph, width = self.graph, 1
        is_tried = np.zeros(len(candidates), bool)
        while True:
            parts = graph.parts(firm=poses is not None)
            labels, sizes = parts[candidates], np.bincount(parts)
            is_between = labels[:, 0] != labels[:, 1]
            losses = np.bincount(labels[is_between & is_tried].ravel(), minlength=len(sizes))
            smaller = np.where(sizes[labels[:, 0]] <= sizes[labels[:, 1]], labels[:, 0], labels[:, 1])
            left = np.flatnonzero(is_between & ~is_tried & (losses < patience + sizes // 2)[smaller])
            if not len(left):
                return
            chosen = left[leading(labels[left], width)]
            is_tried[chosen] = True
            if poses is None:
                self._search(candidates[chosen])
            else:
                ends = graph.oriented(candidates[chosen])
                self._add(self._solver.settle(ends, self._scans.starts(ends, poses)), True)
            width += graph.parts(firm=poses is not None).max() == len(sizes) - 1

    def _follow_order(self) -> None:
        graph, first = self.graph, np.arange(self.graph.count - 1)
        steps = np.c_[first, first + 1]
        steps = steps[~graph.is_trusted(steps)] if self.is_sequence else self._between_parts(steps)
        ends, has_poses = graph.oriented(steps), self._given.has_pose[steps].all(axis=1)
        starts = np.where(has_poses[:, None, None], self._scans.starts(ends, self._rough), np.nan)
        ties, self.is_sequence = register_steps(self._solver, ends, starts, self.is_sequence)
        self._add(ties, self.is_sequence)

    def _solve(self) -> None:
        self.poses, self.graph.ties["standing"] = self._agreed(solve_graph(self.graph, self._device))

    def _close_loops(self, is_untried: np.ndarray) -> None:
        """Pairs that lie near each other, but far apart in the graph. Untried scans get their nearest too."""
        graph = self.graph
        while True:
            self._solve()
            self.nearby, solved = self._near(self.poses, graph.parts()), graph.keys(graph.edges())
            confirm(graph, self.poses)
            near, far = self.nearby.pairs, self.nearby.ample()
            far = far[graph.are_far(far)]
            is_close = leading(near, _PARTNERS) & is_untried[near].any(axis=1)
            pairs = self._new(np.r_[near[is_close], far[leading(far, _FEW_PARTNERS)]], self._glanced)
            self._glance(pairs, self.poses)
            self._glanced, is_untried = np.r_[self._glanced, graph.keys(pairs)], np.zeros_like(is_untried)
            confirm(graph, self.poses)
            self._hear_dissent()
            far = self._by_promise(far[graph.are_far(far)])
            ends = graph.oriented(self._unlike_earlier(far[leading(far, 1)]))
            self._add(self._solver.settle(ends, self._scans.starts(ends, self.poses)), False)
            is_new = graph.is_held & ~np.isin(graph.keys(ends_of(graph.ties)), solved)
            if agree(graph.ties.take(np.flatnonzero(is_new)), self.poses).all():  # so no scan will move far
                return self._solve() if is_new.any() else None

    def _hear_dissent(self) -> None:
        """Judge in full the near pairs that came to rest in doubt, and not where the graph has them."""
        graph, ties = self.graph, self.graph.ties
        keys = graph.keys(ends_of(ties))
        dissents = (ties["stop"] == CONVERGED) & (ties["is_trusted"] == 0)
        ties = ties.take(np.flatnonzero(dissents & np.isin(keys, graph.keys(self.nearby.ample()))))
        self._add(self._solver.settle(ends_of(ties), poses_of(ties)), ties["is_guided"])

    def _unlike_earlier(self, pairs: np.ndarray) -> np.ndarray:
        """One pair for each two neighbourhoods, over all calls."""
        wide, chosen = self.graph.surroundings()[1], []
        for at, pair in enumerate(pairs.tolist()):
            if pair[1] not in self._covered[pair[0]]:
                chosen.append(at)
                around = [wide.indices[wide.indptr[end] : wide.indptr[end + 1]].tolist() for end in pair]
                for own, others in (around, around[::-1]):
                    for scan in own:
                        self._covered[scan].update(others)
        return pairs[chosen]

    @cached_property
    def _alike(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs and their scores, the likeliest first."""
        scans, count = self._scans, self.graph.count
        partners, scores = self._agreed(
            alike_scans(scans.surfaces, scans.summaries, scans.dtype, self._device, _ALIKE_PARTNERS)
        )
        order = np.argsort(-scores.ravel(), kind="stable")
        pairs = np.c_[np.arange(count).repeat(partners.shape[1]), partners.ravel()][order]
        firsts = self.graph.firsts(pairs)
        return pairs[firsts], scores.ravel()[order[firsts]]

    def _distant_look_alikes(self) -> np.ndarray:
        """Loops that drift may hide: pairs that look as alike as most of the graph's edges do."""
        graph, everyone = self.graph, np.arange(self.graph.count)
        if not graph.are_far(np.c_[0 * everyone, everyone]).any():
            return np.zeros((0, 2), int)
        pairs, scores = self._alike
        usual = scores[graph.is_trusted(pairs)]
        is_likely = (scores >= np.quantile(usual, 0.25) if len(usual) else False) & leading(pairs, _PARTNERS)
        pairs = pairs[is_likely]
        return pairs[graph.are_far(pairs)][: 1 + graph.count // _SCANS_PER_LOOP_SEARCH]
