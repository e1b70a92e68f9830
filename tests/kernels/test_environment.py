"""The kernels under torch's global settings, on other streams and threads, and at the largest sizes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gpusolve.kernels import dsxpy, dtdxpy, fp32_to_fp64, fp64_to_fp32, permute, set_zero, transform_points


def random_points(device, seed=0):
    return torch.rand(4, 5000, 3, generator=torch.Generator().manual_seed(seed)).to(device)


def run_every_kernel(points):
    quat = points[:, :4, 0].clone().requires_grad_()
    moved = transform_points(points, quat, points[:, 0])
    (gradient,) = torch.autograd.grad(moved, quat, points)
    single = permute(moved.detach(), (2, 0, 1))
    double = fp32_to_fp64(single)
    dsxpy(double, single)
    dtdxpy(double, double, double)
    set_zero(double[0])
    return torch.cat([fp64_to_fp32(double).flatten(), gradient.flatten()])


def test_d1_global_settings_change_nothing(device):
    points = random_points(device)
    expected = run_every_kernel(points)
    dtype, precision, threads = (
        torch.get_default_dtype(),
        torch.get_float32_matmul_precision(),
        torch.get_num_threads(),
    )
    torch.set_default_dtype(torch.float64)
    torch.set_float32_matmul_precision("high")
    torch.set_num_threads(3)
    try:
        with torch.autocast(device), torch.device("meta"):
            found = run_every_kernel(points)
        assert (torch.get_default_dtype(), torch.get_float32_matmul_precision()) == (torch.float64, "high")
    finally:
        torch.set_default_dtype(dtype)
        torch.set_float32_matmul_precision(precision)
        torch.set_num_threads(threads)
    assert found.dtype == torch.float32 and torch.equal(found, expected)


@pytest.mark.threads
def test_d4_four_threads_at_once(device):
    clouds = [random_points(device, seed) for seed in range(12)]
    expected = [run_every_kernel(points) for points in clouds]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(run_every_kernel, clouds), expected))


def test_d4_input_filled_late_on_a_side_stream(cuda):
    points, stream = random_points(cuda), torch.cuda.Stream()
    expected = run_every_kernel(points)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        late = torch.full_like(points, torch.nan)
        torch.cuda._sleep(50_000_000)
        late.copy_(points)
        found = run_every_kernel(late)
        assert torch.equal(found, expected)


@pytest.fixture
def roomy_gpu(cuda):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 32 * 2**30:
        pytest.skip("needs 32 GiB of GPU memory")
    yield cuda
    torch.cuda.empty_cache()


def extremes(x):
    return [value.item() for value in x.aminmax()]


@pytest.mark.huge
def test_d2_vectors_of_more_than_two_billion_elements(roomy_gpu):
    single = torch.ones(2**31 + 4099, device=roomy_gpu)
    single[-1] = 2
    double = fp32_to_fp64(single)
    dsxpy(double, single)
    dtdxpy(double, double, double)
    fp64_to_fp32(double, single)
    assert extremes(single[:-1]) == [10, 10] and single[-1] == 68
    set_zero(double)
    assert extremes(double) == [0, 0]


@pytest.mark.huge
@pytest.mark.parametrize("length", [2**31 + 16, 2**31 + 1])
def test_permute_across_more_than_four_gibibytes(roomy_gpu, length):
    x = torch.empty(3, length, dtype=torch.uint8, device=roomy_gpu).random_()
    assert torch.equal(permute(x, (1, 0)), x.T)


@pytest.mark.huge
def test_transform_of_more_than_two_billion_coordinates(roomy_gpu):
    points = torch.ones(2, 2**31 // 6 + 1001, 3, device=roomy_gpu)
    quat = points.new_tensor([1, 0, 0, 0])
    moved = transform_points(points, quat, points.new_tensor([[1] * 3, [2] * 3]))
    assert [extremes(item) for item in moved] == [[2, 2], [3, 3]]
