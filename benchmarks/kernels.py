"""The vector kernels, permute and the transform, against a plain copy of as many bytes."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.harness import Row, device_time, median_time, peak_memory
from gpusolve import kernels

F32, F64 = torch.float32, torch.float64
Work = tuple[str, Callable[[], object], int]  # a name, a call, and the bytes that it must read and write


def _random(device: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=device).random_(1, 100)


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _vectors(device: str, scale: int) -> Iterator[Work]:
    count = scale * 2**20
    singles, doubles = ([_random(device, dtype, count) for _ in range(3)] for dtype in (F32, F64))
    yield "fp64_to_fp32", partial(kernels.fp64_to_fp32, doubles[1], singles[0]), 12 * count
    yield "fp32_to_fp64", partial(kernels.fp32_to_fp64, singles[1], doubles[0]), 12 * count
    yield "dsxpy", partial(kernels.dsxpy, doubles[0], singles[1]), 20 * count
    yield "dtdxpy float32", partial(kernels.dtdxpy, *singles), 16 * count
    yield "dtdxpy float32, unaligned", partial(kernels.dtdxpy, *(x[1:] for x in singles)), 16 * count
    yield "dtdxpy float64", partial(kernels.dtdxpy, *doubles), 32 * count
    yield "set_zero float64", partial(kernels.set_zero, doubles[0]), 8 * count


def _permutations(device: str, scale: int) -> Iterator[Work]:
    even, odd = (scale, 64, 128, 128), (scale + 1, 63, 127, 129)
    orders = [(3, 2, 0, 1), (3, 2, 1, 0), (0, 2, 3, 1), (2, 1, 0, 3)]
    cases = [
        *((F32, shape, dims) for shape in (even, odd) for dims in orders),
        *((dtype, shape, orders[0]) for dtype in (torch.uint8, torch.float16, F64) for shape in (even, odd)),
        (F32, (scale, 591, 593, 3), (0, 3, 1, 2)),
        (F32, (scale, 591, 593, 3), (0, 2, 1, 3)),
        (F32, (scale, 3, 600, 600), (0, 2, 3, 1)),
        (F32, (3, 3, 1024, 128 * scale), (3, 2, 0, 1)),
    ]
    for dtype, shape, dims in cases:
        x = _random(device, dtype, *shape)
        yield f"permute {_name(dtype)} {shape} to {dims}", partial(kernels.permute, x, dims), 2 * x.nbytes


def _transform_inputs(device: str, dtype: torch.dtype, items: int, length: int) -> list[torch.Tensor]:
    return [_random(device, dtype, items, *shape) for shape in ((length, 3), (4,), (3,))]


def _transforms(device: str, scale: int) -> Iterator[Work]:
    for dtype in (F32, F64):
        for items, length in ((scale, 2**18), (263 * scale, 997), (2**16 * scale, 5)):
            inputs = _transform_inputs(device, dtype, items, length)
            moved = inputs[0].nbytes + sum(x.nbytes for x in inputs)
            name = f"transform_points {_name(dtype)}, {items} x {length}"
            yield name, partial(kernels.transform_points, *inputs), moved


def _eager_by_matrix(points: torch.Tensor, quat: torch.Tensor, trans: torch.Tensor) -> torch.Tensor:
    """The kernel's own formula, R(q) p + t, with R built from whole-matrix operations."""
    unit = quat / quat.norm(dim=-1, keepdim=True)
    identity = torch.eye(3, device=quat.device)[None]
    skew = torch.linalg.cross(identity, unit[:, None, 1:])
    rotation = identity + 2 * (unit[:, :1, None] * skew + skew @ skew)
    return torch.baddbmm(trans[:, None], points, rotation.mT)


def eager_by_cross_products(points: torch.Tensor, quat: torch.Tensor, trans: torch.Tensor) -> torch.Tensor:
    unit = (quat / quat.norm(dim=-1, keepdim=True))[:, None]
    scalar, vector = unit[..., :1], unit[..., 1:]
    twice = 2 * torch.linalg.cross(vector, points)
    return points + scalar * twice + torch.linalg.cross(vector, twice) + trans[:, None]


def _small_transforms(device: str) -> Iterator[Row]:
    inputs = _transform_inputs(device, F32, 8, 512)
    ours = partial(kernels.transform_points, *inputs)
    for name, formula in (("R(q) p + t", _eager_by_matrix), ("cross products", eager_by_cross_products)):
        eager = partial(formula, *inputs)
        torch.testing.assert_close(ours(), eager(), atol=1e-3, rtol=0)
        times = [median_time(function, device, repeats=200) for function in (ours, eager)]
        note = f"{device_time(eager, device) / device_time(ours, device):.1f}x back to back"
        peak = peak_memory(ours, device)
        yield Row(
            "transform_points float32, 8 x 512", times[0], f"eager torch, {name},", times[1], peak, note
        )


def _copy_seconds_per_byte(device: str, scale: int) -> float:
    source = _random(device, F64, scale * 2**20)
    return device_time(partial(torch.empty_like(source).copy_, source), device) / (2 * source.nbytes)


def run(device: str) -> list[Row]:
    scale = 128 if device == "cuda" else 3  # millions of elements
    seconds_per_byte = _copy_seconds_per_byte(device, scale)
    rows = []
    for group in (_vectors, _permutations, _transforms):
        for name, function, moved in group(device, scale):
            seconds, copy = device_time(function, device), moved * seconds_per_byte
            note = f"{moved / seconds / 1e9:.0f} GB/s, {copy / seconds:.0%} of a copy"
            rows.append(Row(name, seconds, "copy", copy, peak_memory(function, device), note))
    return [*rows, *_small_transforms(device)]
