import inspect
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from gpusolve.cli.keywords import KEYWORDS

T = np.arange(12) / 4
Y = (2.5 * np.exp(-1.3 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.02, 12)).round(4)
CLEAN = "t,y\n" + "".join(f"{t},{y}\n" for t, y in zip(T, Y, strict=True))
PROBLEM = """kind = "curve_fit"
data = "data.csv"
formula = "a * exp(-b * t) + c"
y = "y"
[parameters]
a = 1
b = 1
c = 0
"""


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


@pytest.fixture
def fit(gpusolve):
    def fit(*arguments, problem=PROBLEM, data=CLEAN):
        Path("fit.toml").write_bytes(problem.encode())
        Path("data.csv").write_bytes(data.encode())
        return gpusolve("solve", "fit.toml", *arguments)

    return fit


def assert_is_scipys(record, model, x, y, start, **options):
    expected, covariance = scipy.optimize.curve_fit(model, x, y, start, ftol=1e-14, xtol=1e-14, **options)
    free = [name for name in record["parameters"] if name not in record["fixed"]]
    np.testing.assert_allclose([record["parameters"][name] for name in free], expected, rtol=1e-5)
    errors = [record["standard_errors"][name] for name in free]
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-4)


def test_the_example(gpusolve, problems, device):
    finished = gpusolve("solve", problems / "decay.toml", "--json", "--device", device)
    record = finished.record
    assert (finished.status, finished.stderr, record["status"]) == (0, "", "converged")
    assert (record["samples"], record["skipped_lines"]) == (59, [24])
    t, counts = np.delete(np.genfromtxt("decay.csv", delimiter=",")[1:, :2], 22, axis=0).T
    assert_is_scipys(record, decay, t, counts, [500, 0.01, 0], sigma=counts**0.5, absolute_sigma=True)
    for name, truth in {"N0": 1000, "lambda": np.log(2) / 153, "background": 20}.items():
        assert abs(record["parameters"][name] - truth) < 3 * record["standard_errors"][name]
    text = gpusolve("solve", problems / "decay.toml").stdout
    value, error = map(float, re.search(r"lambda += (\S+) \+/- (\S+)", text).groups())
    assert (value, error) == pytest.approx((record["x"][1], record["standard_errors"]["lambda"]), rel=1e-5)
    assert "line 24" in text


def test_the_documented_options_are_the_files(request):
    page = (request.config.rootpath / "docs/problem-files.md").read_text().split("### Options of a fit")[1]
    names = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in re.findall(r"^\|.*", page, re.M)))
    assert set(names) == set(KEYWORDS["curve_fit"])
    known = {*inspect.signature(scipy.optimize.curve_fit).parameters, "maxfev", "device", "precision"}
    assert set(names) <= known | {*inspect.signature(scipy.optimize.least_squares).parameters}


def test_a_spreadsheets_file_reads_like_a_clean_one(fit):
    expected = fit("--json").record
    assert_is_scipys(expected, decay, T, Y, [1, 1, 0])
    rows = [f"a b; {t};{y}".replace(".", ",") for t, y in zip(T, Y, strict=True)]
    lines = ['\ufeff"note";"time (s)";"Intensität [µA]"', "lost;;", *rows[:5], ";;", ";1,1;", *rows[5:], ""]
    problem = PROBLEM.replace("* t", "* `time (s)`").replace('"y"', '"Intensität [μA]"')
    found = fit("--json", problem=problem, data="\r\n".join(lines))
    assert (found.record, found.stderr) == (
        expected | {"formula": found.record["formula"], "skipped_lines": [9]},
        "",
    )


@pytest.mark.parametrize(
    ("old", "new", "header"),
    [
        ("* t", "* lambda", "lambda,y"),
        ("* t", "* 時間", "時間,y"),
        ("* t", "* 'a-b'", "a-b,y"),
        ('"y"', '"a-b"', "t,a-b"),
        ("exp(-b * t)", "e^(-b * t) * cos(2 * pi)", "t,y"),
        ("[parameters]", '[columns]\nt = "column_1"\ny = "column_2"\n[parameters]', ""),
    ],
)
def test_ways_to_name_a_column(fit, old, new, header):
    record = fit("--json", problem=PROBLEM.replace(old, new), data=CLEAN.replace("t,y", header)).record
    assert_is_scipys(record, decay, T, Y, [1, 1, 0])


@pytest.mark.parametrize("option", ['method = "lm"', "x_scale = [1, 2]"])
def test_options_count_only_the_free_parameters(fit, option):
    problem = PROBLEM.replace("c = 0", "c = { start = 0.4, fixed = true }")
    assert fit("--json", problem=f"{problem}\n[options]\n{option}").record["success"]


def test_fixed_and_bounded_parameters(fit):
    for fixed in ("{ start = 0.4, fixed = true }", "{ start = 0.4, lower = 0.4, upper = 0.4 }"):
        record = fit("--json", problem=PROBLEM.replace("c = 0", f"c = {fixed}")).record
        assert (record["fixed"], record["parameters"]["c"], record["standard_errors"]["c"]) == (["c"], 0.4, 0)
        assert_is_scipys(record, lambda t, a, b: decay(t, a, b, 0.4), T, Y, [1, 1])
    bounded = fit("--json", problem=PROBLEM.replace("c = 0", "c = { start = 0, upper = 0.4 }")).record
    assert bounded["at_bounds"] == ["c"] and bounded["x"] == pytest.approx(record["x"], rel=1e-6)


def test_formulas_for_y_and_sigma_and_a_robust_loss(fit):
    problem = (
        PROBLEM.replace('"y"', '"2 * y"\nsigma = "0.1 + t"') + '[options]\nloss = "huber"\nf_scale = 0.02'
    )
    record = fit("--json", problem=problem).record
    assert_is_scipys(
        record, decay, T, 2 * Y, [1, 1, 0], sigma=0.1 + T, loss="huber", f_scale=0.02, method="trf"
    )


def test_a_formula_without_columns_fits_the_mean(fit):
    problem = PROBLEM.replace("a * exp(-b * t) + ", "").replace("a = 1\nb = 1\n", "")
    assert_is_scipys(fit("--json", problem=problem).record, lambda t, c: c + 0 * t, T, Y, [0])


def test_an_undetermined_parameter_has_an_infinite_error(fit):
    problem = PROBLEM.replace("a * exp(-b * t)", "(a + b) * t")
    errors = fit("--json", problem=problem).record["standard_errors"]
    assert errors["a"] is errors["b"] is None and errors["c"] > 0
    finished = fit(problem=problem)
    assert (finished.stdout.count("+/- inf"), finished.stderr) == (2, "")


def test_a_failed_fit(fit):
    finished = fit("--json", "--max-iterations", 2, "--output", "solved.toml")
    assert (finished.status, finished.record["status"]) == (1, "max_iterations") and finished.record[
        "message"
    ]
    assert not Path("solved.toml").exists()
    assert fit(problem=PROBLEM + "[options]\nmaxfev = 2").stdout.startswith("Failure (max_iterations)")


def test_the_output_is_the_solved_problem(fit, gpusolve):
    problem = PROBLEM.replace("b * t", "λ * t").replace(
        "b = 1", '"λ" = { start = 1, lower = 0, upper = inf }'
    )
    problem += "[columns]\nt = 'time \"\\'\n[options]\nabsolute_sigma = true\nx_scale = [1, 2.5, 1]"
    Path("out").mkdir()
    record = fit("--json", "-o", "out/solved.toml", problem=problem, data='"time ""\\"' + CLEAN[1:]).record
    expected, (a, rate, c) = tomllib.loads(problem), record["x"]
    expected["parameters"] |= {"a": a, "λ": {"start": rate, "lower": 0, "upper": np.inf}, "c": c}
    assert tomllib.loads(Path("out/solved.toml").read_text("utf-8")) == expected | {"data": "../data.csv"}
    assert gpusolve("solve", "out/solved.toml", "--json").record["x"] == pytest.approx(record["x"], rel=1e-7)
    for name, cause in (
        ("fit.toml", "is the input"),
        ("data.csv", "is the input"),
        ("a.csv", "End it in .toml"),
    ):
        assert cause in fit("--output", name).stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('y = "y"\n', "", "y is missing"),
        ('y = "y"\n[parameters]', '[parameters]\ny = "y"', r"y belongs above the line \[parameters\]"),
        ("c = 0", 'c = 0\nsigma = "t"', "sigma belongs above"),
        ("formula", "fromula", "Did you mean 'formula'"),
        ('"y"', '"yy"', "y: Unknown column of data.csv 'yy'. Did you mean 'y'"),
        ('"y"', '"y (V"', r"y: 'y \(V' is no column of data.csv \('t', 'y'\)"),
        ('"y"', '"y"\nsigma = 0', "sigma must be a positive number"),
        ('"y"', '"y"\nloss = "huber"', "loss belongs below"),
        ("* t", "* tt", "formula: Unknown parameter or column of data.csv 'tt'. Did you mean 't'"),
        ("+ c", "+ c + e", "formula: Unknown parameter or column of data.csv 'e'"),
        ("exp", "open", "formula: Unknown function 'open'"),
        ("+ c", "", "parameters.c: the formula does not use it"),
        ("c = 0", "c = 0\nt = 1", "t is both a parameter and a column"),
        ("b = 1", 'b = "1"', "parameters.b: start must be a number"),
        ("b = 1", "b = { lower = 0 }", "parameters.b: it needs a finite start"),
        ("b = 1", "b = { start = 1, min = 0 }", "parameters.b: Unknown key 'min'.*lower, upper"),
        ("b = 1", "b = { start = 1, lower = 2 }", "parameters.b: the start 1.0 must lie between"),
        ("c = 0", 'c = 0\n[columns]\nt = "time"', "columns.t: Unknown column of data.csv 'time'"),
        ("c = 0", "c = 0\n[options]\nabsolute_sigma = 1", "absolute_sigma must be true or false"),
        ("c = 0", "c = 0\n[options]\nmax_nfev = -1", "max_nfev"),
    ],
)
def test_a_mistake_in_the_problem_is_named(fit, old, new, cause):
    finished = fit("--json", problem=PROBLEM.replace(old, new))
    assert finished.status == 2
    assert re.match(rf"fit\.toml: .*{cause}", finished.record["message"])


@pytest.mark.parametrize(
    ("old", "new", "data", "cause"),
    [
        ("", "", CLEAN + "4,high\n", "line 14: 'high' in column 2"),
        ("", "", CLEAN + "4,inf\n", "line 14: the value of 'y' is infinite"),
        ("c = 0", 'c = 0\n[options]\nnan_policy = "raise"', CLEAN + "4,\n", "line 14: 'y' has no value"),
        ("", "", "t,y\n1,2\n3,\n4,5\n", "3 parameters need as many rows, and 2"),
        ("", "", "t,y,y\n1,2,3\n", "'y' is used 2 times"),
        ("* t", "/ t^2 * t", CLEAN, "line 2: formula at the parameters' starts is not a finite number"),
        ('"y"', '"y"\nsigma = "t"', CLEAN, "line 2: sigma = 't' is not positive"),
        ("", "", "", "the file is empty"),
    ],
)
def test_a_mistake_in_the_data_is_named(fit, old, new, data, cause):
    finished = fit("--json", problem=PROBLEM.replace(old, new), data=data)
    assert finished.status == 2
    assert re.match(rf"data\.csv: .*{cause}", finished.record["message"])
