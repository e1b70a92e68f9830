import pytest

from tests.ranks import Ranks


@pytest.fixture(scope="session")
def pair():
    """Two gloo ranks. With device="cuda" they share the GPU."""
    with Ranks(2) as ranks:
        yield ranks


@pytest.fixture(scope="session")
def nccl(cuda):
    """NCCL allows one rank for each GPU. A world of one still goes through every collective."""
    with Ranks(1, "nccl") as ranks:
        yield ranks


@pytest.fixture(params=[("pair", "cpu"), ("pair", "cuda"), ("nccl", "cuda")], ids="-".join)
def world(request):
    """Ranks, and the device that they use."""
    name, device = request.param
    if device == "cuda":
        request.getfixturevalue("cuda")
    return request.getfixturevalue(name), device
