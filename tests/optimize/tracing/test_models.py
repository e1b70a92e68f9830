"""The ways in which people write models, each at sizes that coincide with others and at a huge one."""

import math
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.special
import torch

import gpusolve as gs
from gpusolve.optimize.tracing import Data, trace_model
from tests.optimize.tracing.held import check


def peaks_in_place(p, x):
    y = np.zeros_like(x)
    for i in range(0, len(p), 3):
        y += p[i] * np.exp(-(((x - p[i + 1]) / p[i + 2]) ** 2))
    return y


def peaks_from_zero(p, x):
    y = 0
    for a, mean, width in p.reshape(-1, 3):
        y += a * np.exp(-(((x - mean) / width) ** 2))
    return y


def peaks_in_zeros(p, x):
    y = np.zeros(len(x))
    for a, mean, width in zip(p[::3], p[1::3], p[2::3], strict=True):
        y += a * np.exp(-(((x - mean) / width) ** 2))
    return y


def peaks_in_list(p, x):
    terms = []
    for a, mean, width in np.array(list(p)).reshape(-1, 3):
        terms.append(a * np.exp(-(((x - mean) / width) ** 2)))
    return np.sum(terms, axis=0)


def peaks_by_rows(p, x):
    a, mean, width = p.reshape(-1, 3).T
    return np.sum(a[:, None] * np.exp(-(((x[None, :] - mean[:, None]) / width[:, None]) ** 2)), axis=0)


def peaks_by_columns(p, x):
    return (p[::3] * np.exp(-(((x[:, None] - p[1::3]) / p[2::3]) ** 2))).sum(1)


def peaks_in_torch(p, x):
    y = torch.zeros(x.size(0), dtype=x.dtype, device=x.device)
    for a, mean, width in p.view(-1, 3):
        y += a * torch.exp(-((x - mean) / width).pow(2))
    return y


def from_offset(p, x):
    y = p[0]
    y += p[1] * x
    y *= 2
    y[x < 1] = 0
    return y


def spot(p, xy):
    x, y = xy
    return (p[0] * np.exp(-((x - p[1]) ** 2 + (y - p[2]) ** 2) / (2 * p[3] ** 2))).ravel()


def by_columns(p, x):
    r = np.zeros((len(x), 2))
    r[:, 0] = p[0] * x
    r[:, 1] += np.sin(p[1] * x)
    return r.ravel()


def turned(p, points):
    c, s = np.cos(p[0]), np.sin(p[0])
    return (points @ np.array([[c, -s], [s, c]]).T + p[1:]).reshape(-1)


def whitened(p, points):
    return np.linalg.norm(points @ np.linalg.inv(np.diag(p[:2]) + 0.1), axis=1)


class Case(NamedTuple):
    function: Any
    count: int
    shape: tuple[Any, ...] = ("M",)
    size: int = 1
    is_tensor: bool = False


PEAKS = [peaks_in_place, peaks_from_zero, peaks_in_zeros, peaks_in_list, peaks_by_rows, peaks_by_columns]
CASES = {
    **{function.__name__: Case(function, 6) for function in PEAKS},
    "peaks_in_torch": Case(peaks_in_torch, 6, is_tensor=True),
    "decay": Case(lambda p, x: p[0] * np.exp(-p[1] * x) + p[2], 3),
    "decay_in_torch": Case(lambda p, x: p[0] * torch.exp(-p[1] * x) + p[2], 3, is_tensor=True),
    "from_offset": Case(from_offset, 2),
    "choices": Case(lambda p, x: np.where(x < 1, np.clip(p[0] * x, 0.3, None), np.maximum(p[1], x)), 2),
    "gs_where": Case(lambda p, x: gs.where(x > 1, p[0], p[1] * x) + ((x > 1) + (x > 1.2)) * p[0], 2),
    "torch_choices": Case(
        lambda p, x: torch.where(x < 1, p[0], x.clamp(max=1.2) * p[1]).relu(), 2, is_tensor=True
    ),
    "converted": Case(lambda p, x: np.asarray(p, dtype=float)[0] * np.asarray(x) * math.exp(p[1]), 2),
    "converted_in_torch": Case(
        lambda p, x: torch.as_tensor(x).to(p) * (x > 1).double() * p[0], 1, is_tensor=True
    ),
    "array_of_parts": Case(lambda p, x: np.array([p[0] * x, p[1] + x]).T.ravel(), 2, size=2),
    "polyval": Case(lambda p, x: np.polyval(p, x), 3),
    "polynomial": Case(lambda p, x: np.polynomial.polynomial.polyval(x, p[::-1]), 3),
    "special": Case(lambda p, x: scipy.special.erf(p[0] * x) + scipy.special.expit((x - 1) / p[1]), 2),
    "interp": Case(lambda p, x: np.interp(x, [0, 1, 2], p), 3),
    "length": Case(lambda p, x: p[0] * x / (x.size + 10) + p[1] * (len(x) + 10), 2),
    "ends": Case(lambda p, x: p[0] * (x - x[0]) + p[1] * x[-1] * x[::-1], 2),
    "statistics": Case(lambda p, x: p[0] * (x - x.mean()) / x.max() + p[1] * np.sum(x**2) + np.min(x), 2),
    "unpacked_rows": Case(spot, 4, (2, "M")),
    "unpacked_grids": Case(spot, 4, (2, "M", "M")),
    "columns": Case(lambda p, x: p[0] * x[:, 0] + p[1] * x[:, 1] + p[2] * x.T[2], 3, ("M", 3)),
    "design": Case(lambda p, x: x @ p, 3, ("M", 3)),
    "design_in_torch": Case(lambda p, x: torch.einsum("j,ij->i", p, x), 3, ("M", 3), is_tensor=True),
    "stacked_design": Case(lambda p, x: np.column_stack([x, np.ones_like(x)]).dot(p), 2),
    "sphere": Case(lambda p, points: np.linalg.norm(points - p[:3], axis=1) - p[3], 4, ("M", 3)),
    "sphere_in_torch": Case(lambda p, x: (x - p[:3]).norm(dim=-1) - p[3], 4, ("M", 3), is_tensor=True),
    "line": Case(lambda p, points: np.linalg.norm(np.cross(points, p), axis=-1), 3, ("M", 3)),
    "whitened": Case(whitened, 2, ("M", 2)),
    "turned": Case(turned, 3, ("M", 2), 2),
    "by_columns": Case(by_columns, 2, size=2),
    "concatenated": Case(lambda p, x: np.concatenate([p[0] * x, np.sin(p[1] * x)]) / 2, 2, size=2),
    "concatenated_grids": Case(lambda p, x: np.hstack([(q * x).ravel() for q in p]), 2, ("M", "M"), 2),
}


def shape_of(case, samples):
    return [samples if size == "M" else size for size in case.shape]


@pytest.mark.parametrize("name", CASES)
def test_a_model_is_right_at_every_size_and_never_unrolled(name, device):
    case, rng = CASES[name], np.random.default_rng(0)
    for samples, items in [(1, 1), (2, 2), (3, 3), (case.count, 1), (11, 2)]:
        values = torch.tensor(rng.uniform(0.5, 1.5, (items, *shape_of(case, samples))))
        parameters, arguments = rng.uniform(0.5, 1.5, (items, case.count)), [Data(values, case.is_tensor)]
        model = check(
            case.function, parameters, arguments, device, is_tensor=case.is_tensor, compiles=samples > 6
        )
    assert model.size == case.size
    huge = torch.empty(5, *shape_of(case, 30_011), device="meta")
    assert trace_model(case.function, case.count, [Data(huge, case.is_tensor)]).source == model.source


@pytest.mark.parametrize(
    "name", ["decay", "peaks_by_rows", "unpacked_grids", "sphere", "turned", "concatenated"]
)
def test_data_is_read_where_it_lies(name):
    case = CASES[name]
    values = torch.empty(3, *shape_of(case, 10**9 if case.shape.count("M") == 1 else 10**5), device="meta")
    assert trace_model(case.function, case.count, [Data(values)]).samples >= 10**9
    values = torch.rand(*shape_of(case, 7), 3, dtype=torch.float32).movedim(-1, 0)
    (read,) = trace_model(case.function, case.count, [Data(values)]).inputs
    assert (read.dtype, read.data_ptr()) == (values.dtype, values.data_ptr())


def test_grids_may_come_in_a_tuple_or_be_broadcast(device):
    for height, width in [(4, 4), (1, 4), (3, 5)]:
        axes = np.linspace(0, 1, width), np.linspace(1, 2, height)
        for sparse in (False, True):
            grids = tuple(Data(torch.tensor(grid)[None]) for grid in np.meshgrid(*axes, sparse=sparse))
            assert check(spot, [1, 0.4, 1.5, 0.7], [grids], device).samples == height * width


def test_arguments_may_be_numbers_of_each_item_or_anything_else(device):
    def function(p, options, name, scale):
        return p[0] * options["x"] ** options["order"] / scale + (p[1] if name == "offset" else 0)

    x, scales = torch.rand(1, 9, dtype=torch.float64), torch.tensor([1.0, 2.0, 3.0])
    arguments = [{"x": Data(x), "order": 3}, "offset", Data(scales.double())]
    model = check(function, np.ones((3, 2)), arguments, device)
    assert sorted(tensor.shape for tensor in model.inputs) == [(1, 1, 9), (3, 1, 1)]


@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: p[0] * np.asarray(x),
        lambda p, x: p[0] * np.array(x, dtype=float),
        lambda p, x: p[0] * scipy.special.j0(x),
        lambda p, x: p[0] * np.cumsum(x),
        lambda p, x: p[0] * (x / x.std()),
        lambda p, x: p[0] * np.sort(x[x > 0]),
        lambda p, x: p[0] * x if x.min() > 0 else p[0] - x,
    ],
)
def test_work_on_shared_data_alone_is_done_beforehand(function, device):
    for samples in (3, 1000):
        x = Data(torch.tensor(np.random.default_rng(0).uniform(1, 2, (1, samples))))
        assert check(function, [[0.7], [1.1]], [x], device).samples == samples


def test_shared_data_keeps_the_meaning_of_its_library():
    x = Data(torch.rand(1, 5, dtype=torch.float64), is_tensor=True)
    assert check(lambda p, x: p[0] * (x / x.std()), [0.7], [x], is_tensor=True).samples == 5


def by_elements(p, x):
    r = np.empty(len(x))
    for at, value in enumerate(x):
        r[at] = math.exp(-p[0] * value) - p[1] * at
    return r


def normalised(p, x):
    y = np.exp(-p[0] * x)
    return p[1] * y / y.sum()


@pytest.mark.parametrize(
    "function",
    [
        normalised,
        lambda p, x: np.cumsum(p[0] * x + p[1]),
        lambda p, x: np.array([10 * (p[1] - p[0] ** 2), 1 - p[0]]),
        lambda p, x: [p[0] * x[0], p[1] - x[1]],
        lambda p, x: np.linalg.solve(np.diag(p) + np.outer(x[:2], x[2:4]), x[4:]),
        lambda p, x: np.concatenate([p[0] * x, 0.1 * p[1:]]),
        by_elements,
        lambda p, x: np.sum((p[0] * x - p[1]) ** 2),
    ],
)
def test_what_mixes_a_few_samples_is_unrolled(function, device):
    rng = np.random.default_rng(0)
    x = Data(torch.tensor(rng.uniform(1, 2, (2, 6))))
    assert check(function, rng.uniform(1, 2, (2, 2)), [x], device).samples == 1
