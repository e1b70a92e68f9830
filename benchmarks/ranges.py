"""A range network, written as a user would: radios on a plain measure their distances to those nearby."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

import gpusolve as gs

NOISE = 0.02


class Network(NamedTuple):
    guess: np.ndarray
    surveyed: np.ndarray  # the radios whose places are known
    pairs: np.ndarray
    ranges: np.ndarray
    truth: np.ndarray


def network(count: int) -> Network:
    """One radio to the square metre, each in reach of about a dozen, and one in a hundred surveyed."""
    rng, side = np.random.default_rng(0), int(np.ceil(np.sqrt(count)))
    truth = np.column_stack(np.divmod(rng.permutation(count), side)) + rng.uniform(-0.3, 0.3, (count, 2))
    pairs = cKDTree(truth).query_pairs(2.0, output_type="ndarray")
    ranges = rng.normal(np.linalg.norm(truth[pairs[:, 0]] - truth[pairs[:, 1]], axis=1), NOISE)
    surveyed = np.arange(count) % 100 == 0
    return Network(np.where(surveyed[:, None], truth, rng.normal(truth, 0.1)), surveyed, pairs, ranges, truth)


def range_error(first: Any, second: Any, measured: Any) -> Any:
    return (np.linalg.norm(first - second) - measured) / NOISE


def locate(network: Network, device: str, error: Any = range_error, **options: Any) -> gs.Summary:
    problem = gs.Problem()
    places = problem.add_parameters(network.guess, constant=network.surveyed)
    problem.add_residuals(error, places[network.pairs[:, 0]], places[network.pairs[:, 1]], network.ranges)
    return problem.solve(device=device, **options)
