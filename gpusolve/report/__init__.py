"""Results as figures, and as one HTML page that shows whether to trust them."""

from gpusolve.report.page import Report

__all__ = ["Report"]
