from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gpusolve import transform_points
from gpusolve.kernels import transform_launches

TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-13}


def random_inputs(batches, length, device, dtype=torch.float64):
    """`batches` has the batch shape of the points, the quaternions and the translations."""
    generator = np.random.default_rng(0)
    shapes = [(*batch, *tail) for batch, tail in zip(batches, [(length, 3), (4,), (3,)], strict=True)]
    return [torch.tensor(generator.normal(size=shape), dtype=dtype, device=device) for shape in shapes]


def host(tensor):
    return tensor.detach().cpu().double().numpy()


def reference(points, quat, trans, scalar_first=True):
    matrices = Rotation.from_quat(quat, scalar_first=scalar_first).as_matrix()
    return points @ matrices.swapaxes(-1, -2) + trans[..., None, :]


def check(inputs, scalar_first=True):
    found = transform_points(*inputs, scalar_first=scalar_first)
    assert (found.dtype, found.device) == (inputs[0].dtype, inputs[0].device)
    expected = reference(*map(host, inputs), scalar_first)
    np.testing.assert_allclose(host(found), expected, rtol=0, atol=TOLERANCES[found.dtype], strict=True)


def gradients(inputs, upstream):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    return torch.autograd.grad(transform_points(*leaves), leaves, upstream)


def test_a_quarter_turn_about_z_takes_x_to_y():
    found = transform_points([[1, 0, 0]], [1, 0, 0, 1], [0, 0, 5])
    np.testing.assert_array_equal(found, np.array([[0.0, 1, 5]]), strict=True)


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 524_281])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_right_to_the_last_point(device, dtype, size):
    check(random_inputs([()] * 3, size, device, dtype))
    check(random_inputs([(size,)] * 3, 1, device, dtype))


@settings(max_examples=100)
@given(
    data=st.data(),
    items=st.integers(1, 12),
    length=st.integers(0, 2500) | st.sampled_from([256, 1023, 1024, 1025]),
    dtype=st.sampled_from(list(TOLERANCES)),
    scalar_first=st.booleans(),
)
def test_any_batch_agrees_with_scipy(device, data, items, length, dtype, scalar_first):
    batches = [data.draw(st.sampled_from([(items,), (1,), ()])) for _ in range(3)]
    with patch.object(transform_launches, "_FEW_POINTS", data.draw(st.sampled_from([0, 2**15]))):
        check(random_inputs(batches, length, device, dtype), scalar_first)


def test_any_stride_and_alignment(device):
    points, quat, trans = random_inputs([(6,)] * 3, 1501, device, torch.float32)
    check([points[1:], quat[1:], trans[1:]])
    check([points[::2, ::3], quat.T.contiguous().T[::2], trans[0].expand(3, 3)])


def test_mixed_inputs_promote(device):
    points, quat, trans = random_inputs([(2,)] * 3, 5, device)
    expected = transform_points(points.float().double(), quat, trans)
    assert torch.equal(transform_points(points.float(), host(quat), trans.tolist()), expected)
    assert transform_points(points.half(), quat.half(), trans.half()).dtype == torch.float32


@pytest.mark.parametrize(("dtype", "low", "high"), [(torch.float32, -149, 125), (torch.float64, -1074, 1021)])
def test_quaternions_of_any_finite_length(device, dtype, low, high):
    points, _, trans = random_inputs([()] * 3, 4, device, dtype)
    quat = np.array([1.0, -2, 3, 4])
    scaled = torch.tensor(np.ldexp(quat, np.arange(low, high + 1)[:, None]), dtype=dtype, device=device)
    error = host(transform_points(points, scaled, trans)) - reference(host(points), quat, host(trans))
    assert np.abs(error).max() < TOLERANCES[dtype]


@pytest.mark.parametrize("bad", [[0, 0, 0, 0], [1, np.nan, 0, 0], [np.inf, 0, 0, 0], [1, 0, 0, -np.inf]])
def test_a_quaternion_that_is_no_rotation(device, bad):
    points, quat, trans = random_inputs([(3,)] * 3, 5, device)
    expected = transform_points(points, quat, trans)
    quat[1] = torch.tensor(bad)
    with pytest.raises(ValueError, match=r"quat\[1\] is"):
        transform_points(points, host(quat), trans)
    if device == "cuda":
        found = transform_points(points, quat, trans)
        assert found[1].isnan().all() and torch.equal(found[::2], expected[::2])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(3, 5), (4,), (3,)], "points must have shape"),
        ([(5, 3), (3,), (3,)], "quat must have shape"),
        ([(5, 3), (4,), (1, 1, 3)], "trans must have shape"),
        ([(2, 5, 3), (3, 4), (3,)], "one batch size"),
    ],
)
def test_bad_shapes_are_named(device, shapes, message):
    with pytest.raises(ValueError, match=message):
        transform_points(*(torch.ones(shape, device=device) for shape in shapes))


def test_mixed_devices_are_refused(cuda):
    points, quat, trans = random_inputs([()] * 3, 5, cuda)
    with pytest.raises(ValueError, match="quat is on cpu"):
        transform_points(points, quat.cpu(), trans)


@pytest.mark.parametrize(
    ("batches", "scalar_first"),
    [*product(product([(2,), ()], repeat=3), [True]), ([(2,), (2,), (1,)], False)],
)
def test_gradients_agree_with_differences(device, batches, scalar_first):
    inputs = [tensor.requires_grad_() for tensor in random_inputs(batches, 2, device)]
    assert torch.autograd.gradcheck(lambda *x: transform_points(*x, scalar_first=scalar_first), inputs)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("batches", "length"), [([(3,)] * 3, 40_001), ([(), (1100,), ()], 3), ([(1100,), (), (1100,)], 33)]
)
def test_long_sums_are_accurate_and_repeatable(device, dtype, batches, length):
    inputs = random_inputs(batches, length, device, dtype)
    upstream = transform_points(*inputs).sin()
    found = gradients(inputs, upstream)
    assert all(map(torch.equal, found, gradients(inputs, upstream)))
    for index, gradient in enumerate(found):
        step = 1e-6 * np.random.default_rng(1).normal(size=gradient.shape)
        ahead, behind = (
            [host(x) + sign * step if i == index else host(x) for i, x in enumerate(inputs)]
            for sign in (1, -1)
        )
        expected = np.sum((reference(*ahead) - reference(*behind)) * host(upstream)) / 2
        terms = host(gradient) * step
        assert abs(terms.sum() - expected) < 1e-6 * np.abs(terms).sum()


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_the_gradient_shrinks_as_the_quaternion_grows(device, scale):
    points, quat, trans = random_inputs([()] * 3, 7, device)
    found = gradients([points, quat * scale, trans], points)[1]
    torch.testing.assert_close(found * scale, gradients([points, quat, trans], points)[1])


@pytest.mark.parametrize(("batches", "length"), [([(2,)] * 3, 0), ([(0,), (), ()], 5), ([(), (0,), (0,)], 5)])
def test_no_points_give_zero_gradients(device, batches, length):
    inputs = random_inputs(batches, length, device)
    found = gradients(inputs, transform_points(*inputs))
    assert all(map(torch.equal, found, map(torch.zeros_like, inputs)))
