"""Pairs, fits, searches, meshes and kernels from tiny to large, on inputs that nothing was tuned to."""
