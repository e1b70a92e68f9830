import json

import numpy as np
import pytest

from gpusolve.io import read_covariance, read_deviations, read_pose, read_weights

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


PLANAR = POSE[np.ix_([0, 1, 3], [0, 1, 3])]
COVARIANCE = np.diag([1e-4, 2e-4, 3e-4, 1e-6, 2e-6, 3e-6]) + 1e-7
VARIANCES = np.array([0.25, np.inf, 1e-6])


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (read_pose, lines(PLANAR), PLANAR),
        (read_pose, lines(PLANAR[:2]), PLANAR),
        (read_pose, lines(PLANAR.reshape(1, 9)), PLANAR),
        (read_covariance, lines(COVARIANCE, ","), COVARIANCE),
        (read_covariance, json.dumps(COVARIANCE.tolist()), COVARIANCE),
        (read_covariance, json.dumps({"success": True, "covariance": COVARIANCE.tolist()}), COVARIANCE),
        (
            read_covariance,
            json.dumps({"covariance": np.diag([0.25, 0, 1e-6, 1]).tolist()}),
            np.diag(VARIANCES),
        ),
        (read_covariance, lines(VARIANCES[:, None]), VARIANCES),
        (read_covariance, lines(np.diag(VARIANCES)), np.diag(VARIANCES)),
        (read_deviations, "x;y;yaw\r\n0,25;Inf;1E-06", VARIANCES),
        (read_deviations, json.dumps(VARIANCES.tolist()), VARIANCES),
        (read_deviations, "1\n2\n3\n", [1, 2, 3]),
    ],
)
def test_spellings_of_a_prior(tmp_path, read, text, expected):
    (tmp_path / "prior.txt").write_text(text)
    np.testing.assert_array_equal(read(tmp_path / "prior.txt"), expected)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_pose, "1 2 3 0.1 0.2 0.3", r"shape \(1, 6\)"),
        (read_covariance, lines(COVARIANCE[:5]), r"shape \(5, 6\)"),
        (read_covariance, "1,nan,1", "Write inf"),
        (read_covariance, json.dumps({"success": True, "T_target_source": POSE.tolist()}), 'no "covariance"'),
        (read_covariance, json.dumps({"success": False, "covariance": COVARIANCE.tolist()}), "not succeed"),
        (read_deviations, "# roll pitch yaw x y z\n1 1 1 2 2 2", "order must be x, y, z"),
        (read_deviations, "z,roll,pitch\n1,2,2", "order must be x, y, z"),
        (read_deviations, lines(COVARIANCE), r"shape \(6, 6\)"),
    ],
)
def test_what_is_not_a_prior(tmp_path, read, text, cause):
    (tmp_path / "prior.txt").write_text(text)
    with pytest.raises(ValueError, match=rf"prior\.txt: .*{cause}"):
        read(tmp_path / "prior.txt")
