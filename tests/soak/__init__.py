"""Mixed calls of every public kind, for the soak in CI and for `python -m benchmarks soak`."""
