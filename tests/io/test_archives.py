"""What g2o and BAL files share: compression, damage, and atomic writing."""

import bz2
import gzip
import os
from collections import namedtuple
from pathlib import Path

import pytest

from gpusolve.io import read_bal, read_g2o, write_bal, write_g2o

Sample = namedtuple("Sample", "read write path")
PROBLEMS = Path(__file__).parents[2] / "problems"
ARCHIVES = {".gz": gzip, ".bz2": bz2, ".GZ": gzip}


@pytest.fixture(
    params=[
        Sample(read_g2o, write_g2o, PROBLEMS / "ramp.g2o"),
        Sample(read_bal, write_bal, PROBLEMS / "statue.bal"),
    ],
    ids=["g2o", "bal"],
)
def sample(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return request.param


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_only_the_name_decides_on_compression(sample, suffix):
    text = sample.path.read_bytes()
    Path("in" + suffix).write_bytes(b"".join(map(ARCHIVES[suffix].compress, (text[:999], text[999:]))))
    contents = sample.read("in" + suffix)
    sample.write("out.gz.txt", contents)
    sample.write("out" + suffix, contents)
    assert Path("out.gz.txt").read_bytes() == text
    assert ARCHIVES[suffix].decompress(Path("out" + suffix).read_bytes()) == text


def test_an_archive_holds_neither_its_name_nor_the_time(sample, monkeypatch):
    contents = sample.read(sample.path)
    sample.write("first.gz", contents)
    monkeypatch.setattr("time.time", lambda: 1e9)
    sample.write("second.gz", contents)
    assert Path("first.gz").read_bytes() == Path("second.gz").read_bytes()


def half(data):
    return data[: len(data) // 2]


def flipped(data):
    return half(data) + bytes(255 - byte for byte in data[len(data) // 2 :])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("a.txt", lambda text: b"", "the file is empty"),
        ("a.txt", lambda text: b" \n\n", "the file is empty"),
        ("a.gz", lambda text: gzip.compress(b""), "the file is empty"),
        ("a.txt", half, r"line \d+: "),
        ("a.gz", lambda text: gzip.compress(half(text)), r"line \d+: "),
        ("a.gz", lambda text: half(gzip.compress(text)), "this is not a whole .gz archive"),
        ("a.gz", lambda text: gzip.compress(text)[:-1], "this is not a whole .gz archive"),
        ("a.gz", lambda text: flipped(gzip.compress(text)), "this is not a whole .gz archive"),
        ("a.gz", lambda text: text, "this is not a whole .gz archive"),
        ("a.bz2", lambda text: half(bz2.compress(text)), "this is not a whole .bz2 archive"),
        ("a.bz2", lambda text: flipped(bz2.compress(text)), "this is not a whole .bz2 archive"),
        ("a.txt", lambda text: text.decode().encode("utf-16"), "line 1: this is not UTF-8"),
        (
            "a.gz",
            lambda text: gzip.compress(b"\n" * 20_000 + b"\xe9" + text),
            "line 20001: this is not UTF-8",
        ),
    ],
)
def test_damage_is_named(sample, name, damage, cause):
    Path(name).write_bytes(damage(sample.path.read_bytes()))
    with pytest.raises(ValueError, match=f"{name}: {cause}"):
        sample.read(name)


def test_a_missing_file_is_named(sample):
    with pytest.raises(FileNotFoundError, match=r"absent\.gz"):
        sample.read("absent.gz")


@pytest.mark.parametrize("name", ["out.txt", "out.gz"])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_write_that_is_stopped_leaves_the_earlier_file(sample, monkeypatch, name, error):
    def stop(descriptor):
        raise error

    Path(name).write_text("earlier")
    monkeypatch.setattr(os, "fsync", stop)
    with pytest.raises(type(error)):
        sample.write(name, sample.read(sample.path))
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "earlier")]
