"""Fits, batches and gradients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import torch
from scipy import sparse

import gpusolve as gs
from benchmarks.harness import Row
from benchmarks.sweep.timing import Peer, compare

_SAMPLES = 37  # of an item in a batch
_BEACONS = np.random.default_rng(0).normal(0, 10, (7, 3))


def line(x: Any, slope: Any, offset: Any) -> Any:
    return slope * x + offset


def logistic(x: Any, height: Any, rate: Any, middle: Any) -> Any:
    return height / (1 + np.exp(-rate * (x - middle)))


def ringing(x: Any, height: Any, decay: Any, frequency: Any, phase: Any, floor: Any) -> Any:
    return height * np.exp(-decay * x) * np.cos(frequency * x + phase) + floor


# The true parameters, and the start.
MODELS = {
    line: ([2, -1], [1, 1]),
    logistic: ([3, 1.5, 4], [2, 1, 5]),
    ringing: ([2, 0.3, 3, 0.5, 1], [1, 0.2, 2.9, 0, 0]),
}


def curve(model: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, count)
    return x, model(x, *MODELS[model][0]) + rng.normal(0, 0.05, count)


def curves(device: str) -> Iterator[Row]:
    for model, (_, start) in MODELS.items():
        sizes = (20, 1000, 30_000, 300_000) if model is logistic else (50, 10_000)
        ours, peer = (partial(each.curve_fit, model, p0=start) for each in (gs, scipy.optimize))
        work = f"curve_fit, {model.__name__}, {{}} samples"
        yield from compare(work, sizes, partial(curve, model), ours, [Peer("SciPy", peer)], device)


def _circle(p: Any, x: Any, y: Any) -> Any:
    return ((x - p[0]) ** 2 + (y - p[1]) ** 2) ** 0.5 - p[2]


def _arc(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    points = (3 + 0.02 * rng.standard_t(2, count)) * np.exp(1j * rng.uniform(0, 2, count)) + (1 - 2j)
    return points.real.copy(), points.imag.copy()


def _bratu(u: np.ndarray, laplacian: Any) -> np.ndarray:
    return laplacian @ u - 2 / len(u) * np.exp(u)


def _bratu_jacobian(u: np.ndarray, laplacian: Any) -> Any:
    return laplacian - sparse.diags_array(2 / len(u) * np.exp(u))


def _smoothed(u: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.concatenate([np.sinh(u) - y, 3 * np.diff(u)])


def _network(library: Any, y: Any, **options: Any) -> object:
    """Each residual joins three unknowns at random, so a factorisation fills in."""
    rng, n = np.random.default_rng(0), len(y)
    places = np.arange(12 * n) // 3, rng.integers(n, size=12 * n)
    links = sparse.csr_array((rng.normal(size=12 * n), places), shape=(4 * n, n))
    measured = links @ np.sinh(y) + rng.normal(0, 0.01, 4 * n)
    return library.least_squares(
        lambda u: links @ np.sinh(u) - measured, np.zeros(n), lambda u: links * np.cosh(u), **options
    )


def residuals(device: str) -> Iterator[Row]:
    def both(work: str, sizes: Any, draw: Any, solve: Any, **options: Any) -> Iterator[Row]:
        peers = [Peer("SciPy", partial(solve, scipy.optimize))]
        return compare(f"least_squares, {work}", sizes, draw, partial(solve, gs), peers, device, **options)

    def circle(library: Any, *args: Any, **options: Any) -> object:
        bounds = ([-9, -9, 0], 9)
        return library.least_squares(_circle, [0, 0, 1], bounds=bounds, loss="soft_l1", args=args, **options)

    def smooth(library: Any, y: Any, is_sparse: bool, **options: Any) -> object:
        n = len(y)
        if is_sparse:
            steps = sparse.eye_array(n - 1, n) + sparse.eye_array(n - 1, n, k=1)
            options["jac_sparsity"] = sparse.vstack([sparse.eye_array(n), steps])
        method = "trf" if is_sparse else "lm"
        return library.least_squares(_smoothed, np.zeros(n), method=method, args=(y,), **options)

    def plate(library: Any, cells: Any, **options: Any) -> object:
        side = round(len(cells) ** 0.5)
        second = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
        args = (sparse.kronsum(second, second, format="csr"),)
        return library.least_squares(_bratu, np.zeros(side**2), _bratu_jacobian, args=args, **options)

    def signal(count: int) -> list[np.ndarray]:
        return [np.sin(np.arange(count) / 9) + np.random.default_rng(0).normal(0, 0.3, count)]

    yield from both("a circle with outliers and bounds, {} points", (12, 3000, 200_000), _arc, circle)
    for work, sizes, solve in (
        ("a dense Jacobian of {} columns", (8, 30, 120), partial(smooth, is_sparse=False)),
        ("a banded jac_sparsity of {} columns", (100, 10_000), partial(smooth, is_sparse=True)),
        ("a random network of {} unknowns, a sparse jac", (2000,), _network),
        ("Bratu's equation on {} cells, a sparse jac", (900,), plate),
    ):
        yield from both(work, sizes, signal, solve, kinds=["arrays"])


def growths(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item has its own x."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 9.5, _SAMPLES) + rng.uniform(0, 0.5, (count, 1))
    truth = MODELS[logistic][0] * rng.uniform(0.7, 1.3, (count, 3))
    return x, logistic(x, *truth.T[:, :, None]) + rng.normal(0, 0.05, x.shape)


def _ranges(position: Any, measured: Any) -> Any:
    return np.linalg.norm(_BEACONS - position, axis=1) - measured


def _receivers(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    ranges = np.linalg.norm(_BEACONS - rng.normal(0, 3, (count, 1, 3)), axis=2)
    return np.zeros((count, 3)), ranges + rng.normal(0, 0.05, ranges.shape)


def batches(device: str) -> Iterator[Row]:
    sizes, start = (2, 2000, 100_000), MODELS[logistic][1]

    def each_curve(*arrays: np.ndarray) -> object:
        return [scipy.optimize.curve_fit(logistic, x, y, start) for x, y in zip(*arrays, strict=True)]

    def each_receiver(*arrays: np.ndarray) -> object:
        return [scipy.optimize.leastsq(_ranges, x, (y,)) for x, y in zip(*arrays, strict=True)]

    def receivers(starts: Any, measured: Any, device: str | None) -> object:
        return gs.least_squares_batch(_ranges, starts, (measured,), device=device)

    for work, draw, ours, loop in (
        (
            "curve_fit_batch, {} logistics",
            growths,
            partial(gs.curve_fit_batch, logistic, p0=start),
            each_curve,
        ),
        ("least_squares_batch, {} receivers", _receivers, receivers, each_receiver),
    ):
        yield from compare(work, sizes, draw, ours, [Peer("SciPy loop", loop, part=20)], device)


def _unrolled(x: torch.Tensor, y: torch.Tensor) -> None:
    """Six Gauss-Newton steps with the Jacobian written out, and autograd through them."""
    y, p = y.detach().requires_grad_(), x.new_tensor(MODELS[logistic][0]).expand(len(x), 3)
    for _ in range(6):
        height, rate, middle = p.T[:, :, None]
        share = torch.sigmoid(rate * (x - middle))
        slope = height * share * (1 - share)
        rows = torch.stack([share, slope * (x - middle), -slope * rate], 1)
        p = p + torch.linalg.solve_ex(rows @ rows.mT, rows @ (y - height * share)[..., None])[0][..., 0]
    p.sum().backward()


def gradients(device: str) -> Iterator[Row]:
    def ours(x: torch.Tensor, y: torch.Tensor, device: str | None) -> None:
        gs.curve_fit_batch(logistic, x, y.detach().requires_grad_(), MODELS[logistic][0]).x.sum().backward()

    work, peers = "curve_fit_batch and backward, {} logistics", [Peer("unrolled torch", _unrolled, True)]
    return compare(work, (10, 20_000), growths, ours, peers, device, kinds=["tensors"])


PARTS = (curves, residuals, batches, gradients)


def run(device: str) -> Iterator[Row]:
    for part in PARTS:
        yield from part(device)
