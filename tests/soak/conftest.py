import pytest

from tests.soak.kinds import Shared


@pytest.fixture(scope="module")
def shared(device, tmp_path_factory):
    return Shared(device, tmp_path_factory.mktemp("files"), 2000)
