"""Results as figures, and as one HTML page that shows whether to trust them. See docs/reports.md."""

from gpusolve.report.bundles import bundle
from gpusolve.report.fits import fit
from gpusolve.report.graphs import graph
from gpusolve.report.merges import merge
from gpusolve.report.page import Report
from gpusolve.report.pairs import registration

__all__ = ["Report", "bundle", "fit", "graph", "merge", "registration"]
