"""Information matrices that are not positive semi-definite: finding and repairing them."""

import numpy as np

# g2o writes six digits, which can leave a singular matrix with an eigenvalue this far below zero.
_ROUNDING = 3e-5
# A diagonal entry this far below the largest counts as a rounded zero.
_NEGLIGIBLE = 1e-9


def find_indefinite(information: np.ndarray) -> np.ndarray:
    """The rows with a negative eigenvalue, judged with a unit diagonal so that units play no part."""
    size = information.shape[1]
    diagonal = np.abs(np.diagonal(information, axis1=1, axis2=2))
    roots = np.sqrt(np.maximum(diagonal, _NEGLIGIBLE * np.abs(information).max(axis=(1, 2))[:, None]))
    roots[roots == 0] = 1
    scaled = information / roots[:, :, None]
    scaled /= roots[:, None, :]
    scaled += _ROUNDING * np.eye(size)
    try:
        np.linalg.cholesky(scaled)  # ten times as fast as the eigenvalues, but does not say which row fails
    except np.linalg.LinAlgError:
        return np.flatnonzero(np.linalg.eigvalsh(scaled)[:, 0] < 0)
    return np.empty(0, np.int64)


def nearest_semidefinite(information: np.ndarray) -> np.ndarray:
    """The matrices with their negative eigenvalues set to zero: the least change in the Frobenius norm."""
    eigenvalues, vectors = np.linalg.eigh(information)
    roots = vectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :]
    return symmetric_part(roots @ roots.mT)


def symmetric_part(information: np.ndarray) -> np.ndarray:
    """The symmetric matrices that give the same cost. Symmetric ones keep every bit."""
    return np.where(information == information.mT, information, information / 2 + information.mT / 2)
