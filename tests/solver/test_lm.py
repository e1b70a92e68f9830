import numpy as np
import pytest
import torch
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from gpusolve import Status
from gpusolve.runtime import choose_device
from gpusolve.solver import SE3, SO3, STATUS_OF_CODE, DenseSteps, Euclidean, LevenbergMarquardt, Rules

SCALAR = Euclidean(1)
SOLVERS = ["cholesky", "cg"]


def minimize(functions, start, device, solver="auto", precision="mixed", manifold=SCALAR, **rules):
    """Each function gives one item's residuals and Jacobian."""
    start = np.atleast_2d(np.asarray(start, float))
    blocks = start.shape[1] // manifold.stored_size
    lm = LevenbergMarquardt(len(functions), choose_device(device, [], False))
    steps = DenseSteps(lm, manifold, blocks, solver, precision)
    steps.trial.copy_(torch.from_numpy(start))

    def evaluate():
        with np.errstate(all="ignore"):
            values = [
                function(x) for function, x in zip(functions, steps.trial.numpy(force=True), strict=True)
            ]
            steps.trial_gradient.copy_(torch.from_numpy(np.array([j.T @ r for r, j in values])))
            steps.trial_hessian.copy_(torch.from_numpy(np.array([j.T @ j for _, j in values])))
        evaluations = steps.evaluations.read_array()
        costs, before = [r @ r / 2 for r, _ in values], lm.states.read_array()["cost"].tolist()
        evaluations[:] = [
            (cost, cost, last - float(cost), 0, 0, 0, 0) for cost, last in zip(costs, before, strict=True)
        ]
        steps.evaluations.write_array(evaluations)

    states = lm.solve(lambda: steps.iterate(evaluate), Rules(**rules))
    return steps.point.numpy(force=True), [STATUS_OF_CODE[code] for code in states["stop"]], states


def rosenbrock(x):
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]]), np.array([[-20 * x[0], 10], [-1, 0]])


def logarithm(x):
    return np.log(x), np.diag(1 / x)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("precision", ["mixed", "double", "single"])
@pytest.mark.parametrize("copies", [1, 6])
def test_every_solver_finds_the_known_minimum(device, solver, precision, copies):
    def stacked(x):
        residuals, jacobians = zip(*map(rosenbrock, x.reshape(-1, 2)), strict=True)
        return np.concatenate(residuals), torch.block_diag(*map(torch.from_numpy, jacobians)).numpy()

    x, statuses, _ = minimize([stacked], [-1.2, 1] * copies, device, solver, precision)
    assert statuses == [Status.CONVERGED]
    np.testing.assert_allclose(x, 1, atol=1e-10)


def test_jacobi_scaling_makes_the_path_independent_of_units(device):
    units = np.array([2.0**30, 2.0**-20])

    def rescaled(x):
        residuals, jacobian = rosenbrock(x / units)
        return residuals, jacobian / units

    x, _, _ = minimize([rosenbrock, rescaled], [[-1.2, 1], units * [-1.2, 1]], device, max_iterations=8)
    np.testing.assert_array_equal(x[0], x[1] / units)


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_item_equals_its_solo_run_and_a_bad_one_changes_no_other(device, solver):
    functions = [rosenbrock, logarithm, logarithm, lambda x: (x[:1] + x[1:], np.ones((1, 2)))]
    starts = [[-1.2, 1], [-1, 1], [50, 0.1], [1, 2]]  # the third meets NaN at a trial point only
    x, statuses, states = minimize(functions, starts, device, solver)
    assert statuses == ["converged", "numerical_failure", "converged", "converged"]
    np.testing.assert_allclose(x[[0, 2]], 1, atol=1e-10)
    for item in range(4):
        solo, _, solo_states = minimize(functions[item : item + 1], starts[item], device, solver)
        np.testing.assert_array_equal(solo[0], x[item])
        assert solo_states["iterations"][0] == states["iterations"][item]


def test_the_iteration_limit_is_not_success(device):
    _, statuses, states = minimize([rosenbrock], [-1.2, 1], device, max_iterations=3)
    assert statuses == [Status.MAX_ITERATIONS]
    assert states["iterations"] == 3
    assert states["cost"] <= states["initial_cost"]


@pytest.mark.parametrize("angle", [0, 1e-8, 3e-3, 4e-3, 1, np.pi])
def test_a_step_is_the_exponential_applied_on_the_right(device, angle):
    twist = np.array([0.3, -0.2, 0.5, *(angle * np.array([2, -1, 2]) / 3)])
    rotation = Rotation.from_rotvec([0.4, 0.1, -2])
    start = np.r_[1, 2, 3, rotation.as_quat(scalar_first=True)]
    generator = np.zeros((4, 4))
    generator[:3, :3], generator[:3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
    motion = expm(generator)

    for manifold, x0, step in [(SE3(), start, twist), (SO3(), start[3:], twist[3:])]:
        residuals = iter([-step, 0 * step])
        model = [lambda x, residuals=residuals: (r := next(residuals), np.eye(len(r)))]
        (x,), _, _ = minimize(model, x0, device, manifold=manifold, max_iterations=1, initial_damping=0)
        turned = Rotation.from_quat(x[-4:], scalar_first=True).as_matrix()
        np.testing.assert_allclose(turned, rotation.as_matrix() @ motion[:3, :3], atol=1e-14)
        if manifold == SE3():
            np.testing.assert_allclose(x[:3], start[:3] + rotation.apply(motion[:3, 3]), atol=1e-14)
