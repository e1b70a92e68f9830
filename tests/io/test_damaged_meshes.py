import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve.io import read_cloud, write_cloud
from gpusolve.io.mesh import triangles_of
from tests.io.test_obj import HOUSE, QUARTER_TURN
from tests.io.test_stl import FACET

FILES = {
    "house.obj": HOUSE.encode(),
    "text.stl": f"solid a\n{FACET}endsolid\nsolid b\n{FACET}endsolid\n".encode(),
    "binary.stl": bytes(80) + b"\2\0\0\0" + bytes(range(100)),
}
PIECES = st.binary(max_size=4) | st.text("0123456789 /-.\n\\#efvnt", max_size=6).map(str.encode)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=150)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), PIECES), max_size=3))
def test_a_damaged_mesh_is_refused_by_name_or_survives_a_move(tmp_path_factory, name, edits):
    path, content = tmp_path_factory.getbasetemp() / name, bytearray(FILES[name])
    for share, length, replacement in edits:
        start = int(share * len(content))
        content[start : start + length] = replacement
    path.write_bytes(content)
    try:
        cloud = read_cloud(path)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
        return
    with warnings.catch_warnings(action="error", category=UserWarning):
        write_cloud(path, cloud.moved(QUARTER_TURN))
    before, after = triangles_of(cloud), triangles_of(read_cloud(path))
    assert (before is None and after is None) or before.shape == after.shape
