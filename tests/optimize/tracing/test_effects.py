# ruff: noqa: F401  (the imports serve the functions that `model` makes)
import dataclasses
import functools
import itertools
import logging
import math
import random
import sys
import time
import types
import warnings
from collections import Counter, deque
from unittest import mock

import numpy as np
import pytest
import scipy.interpolate
import scipy.special
import scipy.stats
import torch
from numpy import asarray as as_array
from numpy import copyto, exp, zeros_like
from numpy.random import normal

import gpusolve as gs
from gpusolve.optimize.task import Task, with_keywords
from gpusolve.optimize.tracing import trace_model
from gpusolve.optimize.tracing.effects import Survey
from tests.optimize.tracing.held import shared

CALLS, COUNT, BUFFER, TENSOR, TABLE = [], [0], np.zeros(3), torch.zeros(3), {"calls": []}
STATE, RNG, TICKS = types.SimpleNamespace(calls=0, scale=2.0), np.random.default_rng(0), itertools.count()
LOGGER, RECORD, RECENT, TALLY = logging.getLogger(__name__), CALLS.append, deque(), Counter()
SPLINE = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 0])


def has_side_effects(function, *others):
    """A fit surveys the function through its own wrapper, and must never trace one that has any."""
    if found := Survey(function, others).has_effects:
        task = Task(with_keywords, function, (others, {}), None)
        with mock.patch("gpusolve.optimize.tracing.model.Capture", side_effect=AssertionError):
            assert task.traced_for_items(1, "double") is None
    return found


def model(body):
    """A function of x and a, with this module's globals. It has no source, as in an interactive session."""
    space = dict(globals())
    exec("def function(x, a):\n" + "".join(f"    {line}\n" for line in body.split("; ")), space)
    return space["function"]


def counts(x):
    COUNT[0] += 1
    return x


def buffer():
    return BUFFER


@functools.cache
def cached():
    return np.zeros(3)


def adds_to(y, value):
    y += value


def peak(x, a):
    return a * np.exp(-x)


class Fit:
    def __init__(self):
        self.calls, self.history, self.t, self.rng = 0, [], np.ones(3), np.random.default_rng(0)

    def __call__(self, x, a):
        return self.pure(x, a)

    def pure(self, x, a):
        return a * x * self.t * self.scale

    @property
    def scale(self):
        return 2

    @property
    def tick(self):
        self.calls += 1
        return 1

    def counting(self, x, a):
        return self.pure(x, a) * self.tick

    def recording(self, x, a):
        self.history.append(a)

    def noisy(self, x, a):
        return self.rng.normal()


class Recorder(Fit):
    def __call__(self, x, a):
        return super().recording(x, a)


@dataclasses.dataclass(slots=True)
class Holder:
    function: object

    def __call__(self, x, a):
        return self.function(x, a)


class Network(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, a):
        return a * self.layer(x)


def with_nonlocal():
    calls = 0

    def function(x, a):
        nonlocal calls
        calls += 1

    return function


def with_default(x, a, calls=[]):  # noqa: B006
    calls += [a]


IMPURE = [
    *("CALLS.append(a)", "COUNT[0] += 1", "global N; N = 1", "STATE.calls += 1", "del CALLS[0]", "RECORD(a)"),
    *("function.calls = 1", "TABLE['calls'].append(a)", "TABLE.get('calls').append(a)", "RECENT.append(a)"),
    *("TALLY['n'] += 1", "next(TICKS)", "setattr(STATE, 'calls', 1)", "list.append(CALLS, a)"),
    *("log = CALLS; log += [a]", "add = CALLS.append; add(a)", "[CALLS.append(v) for v in x]"),
    *("own = [CALLS]; own[0].append(a)", "own = []; own.append(CALLS); own[0].append(a)"),
    *("for log in (CALLS, []): log.append(a)", "for _, log in TABLE.items(): log.append(a)"),
    *(
        "y = BUFFER if a else np.zeros(3); y[0] = a",
        "y = buffer(); y += a",
        "y = cached(); y += 1",
        "adds_to(BUFFER, a)",
    ),
    *("print(a)", "sys.stdout.write('.')", "LOGGER.info(a)", "warnings.warn('a')", "time.sleep(0)"),
    *("open('file', 'w')", "np.savetxt('file', x)", "np.save('file', x)", "import os; os.getpid()"),
    *("BUFFER[:] = x", "BUFFER.fill(a)", "np.exp(x, out=BUFFER)", "np.exp(x, BUFFER)", "exp(x, BUFFER)"),
    *("np.exp(*[x], out=BUFFER)", "np.copyto(BUFFER, x)", "copyto(BUFFER, x)", "np.add.at(BUFFER, 0, a)"),
    *("y = np.asarray(BUFFER); y += a", "y = as_array(BUFFER); y += a", "y = BUFFER.reshape(-1)[1:]; y *= a"),
    *("y = np.array(BUFFER, copy=False); y += a", "TENSOR.add_(a)", "torch.relu_(TENSOR)", "x[0] = a"),
    *("torch.nn.functional.relu(TENSOR, inplace=True)", "x -= 1", "y = Fit().t; CALLS.extend(y)"),
    *("np.random.rand()", "normal()", "RNG.normal()", "random.random()", "torch.randn(3)", "torch.normal(x)"),
    *("torch.empty(3).uniform_()", "scipy.stats.norm.rvs()", "from numpy import random; random.normal()"),
    *("return counts(x)", "return np.vectorize(counts)(x)", "return list(map(counts, x))"),
    *("def inner(): CALLS.append(a); inner()", "try: 1 / a; except ZeroDivisionError: print(a)"),
]
PURE = [
    *("return a * np.exp(-x) * STATE.scale + BUFFER[0] + len(CALLS)", "return exp(x) * math.log(a, x)"),
    *("y = np.zeros_like(x); y += a; y[0] = 1; y[1:] *= 2; return y", "y = zeros_like(x); y += a"),
    *("y = []; y.append(a); y.extend(x); y[0] = 1; y.sort(); return y", "y = [0, 0]; y[0] += a * x"),
    *("y = {}; y['a'] = a; y.update(b=1)", "y = [v * a for v in x]; y.append(a)", "y = list(x); y.pop()"),
    *("y = x.copy(); y[0] = a", "x = np.array(x); x -= a", "y = (a * x).ravel(); y += 1", "y = a; y += x"),
    *("y = peak(x, a); y += 1", "y = peak(x, a); for i, v in enumerate(x): y[i] += v"),
    *("y = np.zeros(3); y += buffer()", "y = zeros_like(x); y += buffer(); return x"),
    *("y = 0; for i in range(3): y += x**i", "n = len(x); n //= 3", "n = x.shape[0]; n -= 1"),
    *("y = a * x; np.exp(y, out=y); y.fill(0)", "y = torch.exp(x); y.mul_(a); y += TENSOR"),
    *("return np.append(np.sort(x), np.add(a, x))", "return sum(peak(x, v) for v in a)"),
    *("with np.errstate(all='ignore'): return a / x", "import numpy as xp; return xp.exp(x)"),
    *("if a < 0: raise ValueError(f'{a}')", "return isinstance(x, np.ndarray)", "return gs.where(x, a, 0)"),
    *("return SPLINE(x) * scipy.special.j0(x) * scipy.stats.poisson.pmf(x, a)", "return TABLE.get('a', 1)"),
]


@pytest.mark.parametrize("body", IMPURE)
def test_an_effect_is_found_and_the_function_never_sees_a_stand_in(body):
    assert has_side_effects(model(body))
    with pytest.raises(gs.TraceError):
        trace_model(model(body), 1, [shared(np.ones(3))])
    assert (CALLS, COUNT, TABLE, STATE.calls, BUFFER.any()) == ([], [0], {"calls": []}, 0, False)


@pytest.mark.parametrize("body", PURE)
def test_writing_to_its_own_objects_is_no_effect(body):
    assert not has_side_effects(model(body))


@pytest.mark.parametrize(
    ("impure", "pure"),
    [
        (Fit().counting, Fit().pure),
        (Fit().recording, Fit()),
        (Fit().noisy, Fit().pure),
        (Recorder(), Fit()),
        (Holder(counts), Holder(peak)),
        (functools.partial(counts), functools.partial(peak, a=1)),
        (functools.partial(adds_to, BUFFER), functools.partial(peak, BUFFER)),
        (functools.lru_cache(counts), functools.lru_cache(peak)),
        (torch.no_grad()(counts), torch.no_grad()(peak)),
        (Network(torch.nn.Dropout()), Network(torch.nn.Linear(3, 3))),
        (with_nonlocal(), np.exp),
        (with_default, scipy.special.erf),
        (mock.Mock(wraps=peak), peak),
    ],
)
def test_effects_are_found_through_wrappers_and_objects(impure, pure):
    assert has_side_effects(impure)
    assert not has_side_effects(pure)


def test_what_the_function_receives_counts():
    assert has_side_effects(lambda p, helper: helper(p), counts)
    assert has_side_effects(lambda p, options: options["rng"].normal(), {"rng": RNG})
    assert has_side_effects(lambda p, fit: fit.counting(1, p), Fit())
    assert has_side_effects(model("a += x"), BUFFER)
    assert not has_side_effects(model("a += x"), 2.0, ())
    assert not has_side_effects(lambda p, fit, helper: helper(fit.pure(1, p), 1), Fit(), peak)


def test_s8_a_helper_that_is_replaced_is_read_again():
    function = model("return peak(x, a)")
    assert not has_side_effects(function)
    function.__globals__["peak"] = Fit().recording
    assert has_side_effects(function)


def copies_into_a_global(x, p):
    np.copyto(BUFFER, p)


def passes_a_global_as_out(x, p):
    np.exp(BUFFER, BUFFER)


def updates_a_view_of_a_global(x, p):
    view = np.flip(BUFFER)
    view += 1


@pytest.mark.parametrize(
    "function", [copies_into_a_global, passes_a_global_as_out, updates_a_view_of_a_global]
)
def test_writes_through_a_module_that_the_file_imports(function):
    """Python compiles a call of an imported name's attribute in another way."""
    assert has_side_effects(function)
