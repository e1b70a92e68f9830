import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve.kernels import dsxpy, dtdxpy, fp32_to_fp64, fp64_to_fp32, set_zero
from gpusolve.runtime import Replay

F32, F64 = np.float32, np.float64

# Each kernel with the written array first, the dtypes of its arguments, and its value in FP64.
KERNELS = {
    "fp64_to_fp32": (lambda out, x: fp64_to_fp32(x, out), [F32, F64], lambda out, x: x),
    "fp32_to_fp64": (lambda out, x: fp32_to_fp64(x, out), [F64, F32], lambda out, x: x),
    "set_zero32": (set_zero, [F32], np.zeros_like),
    "set_zero64": (set_zero, [F64], np.zeros_like),
    "dsxpy": (dsxpy, [F64, F32], lambda x, y: x + y),
    "dtdxpy32": (dtdxpy, [F32] * 3, lambda y, d, x: y + d * d * x),
    "dtdxpy64": (dtdxpy, [F64] * 3, lambda y, d, x: y + d * d * x),
}


def check(name, shape, views, place):
    """Run a kernel on views of random arrays; nothing but the first view may change."""
    kernel, dtypes, reference = KERNELS[name]
    generator = np.random.default_rng(0)
    expected = [generator.uniform(1, 2, shape).astype(dtype) for dtype in dtypes]
    arrays = [place(array.copy()) for array in expected]
    kernel(*(view(array) for view, array in zip(views, arrays, strict=False)))
    inputs = [view(array).astype(F64) for view, array in zip(views, expected, strict=False)]
    views[0](expected[0])[...] = reference(*inputs)
    tolerance = 2 * np.finfo(dtypes[0]).eps if name.startswith("dtdxpy") else 0
    for array, wanted in zip(arrays, expected, strict=True):
        found = array.cpu().numpy() if torch.is_tensor(array) else array
        np.testing.assert_allclose(found, wanted, rtol=tolerance)


def on(device):
    return lambda array: torch.from_numpy(array).to(device)


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 524_281])
@pytest.mark.parametrize("name", KERNELS)
def test_d2_right_to_the_last_element(device, name, size):
    check(name, size + 8, [lambda array: array[:size]] * 3, on(device))


@settings(max_examples=60)
@given(
    name=st.sampled_from(list(KERNELS)),
    size=st.integers(0, 9000),
    layouts=st.lists(st.tuples(st.integers(0, 4), st.sampled_from([1, 1, 1, 3])), min_size=3, max_size=3),
)
def test_any_offset_and_stride(device, name, size, layouts):
    views = [lambda array, start=start, step=step: array[start::step][:size] for start, step in layouts]
    check(name, 3 * size + 8, views, on(device))


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda a: a[::-1, 1::2], lambda a: a[2, 3, ...]])
@pytest.mark.parametrize("name", KERNELS)
def test_numpy_views_are_updated(name, view):
    check(name, (7, 9), [view] * 3, np.asarray)


def test_unaligned_and_byte_swapped_arrays_are_updated():
    packed = np.ones(5, dtype=[("tag", "u1"), ("value", ">f8")])
    dsxpy(packed["value"], [1, 2, 3, 4, 5])
    assert packed.tolist() == [(1, value) for value in range(2, 7)]


def test_conversions_round_as_numpy_does(device):
    x = np.array([np.nan, np.inf, -1e300, 1e-40, 1e-300, -0.0, 1 + 2.0**-24, 1 + 3 * 2.0**-24])
    with np.errstate(over="ignore"):
        expected = x.astype(F32)
    single = fp64_to_fp32(torch.from_numpy(x).to(device))
    assert single.device.type == device
    np.testing.assert_array_equal(single.cpu().numpy(), expected, strict=True)
    np.testing.assert_array_equal(fp32_to_fp64(single).cpu().numpy(), expected.astype(F64), strict=True)


def test_arrays_give_arrays_and_out_is_returned():
    out = np.empty(2, F32)
    assert fp64_to_fp32(np.broadcast_to(2.0, 2), out) is out
    np.testing.assert_array_equal(fp32_to_fp64(out), np.full(2, 2.0), strict=True)


def test_arguments_may_be_identical_or_interleaved(device):
    x = torch.tensor([1.0, 2, 3, 4], device=device)
    dtdxpy(x[::2], x[1::2], x[::2])
    assert x.tolist() == [5, 2, 51, 4]
    dtdxpy(x, x, x)
    assert x.tolist() == [130, 10, 132_702, 68]


def test_bad_tensors_are_named(device):
    x = torch.ones(8, dtype=torch.float64, device=device)
    calls = {
        "y must have dtype float32": lambda: dsxpy(x, x),
        "d must have dtype float64": lambda: dtdxpy(x, x.float(), x),
        "x must have dtype float32 or float64": lambda: set_zero(x.long()),
        "out must have dtype float32": lambda: fp64_to_fp32(x, x),
        r"y has shape \(7,\)": lambda: dsxpy(x, x[1:].float()),
        "d partly overlaps y": lambda: dtdxpy(x[1:], x[:-1], x[1:]),
        "x partly overlaps y": lambda: dtdxpy(x[::2], x[::2], x[:4]),
        "x partly overlaps out": lambda: fp64_to_fp32(x, x.view(torch.float32)[:8]),
        "x is written in place, but its elements share": lambda: set_zero(x.expand(2, 8)),
        "x requires grad": lambda: set_zero(x.clone().requires_grad_()),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert (x == 1).all()


@pytest.mark.parametrize(("x", "message"), [([1.0], "a NumPy array"), (np.broadcast_to(1.0, 1), "read-only")])
def test_unwritable_arguments_are_refused(x, message):
    with pytest.raises(ValueError, match=f"x is written in place.*{message}"):
        set_zero(x)


def test_mixed_devices_are_refused(cuda):
    with pytest.raises(ValueError, match="y is on cpu, but x is on cuda"):
        dsxpy(torch.ones(2, dtype=torch.float64, device=cuda), np.ones(2, F32))


@pytest.mark.parametrize("step", [1, 2])
def test_autograd_notices_a_write(device, step):
    weights, x = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    loss = (weights * x).sum()
    set_zero(x[::step])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_calls_can_be_replayed(device):
    total = torch.ones(5000, dtype=torch.float64, device=device)
    single, double = total.float(), total.clone()

    def launch_all():
        fp64_to_fp32(total, single)
        dsxpy(total, single)
        fp32_to_fp64(single, double)
        dtdxpy(double, double, total)
        set_zero(single)

    replay = Replay(total.device, launch_all)
    for _ in range(3):
        replay()
    assert [x.unique().tolist() for x in (total, double, single)] == [[8], [132], [0]]
