"""`align`, the transform, `permute` and the vector kernels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import gpusolve as gs
from benchmarks.align import by_svd
from benchmarks.harness import Row
from benchmarks.kernels import eager_by_cross_products
from benchmarks.sweep.timing import Peer, compare


def _random(*shapes: tuple[int, ...], dtype: type = np.float64) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.random(shape).astype(dtype) for shape in shapes]


def matches(count: int, each: tuple[int, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
    source, noise = _random((count, *each, 3), (count, *each, 3))
    return source, np.roll(source, 1, -1) + 0.01 * noise


def _numpy_svd(source: np.ndarray, target: np.ndarray) -> object:
    centres = [points.mean(-2, keepdims=True) for points in (source, target)]
    left, _, right = np.linalg.svd((target - centres[1]).mT @ (source - centres[0]))
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right, centres[1] - centres[0] @ (left @ right).mT


def alignments(device: str) -> Iterator[Row]:
    peers = [Peer("NumPy SVD", _numpy_svd), Peer("torch SVD", by_svd, takes_tensors=True)]
    yield from compare("align, {} points", (10, 10_000, 1_000_000), matches, gs.align, peers, device)
    yield from compare(
        "align, {} x 12 points", (30, 10_000), partial(matches, each=(12,)), gs.align, peers, device
    )


def _in_place(kernel: Callable[..., object]) -> Callable[..., object]:
    """These calls run where their operands lie."""
    return lambda *operands, device: kernel(*operands)


def kernels(device: str) -> Iterator[Row]:
    def by_scipy(points: np.ndarray, quat: np.ndarray, trans: np.ndarray) -> object:
        return Rotation.from_quat(quat, scalar_first=True).apply(points) + trans

    def by_torch(*operands: torch.Tensor) -> object:
        return eager_by_cross_products(*(each[None] for each in operands))

    def both(call: Callable[..., object], torch_call: Callable[..., object]) -> list[Peer]:
        return [Peer("NumPy", call), Peer("torch", torch_call, takes_tensors=True)]

    order = (0, 3, 1, 2)
    cases: list[tuple[str, Any, Any, list[Peer]]] = [
        (
            "transform_points, {} points",
            lambda n: _random((n, 3), (4,), (3,)),
            gs.transform_points,
            [Peer("SciPy", by_scipy), Peer("torch", by_torch, takes_tensors=True)],
        ),
        (
            "permute, {} x 3 x 5 x 2",
            lambda n: _random((n, 3, 5, 2), dtype=np.float32),
            partial(gs.kernels.permute, dims=order),
            both(lambda x: x.transpose(order).copy(), lambda x: x.permute(order).contiguous()),
        ),
        (
            "fp64_to_fp32, {} x 5",
            lambda n: _random((n, 5)),
            gs.kernels.fp64_to_fp32,
            both(lambda x: x.astype(np.float32), torch.Tensor.float),
        ),
        (
            "dsxpy, {} x 5",
            lambda n: _random((n, 5)) + _random((n, 5), dtype=np.float32),
            gs.kernels.dsxpy,
            both(lambda x, y: np.add(x, y, out=x), torch.Tensor.add_),
        ),
        (
            "dtdxpy, {} x 5",
            lambda n: _random(*[(n, 5)] * 3),
            gs.kernels.dtdxpy,
            both(lambda y, d, x: np.add(y, d * d * x, out=y), lambda y, d, x: y.addcmul_(d * d, x)),
        ),
    ]
    for work, draw, kernel, peers in cases:
        yield from compare(work, (100, 500_000), draw, _in_place(kernel), peers, device)


PARTS = (alignments, kernels)


def run(device: str) -> Iterator[Row]:
    for part in PARTS:
        yield from part(device)
