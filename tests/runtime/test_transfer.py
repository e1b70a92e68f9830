import numpy as np
import pytest
import torch

from gpusolve.runtime import choose_device, send, send_together


@pytest.mark.parametrize("rows", [1, 5000, 50_000, 1_500_000])
def test_any_host_layout_reaches_the_gpu_whole(cuda, rows):
    table = torch.rand((rows, 8), dtype=torch.float64)
    for view in (table, table[:, 1:6], table[:, 2:5], table[::3], table.T, table[:1].expand(5, 8), table[:0]):
        assert torch.equal(send(view, torch.device(cuda, 0)).cpu(), view)


@pytest.mark.parametrize("rows", [0, 3, 20_000, 1_000_000])
def test_arrays_sent_together_keep_their_types_and_shapes(device, rows):
    table = np.random.default_rng(0).normal(size=(rows, 3, 3))
    arrays = [table[:, :2, :2], table[:, 0, 0] > 0, np.arange(rows)[::-1]]
    for sent, array in zip(send_together(arrays, choose_device(device, [], False)), arrays, strict=True):
        np.testing.assert_array_equal(sent.cpu().numpy(), array, strict=True)
