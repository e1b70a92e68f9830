"""Rigid registration of point clouds."""

from gpusolve.registration.align import align
from gpusolve.registration.batch import register_batch
from gpusolve.registration.cloud import Cloud
from gpusolve.registration.result import Registration

__all__ = ["Cloud", "Registration", "align", "register_batch"]
