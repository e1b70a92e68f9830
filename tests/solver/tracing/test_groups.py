import numpy as np
import pytest
import torch

from gpusolve.solver.manifolds import SE2, SE3, SO3, Euclidean, Product, Sim3, Sphere
from gpusolve.solver.tracing import trace
from tests.solver.manifolds.references import (
    GROUPS,
    exponentials,
    generator,
    hard_tangents,
    right_jacobian,
    turn_of,
)
from tests.solver.tracing.compiled import check, measured, parameter, plain, run


def edge(a, b, measurement):
    return (measurement.inverse() @ a.inverse() @ b).log()


def reprojection(camera, point, pixel):
    seen = SO3().exp(camera[:3]) @ point + camera[3:6]
    flat = -seen[:2] / seen[2]
    square = flat @ flat
    return camera[6] * (1 + square * (camera[7] + camera[8] * square)) * flat - pixel


def random_rows(group, count, seed):
    return group.exp(np.random.default_rng(seed).normal(size=(count, group.tangent_size)) * 0.6).values


def both_signs(group, tangents):
    rows = group.exp(tangents).values
    flipped = rows.copy()
    if group.dimension == 3:
        flipped[:, group.quaternion_at : group.quaternion_at + 4] *= -1
    else:
        flipped[:, -1] += 4 * np.pi
    return np.vstack([rows, flipped])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 2e-13), (torch.float32, 1e-4)])
@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_s7_the_logarithm_at_hard_angles(device, group, dtype, tolerance):
    rows = both_signs(group, hard_tangents(group))
    logs, jacobians = run(lambda x: x.log(), [parameter(group)], [rows], device, dtype)
    logs = logs.astype(float)
    assert np.linalg.norm(logs[:, turn_of(group)], axis=1).max() <= np.pi + tolerance
    np.testing.assert_allclose(exponentials(group, logs), group.wrap(rows).matrix(), atol=tolerance, rtol=0)
    expected = np.linalg.inv([right_jacobian(group, log) for log in logs])
    np.testing.assert_allclose(jacobians, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_s7_the_exponential_of_a_parameter_at_hard_angles(device, group):
    def round_trip(tangent):
        # Kept off a half turn, where a rounding error decides between two logarithms.
        return group.exp(tangent).matrix(), group.exp(tangent * (1 - 1e-14)).log()

    tangents, size = hard_tangents(group), group.tangent_size
    values, jacobians = run(round_trip, [parameter(size)], [tangents], device)
    matrices = exponentials(group, tangents)
    np.testing.assert_allclose(values[:, :-size], matrices.reshape(len(values), -1), atol=1e-13, rtol=0)
    for tangent, matrix, jacobian in zip(tangents, matrices, jacobians, strict=True):
        columns = [(matrix @ generator(group, move)).ravel() for move in right_jacobian(group, tangent).T]
        np.testing.assert_allclose(jacobian[:-size].T, columns, atol=2e-13, rtol=0)
        np.testing.assert_allclose(jacobian[-size:], np.eye(size), atol=2e-13, rtol=0)


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_every_operation_on_elements(device, group):
    constant = group.wrap(random_rows(group, 1, 9)[0])
    corners = np.eye(group.dimension)[:2]

    def residual(a, b, measurement, point):
        mixed = constant @ a @ group.exp(point[0] * np.ones(group.tangent_size) / 9) @ b.inverse()
        results = [edge(a, b, measurement), mixed @ point, b @ corners, constant @ point, mixed.values]
        results += [mixed.rotation.log(), a.angle if group.dimension == 2 else a.quaternion]
        return results + [getattr(b, name) for name in ("translation", "scale") if hasattr(constant, name)]

    points = np.random.default_rng(1).normal(size=(3, group.dimension))
    arguments = [parameter(group), parameter(group), measured(group), parameter(group.dimension)]
    check(residual, arguments, [*(random_rows(group, 3, seed) for seed in range(3)), points], device)


def test_wrapping_traced_rows_and_matrices(device):
    def residual(row, pose, planar, matrix):
        rotation = SO3().wrap(row[3:7])
        return (
            SE3().wrap(row).log(),
            SO3().wrap(rotation.matrix().T).log(),
            Sim3().wrap(pose.matrix()).values,
            SE2().wrap(planar.matrix()).log(),
            SE2().wrap([row[0], 2.0, row[1]]) @ [1, row[2]],
            SE3().wrap(matrix) @ row[:3],
            SE3().plus(row, row[:6]),
        )

    arguments = [parameter(7), parameter(Sim3()), parameter(SE2()), plain(4, 4)]
    rows, matrices = (
        np.random.default_rng(2).normal(size=(6, 7)),
        SE3().wrap(random_rows(SE3(), 6, 3)).matrix(),
    )
    inputs = [rows, random_rows(Sim3(), 6, 4), random_rows(SE2(), 6, 5), matrices]
    values, jacobians = run(residual, arguments, inputs, device)
    np.testing.assert_allclose(values[:, :6], SE3().wrap(rows).log(), atol=1e-14)
    np.testing.assert_allclose(np.einsum("nij,nj->ni", jacobians[:, :6, 3:7], rows[:, 3:]), 0, atol=1e-13)
    inputs[0] = SE3().rows(rows)  # where `plus` of the plain vector and of the pose see the same numbers
    check(residual, arguments, inputs, device)


def test_spheres_and_products(device):
    product = Product(SE2(), Euclidean(2), Product(Sphere(), SO3()))

    def residual(block, direction, data):
        pose, offset, (normal, rotation) = block
        return pose @ offset - data[0].translation, rotation @ normal, direction**3, block.values, len(block)

    rng = np.random.default_rng(3)
    directions = np.vstack([np.eye(4)[3], -np.eye(4)[3], Sphere(4).rows(rng.normal(size=(3, 4)))])
    blocks = product.rows(rng.uniform(-2, 2, size=(5, product.stored_size)))
    check(
        residual,
        [parameter(product), parameter(Sphere(4)), measured(product)],
        [blocks, directions, blocks],
        device,
    )


def test_a_camera_with_no_rotation(device):
    rng = np.random.default_rng(4)
    cameras, points = rng.normal(size=(3, 9)) * 0.3, rng.normal(size=(3, 3)) - [0, 0, 6]
    cameras[0, :3], cameras[1, :3] = 0, [1e-8, 0, 0]
    check(reprojection, [parameter(9), parameter(3), plain(2)], [cameras, points, points[:, :2]], device)


def test_the_common_residuals_stay_short():
    for group, most in [(SE3(), 700), (SE2(), 220)]:
        assert trace(edge, (parameter(group), parameter(group), measured(group))).operations[1] <= most
    assert trace(reprojection, (parameter(9), parameter(3), plain(2))).operations[1] <= 400
