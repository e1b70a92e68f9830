"""Plain columns of text, as people and spreadsheets save them."""

from gpusolve.io.text.cloud import read, write

__all__ = ["read", "write"]
