"""The caller's rough poses as evidence: a pair that fits elsewhere may only look alike."""

import numpy as np

from gpusolve.models.graph import SPATIAL
from gpusolve.registration.many.graph import FAR_FROM_POSES, ends_of, poses_of
from gpusolve.registration.many.keywords import Hints
from gpusolve.registration.many.pairs import turns_little
from gpusolve.registration.many.scans import Scans

_MOST_SHIFT = 0.75  # in spreads


class RoughPoses:
    """`poses` are rows in the graph's frames. Poses that are all the same say nothing."""

    def __init__(self, hints: Hints, scans: Scans) -> None:
        self.poses, self._scans = SPATIAL.manifold.rows(hints.poses @ scans.offsets()), scans
        given = hints.poses[hints.has_pose]
        self.has_pose = hints.has_pose & (given != given[:1]).any()
        self.is_borne_out = np.zeros(len(self.poses), bool)

    def veto(self, ties: np.ndarray, among: np.ndarray) -> None:
        """Distrust the ties that are far from them. A heading counts once a tie has borne it out."""
        ends, found, summaries = ends_of(ties), poses_of(ties), self._scans.summaries
        given = self._scans.starts(ends, self.poses)
        is_judged = among & (ties["is_trusted"] != 0) & self.has_pose[ends].all(axis=1)
        reach = _MOST_SHIFT * summaries["survey"]["spread"][ends].max(axis=1)
        centroids = np.c_[summaries["centroid"][ends[:, 1]], np.ones(len(ends))]
        shifts = np.linalg.norm(np.einsum("eij,ej->ei", found - given, centroids), axis=1)
        is_near = (shifts < reach) & turns_little(ties, given)
        self.is_borne_out[ends[is_judged & is_near]] = True
        found_apart, given_apart = (np.linalg.norm(poses[:, :3, 3], axis=1) for poses in (found, given))
        only_turns = (np.abs(found_apart - given_apart) < reach) & ~self.is_borne_out[ends].all(axis=1)
        is_far = is_judged & ~is_near & ~only_turns
        ties["is_trusted"][is_far], ties["stop"][is_far] = 0, FAR_FROM_POSES
