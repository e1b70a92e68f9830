import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from gpusolve.solver.manifolds import SE2, SE3, SO2, SO3, Euclidean, Product, Sim3, Sphere
from tests.solver.manifolds.references import GROUPS, exponentials, hard_tangents, turn_of

every_group = pytest.mark.parametrize("group", GROUPS, ids=str)


def close(actual, expected, tolerance=1e-13):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance, equal_nan=False)


@every_group
def test_s7_exp_and_log_at_hard_angles(group):
    tangents = hard_tangents(group)
    elements, matrices = group.exp(tangents), exponentials(group, tangents)
    close(elements.matrix(), matrices)
    close(exponentials(group, group.wrap(matrices).log()), matrices)
    is_unique = np.linalg.norm(tangents[:, turn_of(group)], axis=1) < np.pi - 1e-10
    np.testing.assert_allclose(elements.log()[is_unique], tangents[is_unique], rtol=1e-12, atol=1e-15)


@every_group
@given(numbers=arrays(float, (3, 7), elements=st.floats(-4, 4)))
def test_elements_behave_as_their_matrices(group, numbers):
    tangents, size = numbers[:2, : group.tangent_size], group.dimension
    (a, b), (first, second) = map(group.exp, tangents), exponentials(group, tangents)
    close((a @ b).matrix(), first @ second, 1e-9)
    close(a.inverse().matrix(), np.linalg.inv(first), 1e-9)
    close(group.wrap(group.plus(a, tangents[1])).matrix(), first @ second, 1e-9)
    close(a @ numbers[2, :size], (first @ np.r_[numbers[2, :size], 1][: len(first)])[:size], 1e-9)
    close((group.identity() @ a).matrix(), first, 1e-9)


def test_the_parts_of_an_element():
    turn = Rotation.from_rotvec([0.3, -1, 0.5])
    pose = Sim3().wrap([1, 2, 3, *(5 * turn.as_quat(scalar_first=True)), 2])
    close(pose.translation, [1, 2, 3])
    close(pose.quaternion, turn.as_quat(scalar_first=True))
    close(pose.rotation.matrix(), turn.as_matrix())
    assert pose.scale == 2
    planar = SE2().wrap([[1, 2, 4], [0, 0, -1]])
    close(planar.angle, [4 - 2 * np.pi, -1])
    close(planar.rotation.values, planar.angle[:, None])
    close(planar.translation, [[1, 2], [0, 0]])
    for element, name in [
        (planar, "quaternion"),
        (pose, "angle"),
        (SO3().identity(), "translation"),
        (planar, "scale"),
    ]:
        with pytest.raises(AttributeError, match=f"has no {name}"):
            getattr(element, name)


def test_headings_stay_within_a_half_turn():
    odd = np.pi * np.arange(-2001, 2002, 2)
    moved = SO2().plus(np.r_[odd, np.nextafter(odd, 0)], [0])
    assert np.abs(moved).max() <= np.pi
    close(np.abs(moved), np.pi, 1e-11)


@given(arrays(float, 7, elements=st.floats(-1, 1)).filter(lambda x: x[:4] @ x[:4] > 1e-6))
def test_a_step_on_the_sphere_turns_by_its_length(numbers):
    start, step = Sphere(4).rows(numbers[:4]), numbers[4:]
    moved = Sphere(4).plus(start, step)
    close(np.linalg.norm(moved), 1)
    close(np.linalg.norm(moved - start), 2 * np.sin(np.linalg.norm(step) / 2))


def test_products():
    product = Product(SO3(), Euclidean(2), Product(Sphere(), Euclidean(1)))
    assert (product.stored_size, product.tangent_size) == (10, 8)
    assert product.flat_components == (-1, -1, -1, 4, 5, -1, -1, 9)
    rotation, offset, (direction, depth) = product.wrap([[2, 0, 0, 0, 5, 6, 0, 3, 4, 7]])
    close(np.hstack([rotation.values, offset, direction, depth]), [[1, 0, 0, 0, 5, 6, 0, 0.6, 0.8, 7]])


def test_manifolds_are_values():
    def make():
        return [
            SO2(),
            SO3(),
            SE2(),
            SE3(),
            Sim3(),
            Sphere(),
            Sphere(4),
            Euclidean(3),
            Product(SO3(), Sphere()),
        ]

    assert len({*make(), *make(), *pickle.loads(pickle.dumps(make()))}) == len(make())
    for bad in (
        lambda: Euclidean(0),
        lambda: Euclidean(2.5),
        lambda: Sphere(1),
        Product,
        lambda: Product(SE3),
    ):
        with pytest.raises(ValueError, match=r"size must|manifolds must"):
            bad()


@every_group
def test_rows_from_every_form(group, device):
    elements = group.exp(np.random.default_rng(0).normal(size=(50, group.tangent_size)))
    rows, matrices = elements.values, elements.matrix()
    tensor = torch.tensor(rows, device=device, requires_grad=True)
    for form in (rows.tolist(), np.asfortranarray(rows), tensor, elements, [group.wrap(row) for row in rows]):
        close(group.rows(form), rows)
    close(group.wrap(matrices.round(6)).matrix(), matrices, 1e-5)
    close(group.wrap(matrices[0]).matrix(), matrices[0])
    np.testing.assert_array_equal(group.rows(group.rows(rows)), group.rows(rows))
    assert not np.shares_memory(group.rows(rows), rows)
    assert group.rows(rows[:0]).shape == (0, group.stored_size)
    assert (group.wrap(tensor).inverse() @ np.ones(group.dimension)).device == tensor.device


def test_three_planar_rows_are_not_a_matrix():
    rows = [[0, 0, 0], [1, 0, 0], [0, 0, 1]]
    close(SE2().rows(rows), rows)


@pytest.mark.parametrize(
    ("manifold", "values", "complaint"),
    [
        (SE3(), np.ones((4, 6)), r"rows of `x y z qw qx qy qz` or 4x4 matrices .* \(4, 6\)"),
        (SE3(), [[1] * 7, [1] * 6], "rectangular"),
        (SE3(), [[1] * 7, [1, 1, 1, 0, 0, 0, 0]], "row 1 has a quaternion that is zero"),
        (SE3(), [np.eye(4), np.diag([1, 1, -1, 1])], "row 1 is a matrix that mirrors"),
        (SE3(), np.diag([1.01, 1.01, 1.01, 1]), "scales or shears"),
        (SE3(), SE3().exp(np.ones(6)).matrix().T, "transposed"),
        (SE3(), SO3().identity(), "lies on SO3"),
        (SO3(), np.full((2, 3, 3), np.nan), "row 0 holds NaN"),
        (SE2(), [[0, 0, 0], [0, np.inf, 0]], "row 1 holds NaN or infinity"),
        (SE2(), np.diag([1, -1, 1]), "mirrors"),
        (Sim3(), [0, 0, 0, 1, 0, 0, 0, 0], "scale that is not positive"),
        (Sim3(), np.diag([1, 2, 1, 1]), "stretches or shears"),
        (Product(Euclidean(1), Sphere()), [[1, 1, 1, 1], [1, 0, 0, 0]], "row 1 has a vector that is zero"),
        (Euclidean(2), [1j, 0], "real numbers"),
    ],
)
def test_bad_rows_name_the_argument(manifold, values, complaint):
    with pytest.raises(ValueError, match=f"^initial.*{complaint}"):
        manifold.rows(values, "initial")
