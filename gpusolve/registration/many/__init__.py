"""Many scans into one frame."""

from gpusolve.registration.many.keywords import Frames, ManyKeywords
from gpusolve.registration.many.pipeline import register_scans
from gpusolve.registration.many.reading import Scan
from gpusolve.registration.many.result import Edge, Edges, MultiRegistration

__all__ = ["Edge", "Edges", "Frames", "ManyKeywords", "MultiRegistration", "Scan", "register_scans"]
