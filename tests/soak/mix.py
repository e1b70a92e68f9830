"""Deals the calls, makes them, and reduces each answer to a digest of its bits."""

import dataclasses
import hashlib
import re
import threading
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch

from tests.soak.kinds import KINDS, Draw

THREADS = 4
_BAD_ONE_IN = 10
_UNSTEADY = {"times", "steps", "_scans"}  # clocks, and the input


class Job(NamedTuple):
    kind: str
    seed: int
    is_bad: bool

    def call(self, shared):
        return KINDS[self.kind].make(Draw(shared, self.seed, self.is_bad))


def deal(count):
    """Each kind once good and once bad, and then by their shares."""
    rng, shares = np.random.default_rng(0), np.array([kind.share for kind in KINDS.values()])
    drawn = rng.choice(list(KINDS), count - 2 * len(KINDS), p=shares / shares.sum()).tolist()
    calls = [(name, is_bad) for is_bad in (False, True) for name in KINDS]
    calls += [(name, at % _BAD_ONE_IN == 0) for at, name in enumerate(drawn)]
    return [Job(name, seed, is_bad) for seed, (name, is_bad) in enumerate(calls)]


def _bits(value):
    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    elif hasattr(value, "__array__"):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name not in _UNSTEADY]
        yield from _bits([getattr(value, name) for name in names])
    elif isinstance(value, list | tuple | dict | np.ndarray):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _bits(part)
    else:
        yield repr(value).encode()


def digest(result):
    return hashlib.sha256(b"".join(_bits(result))).digest()


def answer(job, shared):
    """The digest of the result, or of a bad call's error, which must name the cause."""
    try:
        result = job.call(shared)()
    except Exception as error:
        if job.is_bad and isinstance(error, ValueError) and re.search(KINDS[job.kind].error, str(error)):
            return digest(str(error))
        error.add_note(f"in {job}")
        raise
    assert not job.is_bad, f"{job} was not refused"
    return digest(result)


class _Streams(threading.local):
    own = None


_streams = _Streams()


def answer_on_any_stream(job, shared):
    """On the GPU, every other call goes to a stream of its thread's own."""
    is_aside = shared.device == "cuda" and job.seed % 2
    if is_aside and _streams.own is None:
        _streams.own = torch.cuda.Stream()
    with torch.cuda.stream(_streams.own) if is_aside else nullcontext():
        return answer(job, shared)


def differing(jobs, answers, shared):
    """The jobs whose answer is another when they run alone."""
    return [job for job, found in zip(jobs, answers, strict=True) if answer(job, shared) != found]
