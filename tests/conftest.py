import pytest
import torch
from hypothesis import settings

from tests.real_scans import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """`-k cuda` chooses every test that uses the GPU."""
    if "cuda" in item.fixturenames:
        item.extra_keyword_matches.add("cuda")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


@pytest.fixture(scope="session")
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return "cuda"


@pytest.fixture(scope="session")
def data():
    """The folder of real scans, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the real scans are absent: set GPUSOLVE_DATA to their folder")
    return DATA
