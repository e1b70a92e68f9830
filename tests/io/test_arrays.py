import json

import numpy as np
import pytest

from gpusolve.io import read_pose, read_weights

POSE = np.array([[0.6, -0.8, 0, 500000.125], [0.8, 0.6, 0, 5400000.5], [0, 0, 1, -3], [0, 0, 0, 1]])


def lines(rows, delimiter=" "):
    return "\n".join(delimiter.join(map(repr, row)) for row in rows.tolist())


@pytest.mark.parametrize(
    "text",
    [
        lines(POSE),
        "\ufeff# T_target_source\r\n" + lines(POSE, ";").replace(".", ","),
        lines(POSE[:3], ","),
        lines(POSE.reshape(1, 16)),
        lines(POSE[:3].reshape(1, 12)),
        np.array2string(POSE, precision=17, max_line_width=200),
        json.dumps(POSE.tolist()),
        json.dumps({"success": True, "T_target_source": POSE.tolist()}, indent=2),
    ],
)
def test_spellings_of_a_pose(tmp_path, text):
    (tmp_path / "pose.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(read_pose(tmp_path / "pose.txt"), POSE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 1 0 0 0", r"shape \(1, 7\)"),
        (lines(POSE).replace("-3.0", "l"), "line 3"),
        (lines(POSE).replace("-3.0", "nan"), "missing"),
        ('{"success": false}', "T_target_source"),
        ('{"T_target_source": [[null]]}', "number"),
        ('{"T_target_source": [[1', "line 1"),
    ],
)
def test_what_is_not_a_pose(tmp_path, text, cause):
    (tmp_path / "pose.txt").write_text(text)
    with pytest.raises(ValueError, match=rf"pose\.txt: .*{cause}"):
        read_pose(tmp_path / "pose.txt")


@pytest.mark.parametrize(("read", "array"), [(read_pose, POSE), (read_weights, np.arange(5))])
def test_npy(tmp_path, read, array):
    np.save(tmp_path / "array.npy", array)
    np.testing.assert_array_equal(read(tmp_path / "array.npy"), array.astype(np.float64), strict=True)


def test_weights_are_one_column(tmp_path):
    (tmp_path / "weights.csv").write_text("weight\n2\n0.5\n1\n")
    assert read_weights(tmp_path / "weights.csv").tolist() == [2, 0.5, 1]
    (tmp_path / "weights.csv").write_text("2,1\n0.5,1\n")
    with pytest.raises(ValueError, match="one column"):
        read_weights(tmp_path / "weights.csv")
