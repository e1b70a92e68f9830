"""Any input gives a result, or an error that was written for users, without a large allocation."""

import os
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve import io
from gpusolve.io import mesh
from tests.fuzz import problem_files, samples
from tests.fuzz.errors import is_deliberate
from tests.fuzz.mutations import mutated

_MOST_BYTES = 50_000_000


def assert_any_damage_is_handled(path, content, use, examples):
    @settings(max_examples=examples)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        path.write_bytes(mutated(content, rng))
        try:
            use(path)
        except FileNotFoundError as error:
            assert "no such file" in str(error) or "matches" in str(error)
        except ValueError as error:
            assert is_deliberate(error) and (path.suffix == ".toml" or str(path.parent) in str(error))

    path.write_bytes(content)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        use(path)
        tracemalloc.start()
        try:
            check()
            assert tracemalloc.get_traced_memory()[1] < _MOST_BYTES
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("name", samples.NAMES)
def test_a_damaged_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    use, content = samples.sample(tmp_path / name)
    assert_any_damage_is_handled(tmp_path / name, content, use, 30)


@pytest.mark.parametrize("name", [*problem_files.PROBLEMS, "curve.csv"])
def test_a_damaged_problem(tmp_path, name):
    problem_files.write_data(tmp_path)
    content = problem_files.PROBLEMS.get(name, problem_files.CURVE).encode()
    assert_any_damage_is_handled(tmp_path / name, content, problem_files.solve, 60)


@pytest.mark.parametrize(
    ("read", "name", "text", "cause"),
    [
        (io.read_pose, "a.json", '{"T_target_source": ' + "[" * 100_000, "nested too deeply"),
        (io.read_pose, "a.json", '{"T_target_source": [[1, 2], [3]]}', "not all of one length"),
        (io.read_pose, "a.json", "{1 0 0}", "line 1: this is not valid JSON"),
        (io.read_trajectory, "a.json", f"[[{'9' * 5000}, 0, 0, 0, 1, 0, 0, 0, 1]]", "not a rotation"),
        (io.read_trajectory, "a.tum", '# scan 0 is "C:\\scans"\n0 0 0 0 0 0 0 1', "backslash"),
        (io.read_cloud, "a.ply", f"ply\nelement vertex {'9' * 5000}", "line 2"),
        (io.read_cloud, "a.csv", "x,y," + "a(" * 200_000 + ";" * 200_000 + "\n1,2\n", "header names"),
        (problem_files.solve, "a.toml", "a = " + "[" * 100_000, "nested too deeply"),
        (problem_files.solve, "a.toml", "a." * 100_000 + "b = 1", "over 100 parts"),
        (problem_files.solve, "a.toml", f"a = [{'9' * 400}]", "over 308 digits"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_absurd_input_gets_a_short_error(tmp_path, read, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}") as raised:
        read(tmp_path / name)
    assert len(str(raised.value)) < 1200


def test_a_field_whose_name_is_not_utf8_survives(tmp_path):
    io.write_cloud(path := tmp_path / "a.ply", io.CloudFile(np.eye(3), {"intensite": np.arange(3.0)}))
    path.write_bytes(path.read_bytes().replace(b"intensite", b"intensit\xe9"))
    io.write_cloud(path, io.read_cloud(path))
    assert io.read_cloud(path).fields["intensit\ufffd"].tolist() == [0, 1, 2]


def test_a_las_field_without_a_name_survives(tmp_path):
    io.write_cloud(path := tmp_path / "a.las", io.CloudFile(np.eye(3), {"own": np.arange(3.0)}))
    path.write_bytes(path.read_bytes().replace(b"own", bytes(3)))
    cloud = io.read_cloud(path)
    for fields in cloud.fields, cloud.fields | {"more": np.ones(3)}:
        io.write_cloud(path, replace(cloud, fields=fields))
        assert io.read_cloud(path).fields["unnamed_18"].tolist() == [0, 1, 2]


def test_a_spiral_face_takes_a_few_tests_for_each_corner(monkeypatch):
    turns, tests, area = np.linspace(0, 60, 500), [], mesh._area
    outline = np.r_[(turns + 3) * np.exp(1j * turns), ((turns + 1) * np.exp(1j * turns))[::-1]]
    points = np.c_[outline.real, outline.imag]
    monkeypatch.setattr(mesh, "_area", lambda *corners: tests.append(None) or area(*corners))
    triangles = mesh.triangles_of(io.CloudFile(points, {}, {"face": {mesh.CORNERS: np.arange(1000)[None]}}))
    assert len(tests) < 20 * len(points)
    covered = abs(area(*points[triangles].swapaxes(0, 1))).sum()
    assert covered == pytest.approx(area(np.zeros(2), points, np.roll(points, -1, axis=0)).sum())
