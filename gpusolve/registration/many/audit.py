"""Checks the ties that cycles cannot settle, by how their scans fit where the graph has them."""

import numpy as np

from gpusolve.registration.many.graph import REJECTED, RIVAL, UNCONFIRMED, ScanGraph, ends_of
from gpusolve.registration.many.pairs import PairSolver

_AS_WELL = 0.9
_FACETS_OF_A_CORNER = 3
_ENOUGH_DENIALS = 3  # a chain of scans that barely overlap gives two


def _shared_facets(solver: PairSolver, ends: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return solver.inspect(ends, solver.scans.starts(ends, poses))["facets"]


def drop_unconfirmed(graph: ScanGraph, solver: PairSolver, poses: np.ndarray, near: np.ndarray) -> bool:
    """Distrust a firm tie on no triangle, if the `near` pairs that would make some share next to nothing.

    It may rest on what travels with the scanner. Returns whether there was one.
    """
    ties = graph.ties
    lone = np.flatnonzero(
        graph.is_held & (ties["weak_count"] == 0) & (graph.triangles_with(graph.edges()) == 0)
    )
    near = graph.oriented(near[np.isin(near, ends_of(ties)[lone]).any(axis=1) & ~graph.is_trusted(near)])
    denials = graph.triangles_with(near[_shared_facets(solver, near, poses) < _FACETS_OF_A_CORNER])
    dropped = lone[denials[lone] >= _ENOUGH_DENIALS]
    ties["is_trusted"][dropped], ties["stop"][dropped] = 0, UNCONFIRMED
    return bool(len(dropped))


def dismiss_rivals(graph: ScanGraph, solver: PairSolver, poses: np.ndarray) -> None:
    """A tie is no rival if its scans fit as well at these poses."""
    ties = graph.ties
    rivals = np.flatnonzero(ties["standing"] == RIVAL)
    facets = _shared_facets(solver, ends_of(ties)[rivals], poses)
    ties["standing"][rivals[facets > _AS_WELL * ties["facets"][rivals]]] = REJECTED
