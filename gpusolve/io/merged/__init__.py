"""Many scans, each moved by its pose, as one cloud."""

from gpusolve.io.merged.cloud import check_merged_destination, merge_clouds, write_merged
from gpusolve.io.merged.pieces import SCAN_FIELD, Source
from gpusolve.io.merged.posed import Progress

__all__ = ["SCAN_FIELD", "Progress", "Source", "check_merged_destination", "merge_clouds", "write_merged"]
