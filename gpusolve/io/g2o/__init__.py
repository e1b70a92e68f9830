"""Pose graphs in g2o's text format."""

from gpusolve.io.g2o.graph_file import GraphFile
from gpusolve.io.g2o.reader import read_g2o
from gpusolve.io.g2o.writer import write_g2o

__all__ = ["GraphFile", "read_g2o", "write_g2o"]
