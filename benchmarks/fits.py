"""Curve fits, alone and in batches, beside SciPy and optimistix. Each of `PARTS` also runs by itself.

A slow peer runs once on a part of a batch, and its time is scaled to the whole.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import torch

import gpusolve as gs
from benchmarks import optimistix_peer
from benchmarks.curves import DECAY, PEAKS, SPOT, Curves
from benchmarks.harness import Row, measure, median_time
from gpusolve.runtime import as_array
from tests.optimize import nist
from tests.real_scans import DATA

_LOOPED_FITS = 300
_AGREEMENT = 0.1  # standard errors
_serial = count(1)


class _Peer(NamedTuple):
    name: str
    x: np.ndarray  # for the first items
    seconds: float  # for those


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(), time.perf_counter() - began


def _scipy_loop(curves: Curves, y: torch.Tensor) -> _Peer:
    fit = partial(scipy.optimize.curve_fit, curves.written_in(np), curves.x, p0=curves.start)
    rows = y[:_LOOPED_FITS].cpu().numpy()
    fit(rows[0])
    return _Peer("SciPy loop", *_timed(lambda: np.array([fit(row)[0] for row in rows])))


def _batch(curves: Curves, y: Any, peer: _Peer, device: str, how: str, precision: str = "mixed") -> Row:
    x = torch.as_tensor(curves.x, device=y.device) if isinstance(y, torch.Tensor) else curves.x
    fit = partial(
        gs.curve_fit_batch, curves.written_in(np), x, y, curves.start, device=device, precision=precision
    )
    result, seconds, peak = measure(fit, device, budget=0.3)
    ours, covariance = (as_array(each[: len(peer.x)], "result") for each in (result.x, result.covariance))
    is_close = abs(ours - peer.x) <= _AGREEMENT * np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    is_solved = np.isfinite(peer.x).all(1)
    outputs = sum(each.nbytes for each in (result.x, result.covariance, result.cost, result.success))
    inputs = x.nbytes + y.nbytes
    # On the GPU, arrays from the host are counted in the peak already.
    held = inputs if isinstance(y, torch.Tensor) or device == "cpu" else 0
    succeeded, agreed = int(result.success.sum()) / len(y), is_close[is_solved].all(1).mean()
    note = (
        f"{len(y) / seconds / 1e6:.3g}M fits/s; {succeeded:.3%} succeed; the peer solves {is_solved.sum():,} "
        f"of {len(peer.x):,}, and {agreed:.2%} of those agree to {_AGREEMENT} standard errors; "
        f"memory {(held + peak) / (inputs + outputs):.2f}x inputs and outputs"
    )
    work = f"{len(y):,} fits of {curves.name}, {y.shape[1]} samples, {how}"
    return Row(work, seconds, peer.name, peer.seconds * len(y) / len(peer.x), peak, note)


def decays(device: str) -> Iterator[Row]:
    y = DECAY.draw(1_000_000 if device == "cuda" else 100_000, device)
    peer = _scipy_loop(DECAY, y)
    yield _batch(DECAY, y, peer, device, "FP64 tensors")
    yield _batch(DECAY, y, peer, device, "FP64 tensors, single", "single")
    yield _batch(DECAY, y.float(), peer, device, "FP32 tensors, single", "single")
    yield _batch(DECAY, y.cpu().numpy(), peer, device, "NumPy arrays")


def decays_on_the_cpu(device: str) -> Iterator[Row]:
    """The peer has one core in both rows."""
    most = torch.get_num_threads()
    y = DECAY.draw(50_000 * most, device).cpu()
    peer = _scipy_loop(DECAY, y)
    for threads in sorted({1, most}):
        torch.set_num_threads(threads)
        yield _batch(DECAY, y[: 50_000 * threads], peer, "cpu", f"CPU, {threads} of {most} threads")


def _fit(library: Any, function: str, model: Any, x: Any, y: Any, **options: Any) -> np.ndarray:
    """The parameters of a decay, by our `function` or SciPy's."""
    if function == "curve_fit":
        return as_array(library.curve_fit(model, x, y, DECAY.start, **options)[0], "x")
    result = library.least_squares(lambda p, x, y: model(x, *p) - y, DECAY.start, args=(x, y), **options)
    return as_array(result.x, "x")


def one_large(device: str) -> Iterator[Row]:
    curves = DECAY._replace(x=np.linspace(0, 4, 10_000_000 if device == "cuda" else 1_000_000))
    x, y, model = torch.as_tensor(curves.x, device=device), curves.draw(1, device)[0], curves.written_in(np)
    for function in ("curve_fit", "least_squares"):
        found, seconds, peak = measure(partial(_fit, gs, function, model, x, y), device, budget=0.3)
        expected, peer = _timed(partial(_fit, scipy.optimize, function, model, curves.x, y.cpu().numpy()))
        note = f"the parameters differ by {abs(found / expected - 1).max():.0e}"
        yield Row(f"{function}, {len(x):,} samples, FP64 tensors", seconds, "SciPy", peer, peak, note)


def _with_new_models(fit: Callable[[Any], np.ndarray]) -> tuple[np.ndarray, float]:
    """Each call's model has new code and a new constant, so that no cache of models can serve it."""
    source = "lambda x, a, b, c: a * np.exp(-b * x) + c + {}e-15"
    models = (eval(source.format(next(_serial)), {"np": np}) for _ in range(200))
    fresh = iter(list(models))  # made before the clock starts
    return fit(next(fresh)), median_time(lambda: fit(next(fresh)), "cpu", 100)


def one_small(device: str) -> Iterator[Row]:
    """From NumPy arrays, with the choice of device left to the library."""
    curves = DECAY._replace(x=np.linspace(0, 4, 100))
    y = curves.draw(1, "cpu")[0].numpy()
    for function, options in product(("curve_fit", "least_squares"), ({}, {"bounds": (-1, 10)})):
        (found, seconds), (expected, peer) = (
            _with_new_models(partial(_fit, library, function, x=curves.x, y=y, **options))
            for library in (gs, scipy.optimize)
        )
        work = f"{function}, 100 samples, a new model each call{', bounds' * bool(options)}"
        yield Row(
            work, seconds, "SciPy", peer, 0, f"the parameters differ by {abs(found / expected - 1).max():.0e}"
        )


def more_models(device: str) -> Iterator[Row]:
    """Beside optimistix if it is installed, and otherwise a SciPy loop."""
    for curves in (SPOT, PEAKS):
        y = curves.draw(200_000 if device == "cuda" else 5000, device)
        if find_spec("optimistix"):
            peer = _Peer("optimistix", *optimistix_peer.fit(curves, y[: len(y) // 10].cpu().numpy(), device))
        else:
            peer = _scipy_loop(curves, y)
        yield _batch(curves, y, peer, device, f"{len(curves.start)} parameters, FP64 tensors")


def noisy(device: str) -> Iterator[Row]:
    """So much noise that some curves have no minimum, and go through every second look."""
    curves = DECAY._replace(noise=0.5)
    y, x = (
        curves.draw(200_000 if device == "cuda" else 10_000, device),
        torch.as_tensor(curves.x, device=device),
    )
    result, seconds, peak = measure(
        partial(gs.curve_fit_batch, curves.written_in(np), x, y, curves.start), device, budget=0.3
    )
    yield Row(
        f"{len(y):,} fits of {curves.name}, noise 0.5",
        seconds,
        "",
        0,
        peak,
        f"{int(result.success.sum()) / len(y):.2%} succeed",
    )


def _certified(library: Any, problems: list[nist.Regression]) -> int:
    """How many of the starts lead to four digits of every certified parameter."""
    right = 0
    for problem in problems:
        for start in problem.starts:
            with warnings.catch_warnings(action="ignore"), suppress(RuntimeError):
                found = library.curve_fit(problem.model, problem.x, problem.y, start)[0]
                right += nist.digits(found, problem.values) >= 4
    return right


def certified(device: str) -> Iterator[Row]:
    """With default settings, the device included."""
    if not DATA.is_dir():
        return
    problems = [nist.read(DATA, name) for name in nist.MODELS]
    _certified(gs, problems)
    (ours, seconds), (theirs, peer) = (
        _timed(partial(_certified, each, problems)) for each in (gs, scipy.optimize)
    )
    note = f"right to four digits: {ours} of {2 * len(problems)}; SciPy {theirs}"
    yield Row("curve_fit, NIST's problems from both starts", seconds, "SciPy", peer, 0, note)


PARTS = (decays, one_large, decays_on_the_cpu, one_small, certified, noisy, more_models)


def run(device: str) -> Iterator[Row]:
    for part in PARTS:
        yield from part(device)
