"""Random programs of views, broadcasts, reductions and writes, at sizes that coincide."""

import numpy as np
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpusolve.optimize.tracing import Data, trace_model
from gpusolve.optimize.tracing.windows import Varies, mapped, merged
from tests.optimize.tracing.held import check


def along(a, k, entry):
    return (slice(None),) * (k % a.ndim) + (entry,)


def written(a, b, k):
    y = np.zeros_like(a)
    y += a
    y[along(a, k, 0)] = np.sum(b)
    y[along(a, k // 2, slice(None, None, 2))] *= 3
    return y


STEPS = [
    lambda a, b, k: a + b,
    lambda a, b, k: a * b,
    lambda a, b, k: np.sin(a) / (2 + b**2),
    lambda a, b, k: np.where(a > 1.2345, a, b),
    lambda a, b, k: a[..., None] * b,
    lambda a, b, k: a[along(a, k, -1)],
    lambda a, b, k: a[along(a, k, slice(1, None))],
    lambda a, b, k: a[along(a, k, slice(None, None, -1))],
    lambda a, b, k: a[along(a, k, slice(None, None, 2))],
    lambda a, b, k: a[along(a, k, [0, -1])],
    lambda a, b, k: a.T,
    lambda a, b, k: np.moveaxis(a, k % a.ndim, 0),
    lambda a, b, k: a.ravel(),
    lambda a, b, k: a.reshape(k + 1, -1),
    lambda a, b, k: a.reshape(-1, k + 1),
    lambda a, b, k: a.sum(axis=k % a.ndim),
    lambda a, b, k: a - np.mean(a, axis=k % a.ndim, keepdims=True),
    lambda a, b, k: np.diff(a, axis=k % a.ndim),
    lambda a, b, k: np.cumsum(a, axis=k % a.ndim),
    lambda a, b, k: a @ b,
    lambda a, b, k: np.stack([a, b], axis=k % (a.ndim + 1)),
    lambda a, b, k: np.concatenate([a, b], axis=k % a.ndim),
    written,
]


def run(p, x, t, steps):
    values = [p, x, t, p[0] * x]
    for step, first, second, k in steps:
        values.append(step(values[-1 - first % len(values)], values[second % len(values)], k))
    return values[-1] * p[-1]


@st.composite
def programs(draw):
    """The arguments of `check`. Steps that NumPy would not take are dropped."""
    rng, sizes = np.random.default_rng(draw(st.integers(0, 99))), st.integers(1, 4)
    items, count, shape = draw(st.integers(1, 2)), draw(sizes), draw(st.lists(sizes, min_size=1, max_size=3))
    p, x, t = (rng.uniform(0.5, 1.5, size) for size in ((2, count), (items, *shape), shape[-1]))
    choices = st.tuples(
        st.sampled_from(STEPS), st.sampled_from([0, 0, 0, 1, 2]), st.integers(0, 9), st.integers(0, 3)
    )
    steps = []
    for step in draw(st.lists(choices, min_size=2, max_size=8)):
        try:
            result = run(p[0], x[0], t, [*steps, step])
        except (ValueError, IndexError, TypeError, ZeroDivisionError):
            continue
        steps += [step] * (0 < result.size <= 48)
    assume(steps)
    return run, p, [Data(torch.tensor(x)), t, tuple(steps)]


@settings(max_examples=300)
@given(programs())
def test_a_random_program_is_evaluated_as_numpy_runs_it(program):
    check(*program, compiles=False)


@settings(max_examples=12)
@given(program=programs())
def test_a_random_program_compiles_to_the_same(program, device):
    check(*program, device)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), max_size=4), st.integers(0, 9), st.data())
def test_a_mapped_window_has_the_same_elements(axes, start, data):
    def elements(offset, runs):
        grids = np.meshgrid(*(np.arange(count) * stride for count, stride in runs), indexing="ij")
        return np.ravel(offset + sum(grids))

    view = elements(0, axes)
    runs = data.draw(st.lists(st.tuples(st.integers(2, 4), st.integers(-3, 4)), max_size=2))
    taken = elements(start, runs)
    if taken.min() >= 0 and taken.max() < len(view):
        try:
            found = mapped((start, merged(runs)), merged(axes))
        except Varies:
            return
        assert (elements(*found) == view[taken]).all()


def test_the_same_expression_is_not_taken_for_another_with_other_data():
    first = trace_model(lambda p, x, y: p[0] * x - y, 1, [Data(torch.ones(1, 3)), Data(torch.zeros(1, 3))])
    second = trace_model(lambda p, x, y: p[0] * y - x, 1, [Data(torch.ones(1, 3)), Data(torch.zeros(1, 3))])
    assert [m.evaluate(torch.full((1, 1), 2.0), m.inputs)[0, 0] for m in (first, second)] == [2, -1]
