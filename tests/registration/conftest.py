import pytest

from tests.scenes import room_pair


@pytest.fixture(scope="session")
def pair():
    source, target = room_pair()
    source.flags.writeable = target.flags.writeable = False
    return source, target
