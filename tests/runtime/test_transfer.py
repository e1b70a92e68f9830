import pytest
import torch

from gpusolve.runtime import send


@pytest.mark.parametrize("rows", [1, 5000, 50_000, 1_500_000])
def test_any_host_layout_reaches_the_gpu_whole(cuda, rows):
    table = torch.rand((rows, 8), dtype=torch.float64)
    for view in (table, table[:, 1:6], table[:, 2:5], table[::3], table.T, table[:1].expand(5, 8), table[:0]):
        assert torch.equal(send(view, torch.device(cuda, 0)).cpu(), view)
