"""Where parameter blocks live. Each formula takes tuples of components: graph nodes, or NumPy batches."""

from gpusolve.solver.manifolds.base import Element, Manifold
from gpusolve.solver.manifolds.planar import SE2, SO2
from gpusolve.solver.manifolds.product import Product
from gpusolve.solver.manifolds.similarity import Sim3
from gpusolve.solver.manifolds.spatial import SE3, SO3
from gpusolve.solver.manifolds.vectors import Euclidean, Sphere

__all__ = ["SE2", "SE3", "SO2", "SO3", "Element", "Euclidean", "Manifold", "Product", "Sim3", "Sphere"]
