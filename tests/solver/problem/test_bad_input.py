import numpy as np
import pytest

import gpusolve as gs


def gap(first, second, measured):
    return second - first - measured


@pytest.mark.parametrize(
    ("initial", "options", "message"),
    [
        (np.zeros((2, 3, 4)), {}, "initial must have the shape"),
        ([[0, np.nan]], {}, "initial"),
        (np.zeros((2, 6)), {"manifold": gs.SE3()}, "initial"),
        (np.zeros((2, 7)), {"manifold": gs.SE3}, "manifold must be an instance"),
        (np.zeros((4, 2)), {"constant": [0, 1]}, "constant must be a bool"),
        (np.zeros((4, 2)), {"constant": [True] * 3}, "constant must be a bool"),
        (np.zeros((4, 2)), {"bounds": (1, 0)}, "lower must not exceed upper"),
        (np.zeros((4, 2)), {"bounds": (np.nan, 1)}, "lower must not exceed upper"),
        (np.zeros((4, 2)), {"bounds": 3}, r"bounds must be \(lower, upper\)"),
        (np.zeros((4, 2)), {"bounds": ([0] * 3, 1)}, r"broadcasts to \(4, 2\)"),
        ([[0, 0], [0, 5]], {"bounds": (0, 1)}, r"initial\[1, 1\] is 5.0, outside"),
        (np.zeros((1, 3)), {"manifold": gs.SE2(), "bounds": (-1, 1)}, "plain vectors only"),
    ],
)
def test_bad_parameters_are_named(initial, options, message):
    with pytest.raises(ValueError, match=message):
        gs.Problem().add_parameters(initial, **options)


@pytest.mark.parametrize(
    ("second", "measured", "options", "message"),
    [
        ([1, 2, 4], np.ones((3, 2)), {}, r"argument 1 \('second'\) of gap has the index 4 in row 2"),
        ([1, -1, 3], np.ones((3, 2)), {}, "index -1 in row 1"),
        ([1, 2, 2**32], np.ones((3, 2)), {}, "out of range for 4"),
        (7, np.ones((3, 2)), {}, "index 7, which"),
        ([1.0, 2, 3], np.ones((3, 2)), {}, "'second'.* integers"),
        ((slice(None), 0), np.ones((3, 2)), {}, "several axes"),
        ([1, 2], np.ones((3, 2)), {}, "'second'.* has 2 rows, but there are 3"),
        ([1, 2, 3], np.ones((5, 2)), {}, "'measured'.* has 5 rows"),
        ([1, 2, 3], "text", {}, "'measured'.* real numbers"),
        ([1, 2, 3], np.ones((3, 2)), {"information": np.eye(3)}, r"information has the shape \(3, 3\)"),
        ([1, 2, 3], np.ones((3, 2)), {"loss": "hubber"}, "Did you mean 'huber'"),
        ([1, 2, 3], np.ones((3, 2)), {"loss": [None]}, "loss has 1 entries"),
    ],
)
def test_bad_residuals_are_named_and_not_added(second, measured, options, message):
    problem = gs.Problem()
    x = problem.add_parameters(np.zeros((4, 2)))
    with pytest.raises(ValueError, match=message):
        problem.add_residuals(gap, x[:3], x[second], measured, **options)
    with pytest.raises(ValueError, match="no residual blocks"):
        problem.solve()


@pytest.mark.parametrize(
    "bad",
    [
        [[1, 2], [2, 1]],
        [[1, 0.5], [0, 1]],
        [[0, 1], [1, 0]],
        [[-1, 0], [0, 0]],
        [[1, 0], [0, np.nan]],
        [[np.inf, 0], [0, 1]],
        -1,
        np.nan,
    ],
)
def test_information_that_is_no_information_is_named(device, bad):
    problem, good = gs.Problem(), np.eye(2) if np.ndim(bad) else 1
    x = problem.add_parameters(np.zeros((3, 2)))
    problem.add_residuals(gap, x[:2], x[1:], np.ones((2, 2)), information=[good, bad])
    for call in problem.solve, problem.cost:
        with pytest.raises(ValueError, match=r"information\[1\] of gap must be"):
            call(device=device)


@pytest.mark.parametrize(
    "options",
    [
        {"linear_solver": "shur"},
        {"precision": "half"},
        {"device": "tpu"},
        {"max_iterations": -1},
        {"max_iterations": 2.5},
        {"max_time": -1},
        {"function_tolerance": 2},
        {"step_tolerance": np.nan},
        {"initial_damping": None},
        {"callback": 3},
    ],
)
def test_bad_options_are_named(options):
    problem = gs.Problem()
    problem.add_residuals(lambda x: x - 1, problem.add_parameters([0.0]))
    with pytest.raises(ValueError, match=next(iter(options))):
        problem.solve(**options)


def test_blocks_belong_to_their_problem_and_keep_their_shapes():
    problem = gs.Problem()
    x, foreign = problem.add_parameters(np.zeros((3, 2))), gs.Problem().add_parameters(np.zeros((3, 2)))
    with pytest.raises(ValueError, match=r"'second'.* belongs to another Problem"):
        problem.add_residuals(gap, x, foreign, 1.0)
    blocks = problem.add_residuals(gap, x[:2], x[1:], np.ones((2, 2)))
    with pytest.raises(ValueError, match="value must have the shape"):
        x.value = np.zeros((4, 2))
    with pytest.raises(ValueError, match=r"'measured'.* shape \(2,\)"):
        blocks.set_argument(2, np.ones((2, 3)))
    with pytest.raises(ValueError, match="position must be that of a data argument"):
        blocks.set_argument(0, np.ones((2, 2)))


def test_a_prior_s_vector_is_not_taken_for_three_blocks():
    problem, goal = gs.Problem(), np.array([1.0, 2, 6])
    x = problem.add_parameters(np.zeros((5, 3)))
    with pytest.raises(ValueError, match=r"values\[None\]"):
        problem.add_residuals(lambda x, goal: x - goal, x[0], goal)
    problem.add_residuals(lambda x, goal: x - goal, x[0], goal[None])
    problem.solve(device="cpu")
    np.testing.assert_allclose(x[0].value, goal)
