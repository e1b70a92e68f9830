"""`register_many`, which joins files to the registration of many scans."""

from gpusolve._register_many.call import register_many
from gpusolve._register_many.result import PlacedScans

__all__ = ["PlacedScans", "register_many"]
