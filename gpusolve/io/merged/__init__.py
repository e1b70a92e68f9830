"""Many scans, each moved by its pose, as one cloud."""

from gpusolve.io.merged.cloud import check_merged_destination, merge_clouds, write_merged
from gpusolve.io.merged.pieces import SCAN_FIELD, Source

__all__ = ["SCAN_FIELD", "Source", "check_merged_destination", "merge_clouds", "write_merged"]
