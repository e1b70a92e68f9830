from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve.kernels import permute
from gpusolve.kernels.tiling import plan
from gpusolve.runtime import load

DTYPES = [np.uint8, np.int16, np.float32, np.float64, np.complex128]


def random_array(shape, dtype):
    """Random bits, NaN patterns among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(size + 16)[:size], dtype).reshape(shape).copy()


def check(x, dims, device, view=lambda x: x):
    found, expected = permute(view(torch.from_numpy(x).to(device)), dims), view(x).transpose(dims)
    assert found.is_contiguous() and found.device.type == device and found.shape == expected.shape
    assert found.cpu().numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(16, 32, 16, 48), (5, 67, 131, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_order(device, dtype, shape):
    x = random_array(shape, dtype)
    for dims in permutations(range(4)):
        check(x, dims, device)


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 524_281])
def test_right_to_the_last_element(device, size):
    check(random_array((size,), np.float32), (0,), device)
    check(random_array((size, 3), np.float32), (1, 0), device)
    check(random_array((3, size), np.float32), (1, 0), device)


@pytest.mark.parametrize("shape", [(2052, 2100), (2051, 2101)])
def test_blocks_that_take_several_tiles(device, shape):
    check(random_array(shape, np.float32), (1, 0), device)


@settings(max_examples=150)
@given(data=st.data(), dtype=st.sampled_from(DTYPES), count=st.integers(1, 4))
def test_any_shape_and_view(device, data, dtype, count):
    longest = int(200_000 ** (1 / count))
    sizes = st.integers(1, longest) | st.integers(1, longest // 4).map(lambda size: 4 * size)
    shape = [data.draw(sizes) for _ in range(count)]
    cuts = st.sampled_from([slice(None), slice(None), slice(1, None), slice(4, None), slice(None, None, 2)])
    index = tuple(data.draw(cuts) for _ in shape)
    check(random_array(shape, dtype), data.draw(st.permutations(range(count))), device, lambda x: x[index])


@settings(max_examples=300)
@given(data=st.data(), itemsize=st.sampled_from([1, 2, 4, 8]), count=st.integers(1, 4))
def test_wide_accesses_are_aligned(data, itemsize, count):
    """A CPU forgives a misaligned access, so the plans are checked themselves."""
    sizes = st.sampled_from([2, 3, 4, 6, 8, 12, 16, 20, 48, 100, 257, 1000])
    shape = [data.draw(sizes) for _ in range(count)]
    padded = torch.empty([size + data.draw(st.sampled_from([0, 0, 1, 4])) for size in shape], device="meta")
    view = padded[tuple(map(slice, shape))].permute(data.draw(st.permutations(range(count))))
    kernel, tiling = plan(view.shape, view.stride(), itemsize, True)
    width = 16 if kernel == "permute_aligned" else itemsize
    for axes, side in ((tiling.read_order, "read_stride"), (tiling.write_order, "write_stride")):
        offsets = np.zeros(1, int)
        for axis in axes:
            stride = getattr(axis, side)
            corners = np.minimum(np.arange(axis.tiles) * axis.extent, axis.size - axis.extent)
            assert not (corners * stride % width).any()
            offsets = np.add.outer(np.arange(axis.extent) * stride, offsets).ravel()
        slots = offsets.reshape(-1, width // itemsize)
        assert not (slots[:, 0] % width).any() and (np.diff(slots) == itemsize).all()


def test_expanded_conjugated_and_scalar_tensors(device):
    x = torch.from_numpy(np.arange(6) * (1 + 2j)).to(device)
    for view, dims in ((x.expand(5, 6), (1, 0)), (x.conj(), (0,)), (x.conj().imag, (-1,)), (x[2], ())):
        assert permute(view, dims).tolist() == view.permute(dims).tolist()


@pytest.mark.parametrize("dtype", [bool, np.float16, ">i4", "datetime64[s]", "S16"])
def test_arrays_keep_their_dtype(dtype):
    x = np.arange(24).astype(dtype).reshape(2, 3, 4)
    for view in (x, x[::-1], np.broadcast_to(x[0], x.shape)):
        found = permute(view, (-1, 0, 1))
        assert found.flags.c_contiguous and not np.shares_memory(found, x)
        np.testing.assert_array_equal(found, view.transpose(2, 0, 1), strict=True)


def test_gradients_flow(device):
    x = torch.ones(2, 3, 4, dtype=torch.float64, device=device, requires_grad=True)
    upstream = torch.arange(24.0, dtype=torch.float64, device=device).view(4, 2, 3)
    permute(x, (2, 0, 1)).backward(upstream)
    assert torch.equal(x.grad, upstream.permute(1, 2, 0))


def test_new_shapes_build_nothing(device):
    permute(torch.ones(2, device=device), (0,))
    modules = load.cache_info().misses
    for shape in ((64, 64), (7, 3), (1, 999)):
        permute(torch.ones(shape, device=device), (1, 0))
    assert load.cache_info().misses == modules


@pytest.mark.parametrize("dims", [(0,), (0, 0), (0, 2), (0, -3), (0.0, 1.0), None])
def test_bad_dims_are_named(dims):
    with pytest.raises(ValueError, match="dims must name each of the 2 axes"):
        permute(np.ones((2, 2)), dims)


@pytest.mark.parametrize("x", [np.ones((1,) * 5), np.ones(2, "S3"), np.ones(2, object), [[1], [1, 2]]])
def test_bad_arrays_are_named(x):
    with pytest.raises(ValueError, match=r"^x "):
        permute(x, (0,))
