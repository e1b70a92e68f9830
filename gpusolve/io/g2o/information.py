"""Information matrices that are not positive semi-definite: finding and repairing them."""

import numpy as np

# g2o writes six digits, which can leave a singular matrix with an eigenvalue this far below zero.
_ROUNDING = 3e-5
# A diagonal entry this far below the largest counts as a rounded zero.
_NEGLIGIBLE = 1e-9
_MATRICES_AT_ONCE = 2048  # to stay in the processor's cache


def find_indefinite(information: np.ndarray) -> np.ndarray:
    """The rows with a negative eigenvalue, judged against the diagonal so that units play no part."""
    pieces = np.split(information, range(_MATRICES_AT_ONCE, len(information), _MATRICES_AT_ONCE))
    return np.flatnonzero(np.concatenate([_has_negative_pivot(piece) for piece in pieces]))


def _has_negative_pivot(information: np.ndarray) -> np.ndarray:
    """Eliminate all the matrices at once, which is many times as fast as finding their eigenvalues."""
    matrices = information.transpose(1, 2, 0).copy()
    matrices /= np.maximum(np.abs(matrices).max(axis=(0, 1)), np.finfo(float).tiny)
    for index, row in enumerate(matrices):
        row[index] += _ROUNDING * np.maximum(np.abs(row[index]), _NEGLIGIBLE)
    negative = np.zeros(len(information), bool)
    while len(matrices):
        pivots, row = matrices[0, 0], matrices[0, 1:]
        negative |= pivots <= 0
        matrices = matrices[1:, 1:] - row[:, None] * (row / np.where(negative, np.inf, pivots))
    return negative


def nearest_semidefinite(information: np.ndarray) -> np.ndarray:
    """The matrices with their negative eigenvalues set to zero: the least change in the Frobenius norm."""
    eigenvalues, vectors = np.linalg.eigh(information)
    roots = vectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :]
    return symmetric_part(roots @ roots.mT)


def symmetric_part(information: np.ndarray) -> np.ndarray:
    """The symmetric matrices that give the same cost. Symmetric ones keep every bit."""
    return np.where(information == information.mT, information, information / 2 + information.mT / 2)
