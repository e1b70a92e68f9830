"""Many scans into one frame."""

from gpusolve.registration.many.result import Edge, Edges, MultiRegistration

__all__ = ["Edge", "Edges", "MultiRegistration"]
