"""The pairs that were tried, as the caller sees them."""

import numpy as np

from gpusolve.models.graph import SPATIAL
from gpusolve.planar import in_plane
from gpusolve.registration.many.graph import FAR_FROM_POSES, UNCONFIRMED, ScanGraph, ends_of, poses_of
from gpusolve.registration.many.scans import Scans
from gpusolve.solver import stop_code
from gpusolve.status import Status

_NO_FIT = "no pose was found at which the surfaces coincide"
_REASONS = {
    stop_code(Status.CONVERGED): "its pose was in doubt, and the other pairs do not confirm it",
    stop_code(Status.DEGENERATE): "the scans can slide on each other",
    stop_code(Status.AMBIGUOUS): "another pose fits about as well",
    stop_code(Status.MAX_ITERATIONS): "its pose was still moving",
    FAR_FROM_POSES: "it fits, but far from where the rough poses have it",
    UNCONFIRMED: "it fits, but the other scans that would then overlap do not",
}
_CYCLE = "it disagrees with the other pairs around a cycle"
_IN_PLANE, _PLANAR_FACTORS = [0, 1, 5], np.array([1, 1, 0.5])  # g2o's 2D error has the whole angle


def _about_origin(information: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """For an error that turns about the source's own origin, and not its centroid."""
    change = np.tile(np.eye(6), (len(centroids), 1, 1))
    change[:, :3, 3:] = 2 * np.cross(centroids[:, None], np.eye(3))
    moved = change.mT @ information.reshape(-1, 6, 6) @ change
    return (moved + moved.mT) / 2


def edges_of(scans: Scans, graph: ScanGraph, kept: np.ndarray, misfits: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of `Edges`, in the order of the scans. `kept` are the ties that have `misfits`."""
    left = np.flatnonzero(~np.isin(graph.keys(ends_of(graph.ties)), graph.keys(ends_of(kept))))
    rejected = graph.ties.take(left)
    ends = np.r_[ends_of(kept), ends_of(rejected)]
    measured = SPATIAL.manifold.element(misfits["edge"]["measurement"])
    poses = np.r_[scans.between(ends_of(kept), measured), poses_of(rejected)]
    information = np.r_[misfits["edge"]["information"], rejected["edge"]["information"]]
    information = _about_origin(information, scans.summaries["centroid"][ends[:, 1]])
    if scans.is_planar:
        poses = in_plane(poses)
        information = information[:, _IN_PLANE][:, :, _IN_PLANE] * np.outer(_PLANAR_FACTORS, _PLANAR_FACTORS)
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(misfits["cost"] / misfits["weight"])
    reasons = np.array([_REASONS.get(stop, _NO_FIT) for stop in rejected["stop"].tolist()], object)
    columns = {
        "source": scans.numbers[ends[:, 1]],
        "target": scans.numbers[ends[:, 0]],
        "T_target_source": poses,
        "information": information,
        "overlap": np.r_[kept["overlap"], rejected["overlap"]],
        "rmse": np.r_[errors, np.where(rejected["overlap"] > 0, rejected["noise"], np.nan)],
        "kept": np.arange(len(ends)) < len(kept),
        "reason": np.r_[[""] * len(kept), np.where(graph.is_rejected[left], _CYCLE, reasons)].astype(object),
    }
    order = np.argsort(graph.keys(ends))
    return {name: column[order] for name, column in columns.items()}
