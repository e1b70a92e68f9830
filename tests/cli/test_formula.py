import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpusolve.cli.fit.formula import FUNCTIONS, Name, parse_formula
from gpusolve.cli.fit.samples import bind_model
from gpusolve.optimize.tracing import Data, trace_model


def value(text, x=3.0):
    with np.errstate(all="ignore"):
        return parse_formula(text)({Name("x", False): np.float64(x)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2*x^2 + 1", 19),
        ("2^-x*4", 0.5),
        ("x - 2 - 1", 0),
        ("12 / x / 2", 2),
        ("12 / -x * 2", -8),
        ("1/2 + .5e1 + 2.E-1", 5.7),
        ("2 \N{MULTIPLICATION SIGN} x \N{MINUS SIGN} 1e\N{MINUS SIGN}1", 5.9),
        ("ln(exp(x))\n + log10(100)", 5),
        ("where(x - 1 <= 2, min(x, 1), 7)", 1),
        ("-(x > 1) - (x >= 3)", -2),
        ("9^9^9^9", math.inf),
        ("1/0", math.inf),
        ("+".join(["x"] * 5000), 15000),
    ],
    ids=lambda each: str(each)[:20],
)
def test_values(text, expected):
    assert value(text) == pytest.approx(expected)


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "y"]),
    lambda part: st.one_of(
        st.tuples(part, st.sampled_from(["+", "-", "*", "/", "**"]), part).map(" ".join),
        part.map("({})".format),
        part.map("-{}".format),
    ),
)


@given(ARITHMETIC)
def test_precedence_is_pythons(text):
    values = {"x": np.float64(1.25), "y": np.float64(0.75)}
    with np.errstate(all="ignore"):
        found = parse_formula(text.replace("**", "^"))({Name(name, False): values[name] for name in values})
        np.testing.assert_allclose(found, eval(text, values), rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(math, name)])
def test_functions_are_those_of_math(name):
    arguments = [1.5 if name == "acosh" else 0.5, 2][: FUNCTIONS[name].arity]
    assert value(f"{name}({', '.join(map(str, arguments))})") == pytest.approx(
        getattr(math, name)(*arguments)
    )


def test_names():
    names = parse_formula("lambda * `time (s)` + 'a-b' / λ_0 - lambda").names
    assert names == [("lambda", False), ("time (s)", True), ("a-b", True), ("λ_0", False)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a name or \\( at character 1, not the end"),
        ("2x", "operator at character 2, not 'x'. Write \\* for a product"),
        ("(x + 1", "\\) at character 7, not the end"),
        ("y = x", "only the right-hand side"),
        ("np.exp(x)", "without a prefix"),
        ("0,5 * x", "decimal point"),
        ("epx(x)", "Unknown function 'epx'. Did you mean 'exp'"),
        ("exp(x, 2)", "exp takes 1 argument, not 2"),
        ("0 < x < 1", "do not chain"),
        ("print(x)", "Unknown function 'print'"),
        ("x[0]", "character 2, not '\\['"),
        ("x if x else 1", "not 'if'"),
        ("(" * 5000 + "x", "nested too deeply"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_formula(text)


def test_every_function_can_be_traced():
    calls = [
        f"{name}({', '.join(['a * x + 1' if 'cosh' in name else 'a * x'] * each.arity)})"
        for name, each in FUNCTIONS.items()
    ]
    formula, a, x = parse_formula(" + ".join(calls) + " - (x > a) * x^2"), Name("a", False), Name("x", False)
    model = bind_model(formula, [x], [a], {})
    samples = torch.linspace(0.1, 0.9, 50, dtype=torch.float64)[None]
    traced = trace_model(lambda p, columns: model(columns, *p), 1, [Data(samples[None])])
    found = traced.evaluate(torch.full((1, 1), 0.5, dtype=torch.float64), traced.inputs)
    np.testing.assert_allclose(found[0], model(samples.numpy(), 0.5), rtol=1e-13)
