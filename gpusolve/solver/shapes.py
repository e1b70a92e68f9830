"""The manifolds of `csrc/solver/manifolds.h`."""

from typing import NamedTuple


class Manifold(NamedTuple):
    name: str  # of the C++ struct
    stored_size: int
    tangent_size: int


SCALAR = Manifold("Scalar", 1, 1)
SO3 = Manifold("SO3", 4, 3)
SE3 = Manifold("SE3", 7, 6)
